package persistence

import (
	"encoding/binary"
	"sort"
	"sync"
)

const (
	// tailBytes bounds the rows that are kept, over all logs. Each counts for tailOverhead more than its value.
	tailBytes    = 2 << 20
	tailOverhead = 512
)

// tails keeps the newest rows of the logs that are written with a decoded value.
// A reader who keeps up with a log so opens no iterator over Badger's levels, and decodes nothing.
type tails struct {
	mu   sync.Mutex
	logs map[string]*tail // by the stored key without its sequence
	// order has each kept row's log, oldest first.
	order []*tail
	bytes int
}

// tail has every row of one log that is later than floor.
type tail struct {
	key   string
	floor Sequence
	rows  []tailRow
}

type tailRow struct {
	sequence Sequence
	value    []byte
	decoded  any
}

// appended is a row on its way into a tail. Nothing else in its log, but other such rows, is later than floor.
type appended struct {
	tailRow
	log   []byte
	floor Sequence
}

// add keeps rows that are on disk, before any reader can see them.
func (t *tails) add(rows []appended) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, row := range rows {
		kept := t.logs[string(row.log)]
		if kept == nil {
			kept = &tail{key: string(row.log), floor: row.floor}
			t.logs[kept.key] = kept
		}
		kept.rows, t.order = append(kept.rows, row.tailRow), append(t.order, kept)
		t.bytes += len(row.value) + tailOverhead
	}
	for ; t.bytes > tailBytes; t.order = t.order[1:] {
		t.evict(t.order[0])
	}
}

func (t *tails) evict(from *tail) {
	oldest := from.rows[0]
	t.bytes -= len(oldest.value) + tailOverhead
	from.rows[0] = tailRow{}
	if from.floor, from.rows = max(from.floor, oldest.sequence), from.rows[1:]; len(from.rows) == 0 {
		delete(t.logs, from.key)
	}
}

// forget is told of every stored key that is deleted. If it is in a log, readers go to Badger for all up to it.
func (t *tails) forget(key []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	log, sequence := key[:len(key)-8], key[len(key)-8:]
	if kept := t.logs[string(log)]; kept != nil {
		kept.floor = max(kept.floor, Sequence(binary.BigEndian.Uint64(sequence)))
	}
}

// next returns a log's first row that is later than after, which has sequence 0 if there is none.
// It reports false if only Badger can tell.
func (t *tails) next(log []byte, after Sequence) (row tailRow, known bool) {
	if t == nil {
		return row, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.logs[string(log)]
	if kept == nil || after < kept.floor {
		return row, false
	}
	if i := sort.Search(len(kept.rows), func(i int) bool { return kept.rows[i].sequence > after }); i < len(kept.rows) {
		row = kept.rows[i]
	}
	return row, true
}
