package persistence

import (
	"context"
	"time"
)

const (
	// A journal that takes more new bytes a second than this is busy.
	busyRate = 128 << 10
	// Reclaiming rewrites much of the journal, so it waits until a fifth of it, and this much, is dead.
	minReclaim = 4 << 20
)

// Reclaim gives the space of swept rows back to the disk, if that is worth it.
// Call it after each round of sweeps.
//
// Badger frees a deleted row only when a compaction takes its tombstone down to
// it, and only writes cause compactions. A busy journal so cleans itself, and is
// left alone. A quiet one would keep the space for ever.
func (j *Journal) Reclaim(ctx context.Context) error {
	j.reclaiming.Lock()
	defer j.reclaiming.Unlock()
	written, seconds := j.written.Swap(0), time.Since(j.reclaimed).Seconds()
	j.reclaimed = time.Now()
	freed := j.freed.Load()
	if freed < minReclaim || float64(written) > busyRate*seconds && j.Full() == nil {
		return nil
	}
	var swept Sequence
	if err := j.between(func(w *writer) error { swept = w.last; return nil }); err != nil {
		return err
	}
	var stored, merged int64
	for _, table := range j.db.Tables() {
		stored += int64(table.UncompressedSize)
	}
	for _, level := range j.db.Levels() {
		if level.Level == 0 || level.IsBaseLevel {
			merged += level.Size
		}
	}
	if freed < stored/5 || j.space.measure() < floorBytes+merged {
		return nil
	}
	// Badger keeps whatever an older view, such as a backup's, can still see.
	for j.views.oldest() < swept {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	// A merge would drop the rest of a damaged table, and leave nothing to find.
	if err := j.verifyLocked(); err != nil {
		return err
	}
	if err := j.flush(); err != nil {
		return err
	}
	j.freed.Add(-freed)
	return j.db.Flatten(1)
}

// flush moves the memtable and level 0 into the levels below. Badger does that
// on request only as a part of dropping a prefix, so it is given one to drop.
// Reads and writes wait meanwhile.
func (j *Journal) flush() error {
	const key = "flush"
	c := &Commit{Partition: System, Essential: true}
	c.Put(metaTable, key, nil)
	c.Put(metaTable, formatKey, Encode(FormatVersion)) // A marked transaction must leave a row.
	if _, err := j.commit(c); err != nil {
		return err
	}
	// Nothing is dropped from the mark on.
	if err := j.marker.advance(j.views.latest()); err != nil {
		return err
	}
	return j.between(func(w *writer) error {
		if err := j.db.DropPrefix(storedKey(metaTable, System, key)); err != nil {
			return err
		}
		return w.logs.syncIfRotated()
	})
}
