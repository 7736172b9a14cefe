package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"
	sst "github.com/dgraph-io/badger/v4/table"
	"golang.org/x/sync/errgroup"
)

// inspect refuses a folder that is damaged or falls short of its mark, and changes
// nothing in it. It must come before Badger, which takes a short file for a crash,
// deletes the tables that its manifest does not list, and ends a table at a damaged
// block without a word, in reads and in compactions alike.
func inspect(dir string, log *slog.Logger) (*marker, error) {
	m, err := readMark(dir)
	if err != nil {
		return nil, err
	}
	k := &marker{dir: dir, log: log}
	manifest, err := readManifest(dir, log)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		tables, err := listFiles(dir, ".sst")
		if m.Synced != 0 || len(tables) > 0 {
			return nil, fmt.Errorf("the journal in %s has lost its file %s; %s", dir, badger.ManifestFilename, putBack)
		}
		return k, err
	case err != nil:
		return nil, damaged(filepath.Join(dir, badger.ManifestFilename), err)
	case bytes.Equal(manifest.head, m.ManifestHead) && manifest.size < m.ManifestSize:
		return nil, damaged(filepath.Join(dir, badger.ManifestFilename), errCutShort)
	}
	if m.Sums, err = checkTables(dir, manifest, m.Sums); err != nil {
		return nil, err
	}
	if found, err := holds(dir, manifest, m.Synced); err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("the journal in %s has lost commits that were on disk at %s: a write-ahead log (*.mem) or %s is cut short, damaged or gone; "+
			"%s, or copy the folder and remove %s to go on without them",
			dir, m.Synced.Time().Format(time.RFC3339), badger.ManifestFilename, putBack, filepath.Join(dir, markFile))
	}
	k.last = m
	k.kept.Store(uint64(m.Synced))
	return k, nil
}

func damaged(path string, cause error) error {
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		return fmt.Errorf("%s cannot be read: %w; check the disk and the file's owner, or %s", path, failure.Err, putBack)
	}
	return fmt.Errorf("%s is damaged; check the disk, and %s: %w", path, putBack, cause)
}

// checkTables reads every table, and returns their checksums. A known checksum spares
// unpacking the blocks. Another one proves nothing, since Badger can use an id again.
func checkTables(dir string, manifest manifest, known map[uint64]uint32) (map[uint64]uint32, error) {
	ids := slices.Collect(maps.Keys(manifest.tables))
	sums := make([]uint32, len(ids))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, id := range ids {
		group.Go(func() (err error) {
			sums[i], err = sumTable(dir, id)
			if sum, has := known[id]; err == nil && (!has || sum != sums[i]) {
				err = withTable(dir, manifest, id, (*sst.Table).VerifyChecksum)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("the journal has lost its file %s, or the end of its %s; %s", sst.NewFilename(id, dir), badger.ManifestFilename, putBack)
			} else if err != nil {
				return damaged(sst.NewFilename(id, dir), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	checked := make(map[uint64]uint32, len(ids))
	for i, id := range ids {
		checked[id] = sums[i]
	}
	return checked, nil
}

// holds reports whether the transaction that ends at synced is in a write-ahead log or has reached a table.
func holds(dir string, manifest manifest, synced Sequence) (found bool, err error) {
	if synced == 0 {
		return true, nil
	}
	logs, err := listFiles(dir, ".mem")
	if err != nil {
		return false, err
	}
	for _, path := range logs {
		if last, err := lastInLog(path, synced); err != nil {
			return false, damaged(path, err)
		} else if last == synced {
			return true, nil
		}
	}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(manifest.tables))) {
		if err := withTable(dir, manifest, id, func(t *sst.Table) error {
			found = Sequence(t.MaxVersion()) >= synced
			return nil
		}); err != nil || found {
			return found, err
		}
	}
	return false, nil
}
