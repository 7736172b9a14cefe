package persistence

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/durable"
)

const (
	memtableBytes  = 32 << 20
	valueThreshold = 1 << 20
	// Badger's value log is never synced, so every value is kept
	// under the threshold that would send it there.
	maxValueBytes = valueThreshold - 16
)

func badgerOptions(dir string, log *slog.Logger) badger.Options {
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithDetectConflicts(false). // there is one writer
		WithMetricsEnabled(false).
		WithLogger(badgerLog{log}).
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithNumCompactors(2).
		// A table is cut by its compressed size, but built in memory, several at once, at
		// up to 40 times that. Tables double with each level, so a wide base keeps them small.
		WithBaseTableSize(512 << 10).
		WithBaseLevelSize(40 << 20).
		// Each new record is first looked for in every level, and a false hit unpacks a block.
		WithBloomFalsePositive(0.001).
		WithBlockCacheSize(32 << 20).
		WithChecksumVerificationMode(options.OnBlockRead).
		WithValueThreshold(valueThreshold).
		WithValueLogFileSize(2 * valueThreshold)
}

func openBadger(dir string, synced bool, log *slog.Logger) (*badger.DB, *logWatch, error) {
	cramped, err := makeRoom(dir)
	if err != nil {
		return nil, nil, err
	}
	// See logWatch. Only Linux promises that syncing a file covers its mappings.
	settings := badgerOptions(dir, log).WithSyncWrites(synced && runtime.GOOS != "linux")
	if cramped {
		// Each start adds a table to level 0, and merging those is put off for as long as it can be.
		settings.NumLevelZeroTables = settings.NumLevelZeroTablesStall - 3
	}
	// In managed mode the journal picks the timestamps, so a reader can stand at
	// the last synced one instead of waiting for the commit in flight.
	db, err := badger.OpenManaged(settings)
	if err != nil {
		return nil, nil, fmt.Errorf("the journal in %s cannot be opened; if its files are lost or damaged, %s: %w", dir, putBack, err)
	}
	logs, err := watchLogs(dir, synced)
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, logs, nil
}

// prepare makes a folder ready for [openBadger], unless it is damaged.
func prepare(dir string, log *slog.Logger) (*marker, error) {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// This is the lock that Badger takes next.
	unlock, err := Lock(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	marker, err := inspect(dir, log)
	if err != nil {
		return nil, err
	}
	return marker, settle(dir)
}

// settle repairs what a kill leaves behind. Badger cannot open a log file that
// was created and never sized, and it replays log entries that may never have
// been synced, which must not become visible while a power cut could undo them.
func settle(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), "."+markFile) { // one that was being written
			err = errors.Join(err, os.Remove(path))
			continue
		}
		if extension := filepath.Ext(path); extension != ".mem" && extension != ".vlog" {
			continue
		}
		if info, failure := entry.Info(); failure == nil && info.Size() == 0 {
			err = errors.Join(err, os.Remove(path))
		} else {
			err = errors.Join(err, syncFile(path))
		}
	}
	return err
}

// Lock makes a folder this process's alone.
func Lock(dir string) (unlock func(), err error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%s is in use by another hostd; stop that one or choose another data folder: %w", dir, err), lock.Close())
	}
	return func() {
		// Closing alone would not release it while a child that is being forked holds a copy.
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) // Whoever locks next reports a lock that stays.
		_ = lock.Close()
	}, nil
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// badgerLog passes on Badger's warnings and errors, and drops its chatter.
type badgerLog struct{ log *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.log.Error("journal", "badger", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.log.Warn("journal", "badger", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
