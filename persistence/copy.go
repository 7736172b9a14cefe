package persistence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd/internal/durable"
	"github.com/hostd/hostd/internal/fault"
)

// bootFile is in a copy's folder while that is open, and names the machine's boot.
const bootFile = "BOOT"

// Copy is one node's local copy of a shard. It follows the shard's [Log] until
// [Copy.Lead] makes it the one that writes. It is safe for concurrent use.
//
// The log is what lasts, so a copy syncs none of its commits. It outlives its process, and is
// made anew if the machine stopped under it or it cannot be opened.
type Copy struct {
	dir     string
	log     Log
	logger  *slog.Logger
	changed func(Changes)

	store    atomic.Pointer[store]
	position atomic.Uint64

	// following is held while the copy takes entries.
	following sync.Mutex
	led       bool
}

// OpenCopy opens or creates a copy in dir, whose parent must be this process's
// alone. Changed, if not nil, is told of each entry once readers see it and
// before [Copy.Position] does. It must not block.
func OpenCopy(dir string, log Log, changed func(Changes), logger *slog.Logger) (*Copy, error) {
	c := &Copy{dir: dir, log: log, logger: logger, changed: changed}
	boot, err := os.ReadFile(filepath.Join(dir, bootFile))
	if errors.Is(err, fs.ErrNotExist) || len(boot) > 0 && bytes.Equal(boot, bootID()) {
		if err = c.open(); err == nil || errors.Is(err, fault.DiskFull) {
			return c, err
		}
		logger.Warn("a shard's local copy cannot be opened, and is made anew from its log", "folder", dir, "error", err)
	}
	if err := RemoveCopy(dir); err != nil {
		return nil, err
	}
	return c, c.open()
}

// RemoveCopy removes a copy that is not open, if there is one. Its folder goes in
// one step, so that a kill cannot leave a part that would pass for the whole.
func RemoveCopy(dir string) error {
	aside := dir + ".old"
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	if err := os.Rename(dir, aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(filepath.Dir(dir)), os.RemoveAll(aside))
}

// bootID is empty on a system that does not tell one boot from the next.
func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
}

func (c *Copy) open() error {
	if err := durable.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(c.dir, bootFile), bootID(), 0o600); err != nil {
		return err
	}
	s, err := openStore(c.dir, false, c.logger)
	if err != nil {
		return err
	}
	s.space.dir = filepath.Dir(c.dir) // The copies share one ballast.
	var position uint64
	if err := s.read(System, func(r *Reader) error {
		stored, err := get(r.txn, positionKey)
		position = parseRow("", stored).Version
		return err
	}); err != nil {
		return errors.Join(err, s.close())
	}
	if c.store.Store(s); c.changed != nil {
		c.changed(nil)
	}
	c.position.Store(position)
	return nil
}

// Close closes the copy. Its journal, if it has one, must be closed first.
func (c *Copy) Close() error {
	c.following.Lock()
	defer c.following.Unlock()
	c.led = true
	if err := c.store.Load().close(); err != nil {
		return err
	}
	// Closing has written and synced all that Badger held in memory.
	return errors.Join(durable.SyncDir(c.dir), os.Remove(filepath.Join(c.dir, bootFile)))
}

// Position returns that of the last entry that the copy holds.
func (c *Copy) Position() uint64 { return c.position.Load() }

func (c *Copy) advance(entry Changes) {
	if c.changed != nil {
		c.changed(entry)
	}
	c.position.Store(entry.position())
}

// Follow applies some of the entries that the copy lacks. While it leads there are none.
func (c *Copy) Follow(ctx context.Context) error {
	c.following.Lock()
	defer c.following.Unlock()
	if c.led {
		return nil
	}
	return c.follow(ctx)
}

var errGap = errors.New("the log has been trimmed past the copy")

func (c *Copy) follow(ctx context.Context) error {
	s := c.store.Load()
	err := c.log.Read(ctx, c.Position()+1, func(entry []byte) error { return c.apply(s, entry) })
	if errors.Is(err, errGap) {
		return c.install(ctx)
	}
	return err
}

func (c *Copy) apply(s *store, entry Changes) error {
	if len(entry) < entryHeader {
		return errors.New("the shard's log has an entry that hostd did not write")
	}
	if err := CheckFormat(int(entry[0])); err != nil {
		return fmt.Errorf("an entry of the shard's log: %w", err)
	}
	if entry.position() != c.Position()+1 {
		return errGap
	}
	if free := s.space.measure(); free < floorBytes {
		return s.space.refusal(free)
	}
	txn := s.db.NewTransactionAt(uint64(entry.last()), true)
	defer txn.Discard()
	for key, stored := range entry.rows() {
		if err := set(txn, key, stored); err != nil {
			return err
		}
	}
	if err := txn.CommitAt(uint64(entry.last()), nil); err != nil {
		return err
	}
	s.show(entry.last())
	s.builders.wrote(len(entry))
	c.advance(entry)
	return s.logs.syncIfRotated()
}

// CatchUp applies all that the log held when it was called.
func (c *Copy) CatchUp(ctx context.Context) error {
	c.following.Lock()
	defer c.following.Unlock()
	if c.led {
		return nil
	}
	return c.catchUp(ctx)
}

func (c *Copy) catchUp(ctx context.Context) error {
	first, last, err := c.log.Span(ctx)
	switch {
	case err != nil:
	case c.Position() > last:
		err = fmt.Errorf("the log in NATS ends at %d, and this node has seen it up to %d; NATS has lost data, or is still recovering", last, c.Position())
	case first > c.Position()+1:
		err = c.install(ctx)
	}
	for err == nil && c.Position() < last {
		err = errors.Join(c.follow(ctx), context.Cause(ctx))
	}
	return err
}
