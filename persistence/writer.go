package persistence

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/hostd/hostd/internal/fault"
)

// The limits of one commit, and so of one group. They stay under what one
// Badger transaction holds, which is 15% of a memtable.
const (
	maxCommitBytes  = 4608 << 10
	maxCommitWrites = 32 << 10
	maxKeyBytes     = 8 << 10
	// writeOverhead covers the partition, a sequence, a version and Badger's own accounting.
	writeOverhead = 64
	// logOverhead is about what Badger's log adds to a key and its value.
	logOverhead = 20
	// maxKnown bounds the writer's memory of row headers.
	maxKnown = 8192
)

type cost struct{ bytes, writes int }

func (c cost) fits() bool { return c.bytes <= maxCommitBytes && c.writes <= maxCommitWrites }

func measure(c *Commit) (cost, error) {
	var total cost
	for i := range c.Writes {
		w := &c.Writes[i]
		if w.Op == OpReserve {
			continue
		}
		total.writes++
		if len(w.Key) > maxKeyBytes || len(w.Value) > maxValueBytes {
			return total, fault.TooLarge.New("a row of %d bytes is too large to store", len(w.Key)+len(w.Value))
		}
		total.bytes += len(w.Table) + len(w.Key) + len(w.Value) + writeOverhead
	}
	if !total.fits() {
		return total, fault.TooLarge.New("%d rows of %d bytes in all are more than one commit holds (%d rows, %d bytes)",
			total.writes, total.bytes, maxCommitWrites, maxCommitBytes)
	}
	return total, nil
}

// fitting returns how many of the waiting commits fit in one transaction.
func fitting(waiting []*request) int {
	var total cost
	for i, r := range waiting {
		total = cost{total.bytes + r.cost.bytes, total.writes + r.cost.writes}
		if !total.fits() {
			return i
		}
	}
	return len(waiting)
}

// header is what the writer must know of a row to check or change it.
type header struct {
	version uint64
	count   int64 // if the row is a counter
	weight  int64 // without its key
}

// weigh returns the [Weight] of the row with this header and key, or 0 if it is absent.
func (h header) weigh(key string) int64 {
	if h.version == 0 {
		return 0
	}
	return h.weight + int64(len(key))
}

// knownRow is a header that the writer remembers.
type knownRow struct {
	header
	// owed is the key of a counter whose value the transaction has yet to be given.
	owed []byte
}

// writer turns groups of commits into Badger transactions.
type writer struct {
	db   *badger.DB
	logs *logWatch
	term *term
	last Sequence
	// known holds the headers of recently used rows. Nothing else writes, so
	// they stay true, and the fences and counters that every commit touches are
	// not looked up again.
	known map[string]*knownRow
	// counters are those that the group has changed. Each is stored once, at its end.
	counters []*knownRow
	tails    *tails
	appended []appended

	// arena holds the transaction's keys and values, which Badger has copied by
	// the time it is committed.
	arena   []byte
	scratch []byte
	entry   Changes // the transaction, as a cluster's log takes it
	txn     *badger.Txn
	dirty   bool
	sets    int
	err     error
}

// write commits a group as one synced transaction. A commit whose expectation
// fails gets its own error; the error returned is the whole group's.
func (w *writer) write(group []*request, now time.Time) error {
	w.txn, w.dirty, w.arena = w.db.NewTransactionAt(uint64(w.last), true), false, w.arena[:0]
	defer w.txn.Discard()
	clear(w.appended)
	w.entry, w.sets, w.appended = w.entry.reset(), 0, w.appended[:0]
	if len(w.known) > maxKnown {
		clear(w.known)
	}
	next := max(w.last+1, SequenceAt(now))
	for _, r := range group {
		if r.err != nil {
			continue
		}
		if r.err = w.check(r.commit); r.err == nil {
			r.first = next
			next = w.apply(r.commit, next)
		}
	}
	w.storeCounters()
	if w.err != nil || !w.dirty {
		return w.err
	}
	// The transaction's timestamp is its last sequence, so Badger's highest
	// timestamp tells the next start where to go on, whatever the clock says.
	w.last = next - 1
	if w.term != nil {
		if err := w.replicate(); err != nil {
			return err
		}
	}
	if err := w.txn.CommitAt(uint64(w.last), nil); err != nil {
		return err
	}
	return w.logs.sync(len(w.arena) + (w.sets+2)*logOverhead)
}

