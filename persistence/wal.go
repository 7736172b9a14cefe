package persistence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/durable"
)

// logWatch follows Badger's write-ahead log from file to file, and syncs it.
//
// Badger's own sync does both too much and too little. It flushes the disk a
// second time for the value log, which is empty, and it does not sync the folder
// when it starts a log, so a power cut could lose the file, contents and all.
type logWatch struct {
	dir    string
	synced bool     // false where a replicated log is what lasts
	number int      // of the log that is being written
	file   *os.File // that log
	next   string   // the path of its successor

	mapping mapping
	// written is about how long the log is, and allocated how far it has been given blocks.
	written, allocated int
	typical            int // the size of recent transactions
}

func watchLogs(dir string, synced bool) (*logWatch, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	newest := 0
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".mem")); err == nil {
			newest = max(newest, number)
		}
	}
	watch := &logWatch{dir: dir, synced: synced}
	return watch, watch.reach(newest)
}

// unmapAbove is the size from which a transaction's pages are worth a system call: see [mapping.unmap].
const unmapAbove = 12 << 10

// sync puts the latest transaction, of about size bytes, on disk. Badger starts a
// log only before a transaction, so all of it is in the newest.
func (l *logWatch) sync(size int) error {
	if err := l.syncIfRotated(); err != nil || !l.synced {
		return err
	}
	if size > unmapAbove {
		l.mapping.unmap()
	}
	l.allocateAhead(size)
	return syncData(l.file)
}

// allocateAhead has one sync write the blocks that the next hundred or so will fill.
// The log is sparse, and a sync that adds a block must also wait for the file's metadata.
// Large groups share that wait widely, and are not worth writing the log twice for.
func (l *logWatch) allocateAhead(size int) {
	const stride, small = 256 << 10, 6 << 10
	l.written += size
	l.typical += (size - l.typical) / 16
	if l.typical < small && l.allocated < l.written+stride/2 {
		l.allocated = max(l.allocated, l.written/stride*stride)
		l.mapping.dirty(l.allocated, stride)
		l.allocated += stride
	}
}

func (l *logWatch) syncIfRotated() error {
	switch err := unix.Access(l.next, unix.F_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("look for %s: %w", l.next, err)
	}
	return l.reach(l.number + 1)
}

func (l *logWatch) reach(number int) (err error) {
	path := func(number int) string { return filepath.Join(l.dir, fmt.Sprintf("%05d.mem", number)) }
	l.close()
	l.number, l.next = number, path(number+1)
	l.mapping, l.written, l.allocated = findMapping(path(number)), 0, 0
	l.mapping.useSmallPages()
	if err := durable.SyncDir(l.dir); err != nil {
		return err
	}
	l.file, err = os.OpenFile(path(number), os.O_WRONLY, 0)
	return err
}

func (l *logWatch) close() { _ = l.file.Close() } // It has been synced, or is nil.
