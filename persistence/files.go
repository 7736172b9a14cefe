package persistence

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
	sst "github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"golang.org/x/sys/unix"
)

// This file reads Badger's files without changing them, which opening Badger would.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// manifest is Badger's list of tables, as far as its records are whole.
type manifest struct {
	tables map[uint64]badger.TableManifest
	head   []byte
	size   int64
}

// manifestHeadBytes takes in the checksum of the first record, which no manifest is without.
const manifestHeadBytes = 16

func readManifest(dir string, log *slog.Logger) (m manifest, err error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return m, err
	}
	defer file.Close()
	replayed, size, err := badger.ReplayManifestFile(file, 0, badgerOptions(dir, log))
	if err != nil {
		return m, err
	}
	if size < manifestHeadBytes {
		return m, errCutShort
	}
	m = manifest{tables: replayed.Tables, head: make([]byte, manifestHeadBytes), size: size}
	_, err = file.ReadAt(m.head, 0)
	return m, err
}

var errCutShort = errors.New("it is cut short")

var sumBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// sumTable returns a checksum of a table's file. It is read and not mapped, since a compaction may empty it.
func sumTable(dir string, id uint64) (sum uint32, err error) {
	file, err := os.Open(sst.NewFilename(id, dir))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	buffer := sumBuffers.Get().(*[128 << 10]byte)
	defer sumBuffers.Put(buffer)
	for {
		n, err := file.Read(buffer[:])
		if errors.Is(err, io.EOF) {
			return sum, nil
		} else if err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, castagnoli, buffer[:n])
	}
}

var errBadTable = errors.New("a checksum in it is wrong, or it is cut short")

// withTable opens a table of a folder that Badger does not have open.
func withTable(dir string, m manifest, id uint64, use func(*sst.Table) error) (err error) {
	file, err := os.Open(sst.NewFilename(id, dir))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.Size() == 0 {
		return errCutShort
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return &fs.PathError{Op: "mmap", Path: file.Name(), Err: err}
	}
	defer func() {
		// Badger panics on many sorts of damage.
		if recover() != nil || err != nil {
			err = errBadTable
		}
		_ = unix.Munmap(data) // It fails only for what is not mapped.
	}()
	t, err := sst.OpenInMemoryTable(data, id, &sst.Options{Compression: m.tables[id].Compression, BlockSize: 4 << 10})
	if err != nil {
		return err
	}
	return use(t)
}

// listFiles returns the paths of the files with an extension, in the order of their numbers.
func listFiles(dir, extension string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == extension {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return paths, err
}

// lastInLog returns the last sequence, up to limit, at which a transaction ends that
// Badger would replay from a write-ahead log. It is 0 if there is none, or no such log.
//
// After the log's header, an entry is two bytes of flags, three numbers (the lengths of
// key and value, and an expiry), the key with its timestamp, the value and a checksum.
func lastInLog(path string, limit Sequence) (last Sequence, err error) {
	const logHeader, mostEntryHeader, endsTransaction = 20, 22, 1 << 7
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, valueThreshold+4*maxKeyBytes) // It holds any entry.
	for size := logHeader; last < limit; {
		var entry []byte
		if _, err = in.Discard(size); err == nil {
			entry, err = in.Peek(mostEntryHeader)
		}
		if err != nil {
			break
		}
		header := fields{rest: entry[2:]}
		key, value, _ := header.number(), header.number(), header.number()
		if header.short || key > 2*maxKeyBytes || value > valueThreshold {
			break
		}
		start := len(entry) - len(header.rest)
		end := start + int(key+value)
		size = end + crc32.Size
		if entry, err = in.Peek(size); err != nil || binary.BigEndian.Uint32(entry[end:]) != crc32.Checksum(entry[:end], castagnoli) {
			break
		}
		if entry[0]&endsTransaction != 0 {
			at := Sequence(y.ParseTs(entry[start : start+int(key)]))
			if at > limit {
				break
			}
			last = at
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return last, err
}