// replicate makes the transaction the next entry of its shard's log.
func (w *writer) replicate() error {
	position := w.term.copy.Position() + 1
	w.set(positionKey, header{version: position}, nil)
	if w.err != nil {
		return w.err
	}
	w.entry.seal(w.last, position)
	return w.term.copy.log.Append(w.term.lease, position, w.entry)
}

func (w *writer) check(c *Commit) error {
	for _, e := range c.Expectations {
		w.scratch = appendKey(w.scratch[:0], e.Table, c.Partition, e.Key)
		if found := w.remember(w.scratch).version; found != e.Version {
			return &ConflictError{Expectation: e, Found: found}
		}
	}
	return nil
}

// apply adds c's writes to the transaction, and returns the next free sequence.
func (w *writer) apply(c *Commit, first Sequence) (next Sequence) {
	next = first
	var grown int64
	for i := range c.Writes {
		write := &c.Writes[i]
		if write.Op == OpReserve {
			next++
			continue
		}
		start := len(w.arena)
		w.arena = appendKey(w.arena, write.Table, c.Partition, write.Key)
		latest := uint64(max(first, next-1))
		if write.decoded != nil {
			row := tailRow{sequence: Sequence(latest), value: write.Value, decoded: write.decoded}
			w.appended = append(w.appended, appended{tailRow: row, log: w.arena[start:], floor: first - 1})
		}
		if write.Op == OpFill {
			w.arena = binary.BigEndian.AppendUint64(w.arena, latest)
		}
		metered := c.Meter != nil && slices.Contains(c.Meter.Of, write.Table)
		switch key := w.arena[start:]; write.Op {
		case OpPut, OpFill:
			w.set(key, header{version: 1}, write.Value)
		case OpReplace:
			h := w.lookUp(key)
			if metered {
				grown += Weight(write.Key, write.Value) - h.weigh(write.Key)
			}
			w.set(key, header{version: h.version + 1}, write.Value)
		case OpDelete:
			if metered {
				grown -= w.lookUp(key).weigh(write.Key)
			}
			w.tails.forget(key)
			w.set(key, header{}, nil)
		case OpRefer:
			w.set(key, header{version: latest}, write.Value)
		case OpAdd:
			w.add(key, write.Delta, first)
		}
	}
	if grown != 0 {
		w.add(storedKey(c.Meter.Table, c.Partition, c.Meter.Key), grown, first)
	}
	return max(next, first+1)
}

// add changes a counter. The key must last as long as the transaction.
func (w *writer) add(key []byte, delta int64, at Sequence) {
	row := w.remember(key)
	if row.version == 0 {
		row.version = uint64(at)
	}
	if row.count += delta; row.count == 0 {
		row.header = header{}
	}
	if row.owed == nil {
		row.owed, w.counters = key, append(w.counters, row)
	}
}

func (w *writer) storeCounters() {
	for _, row := range w.counters {
		if row.owed != nil {
			w.scratch = binary.AppendVarint(w.scratch[:0], row.count)
			w.set(row.owed, row.header, w.scratch)
		}
	}
	w.counters = w.counters[:0]
}

// remember is lookUp for a row that is likely to be wanted again.
func (w *writer) remember(key []byte) *knownRow {
	row := w.known[string(key)]
	if row == nil {
		row = &knownRow{header: w.lookUp(key)}
		w.known[string(key)] = row
	}
	return row
}

func (w *writer) lookUp(key []byte) header {
	if row := w.known[string(key)]; row != nil {
		return row.header
	}
	stored, err := get(w.txn, key)
	w.fail(err)
	row := parseRow("", stored)
	count, _ := row.Tally()
	return header{version: row.Version, count: count, weight: Weight("", row.Value)}
}

func (w *writer) set(key []byte, h header, value []byte) {
	w.dirty, h.weight = true, Weight("", value)
	w.sets++
	if row := w.known[string(key)]; row != nil {
		*row = knownRow{header: h}
	}
	start := len(w.arena)
	if h.version != 0 {
		w.arena = appendValue(w.arena, h.version, value)
	}
	if w.term != nil {
		w.entry = appendField(appendField(w.entry, key), w.arena[start:])
	}
	w.fail(set(w.txn, key, w.arena[start:]))
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}
