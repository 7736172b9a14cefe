package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/hostd/hostd/internal/durable"
)

const (
	markFile = "MARK"
	// A node has many copies, and each takes a lost end from its log again.
	markJournalEvery, markCopyEvery = time.Second, 10 * time.Second
)

// A mark says what a folder holds at the least. It never runs ahead of what is
// synced, so a folder that falls short of it was damaged, and not by a crash.
type mark struct {
	// Synced ends a transaction. All before it is in the same write-ahead log or in tables.
	Synced Sequence `cbor:"1,keyasint"`
	// A manifest only grows, until Badger writes it anew with another head.
	ManifestHead []byte `cbor:"2,keyasint"`
	ManifestSize int64  `cbor:"3,keyasint"`
	// Sums has a checksum of each table's file, by its id.
	Sums map[uint64]uint32 `cbor:"4,keyasint"`
}

// readMark returns the zero mark, which any folder meets, if there is none.
func readMark(dir string) (m mark, err error) {
	path := filepath.Join(dir, markFile)
	stored, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, nil
	case err != nil:
		return m, err
	case len(stored) <= crc32.Size || binary.BigEndian.Uint32(stored) != crc32.Checksum(stored[crc32.Size:], castagnoli):
		return m, fmt.Errorf("%s is damaged; check the disk, and remove that file, which holds no data", path)
	}
	return m, Decode(stored[crc32.Size:], &m)
}

func (m mark) write(dir string) error {
	encoded := Encode(m)
	sum := binary.BigEndian.AppendUint32(nil, crc32.Checksum(encoded, castagnoli))
	return durable.WriteFile(filepath.Join(dir, markFile), append(sum, encoded...), 0o600)
}

// marker keeps a folder's mark up to date, off the path of commits.
type marker struct {
	dir string
	log *slog.Logger
	// kept is the Synced of the mark on disk. See [store.discard].
	kept atomic.Uint64

	mu   sync.Mutex
	last mark
}

// advance marks synced, and the tables as they are now.
func (k *marker) advance(synced Sequence) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	info, err := os.Stat(filepath.Join(k.dir, badger.ManifestFilename))
	if err != nil || synced <= k.last.Synced && info.Size() == k.last.ManifestSize {
		return err
	}
	manifest, err := readManifest(k.dir, k.log)
	if err != nil {
		return err
	}
	if manifest.size != k.last.ManifestSize {
		// Badger may not have synced the last of what was read.
		if err := errors.Join(syncFile(filepath.Join(k.dir, badger.ManifestFilename)), durable.SyncDir(k.dir)); err != nil {
			return err
		}
	}
	next := mark{Synced: max(synced, k.last.Synced), ManifestHead: manifest.head, ManifestSize: manifest.size, Sums: map[uint64]uint32{}}
	for id := range manifest.tables {
		sum, known := k.last.Sums[id]
		if !known {
			if sum, err = sumTable(k.dir, id); err != nil {
				continue // A compaction has removed it. If not, the next start reads its blocks.
			}
		}
		next.Sums[id] = sum
	}
	if err := next.write(k.dir); err != nil {
		return err
	}
	k.last = next
	k.kept.Store(uint64(next.Synced))
	return nil
}

// follow marks as much of synced as one write-ahead log can vouch for. While an
// older log is not yet a table, a mark in the newer would not show its loss.
func (k *marker) follow(synced Sequence) error {
	if uint64(synced) > k.kept.Load() {
		logs, err := listFiles(k.dir, ".mem")
		if err != nil {
			return err
		}
		if len(logs) > 1 {
			if synced, err = lastInLog(logs[0], synced); err != nil {
				return err
			}
		}
	}
	return k.advance(synced)
}

// keep follows synced until the function that it returns is called.
func (k *marker) keep(every time.Duration, synced func() Sequence) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for failing := false; ; {
			select {
			case <-stopping:
				return
			case <-time.After(every):
			}
			err := k.follow(synced())
			if !failing {
				k.warn(err)
			}
			failing = err != nil
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// finish marks a folder that Badger has closed. If it cannot, the earlier mark is still true.
func (k *marker) finish(synced Sequence) {
	unlock, err := Lock(k.dir)
	if err == nil {
		defer unlock()
		err = k.advance(synced)
	}
	k.warn(err)
}

func (k *marker) warn(err error) {
	if err != nil {
		k.log.Warn("the journal's mark was not written, so a start may not notice damage to its latest commits, and their space is not freed", "error", err)
	}
}
