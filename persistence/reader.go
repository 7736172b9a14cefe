package persistence

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/google/uuid"
)

// No key starts with this many bytes of 0xff, not even one that starts with a hash.
var lastKey = strings.Repeat("\xff", 32)

// Reader reads one partition at one point in the journal.
//
// Its methods return no errors. After a failure they report rows as absent, and
// [Journal.Read] returns the failure, so act on what was read only after that.
type Reader struct {
	txn       *badger.Txn
	partition uuid.UUID
	tails     *tails // nil for a reader that goes by Badger alone
	err       error
}

// Read calls read with a view of everything in partition that has been synced.
func (j *Journal) Read(partition uuid.UUID, read func(*Reader) error) error {
	withTails := func(r *Reader) error {
		r.tails = &j.tails
		return read(r)
	}
	if j.term != nil {
		return j.term.read(partition, withTails)
	}
	return j.read(partition, withTails)
}

func (s *store) read(partition uuid.UUID, read func(*Reader) error) error {
	at, err := s.views.open()
	if err != nil {
		return err
	}
	defer s.views.close(at)
	r := &Reader{txn: s.db.NewTransactionAt(uint64(at), false), partition: partition}
	defer r.txn.Discard()
	if err := read(r); r.err == nil {
		return err
	}
	return fmt.Errorf("read journal: %w", r.err)
}

// Get reads one row.
func (j *Journal) Get(partition uuid.UUID, table Table, key string) (row Row, err error) {
	err = j.Read(partition, func(r *Reader) error {
		row = r.Get(table, key)
		return nil
	})
	return row, err
}

// Each calls visit for every row of table in every partition that the journal
// holds. The row's value is valid only during the call.
func (j *Journal) Each(table Table, visit func(partition uuid.UUID, row Row)) error {
	return j.read(System, func(r *Reader) error {
		prefix := []byte(table + "/")
		r.scan(badger.IteratorOptions{Prefix: prefix}, prefix, func(key, value []byte) bool {
			visit(uuid.UUID(key[len(prefix):]), parseRow(string(key[keyOffset(table):]), value))
			return true
		})
		return nil
	})
}

// Position returns the latest sequence that the reader sees.
func (r *Reader) Position() Sequence { return Sequence(r.txn.ReadTs()) }

// Get returns a row, which has version 0 if it is absent.
func (r *Reader) Get(table Table, key string) Row {
	stored, err := get(r.txn, storedKey(table, r.partition, key))
	r.fail(err)
	return parseRow(key, stored)
}

// Load decodes a row that [Encode] wrote and returns its version. If the row is
// absent it returns 0 and leaves into alone.
func (r *Reader) Load(table Table, key string, into any) (version uint64) {
	row := r.Get(table, key)
	if row.Exists() {
		r.Decode(row, into)
	}
	return row.Version
}

// Decode decodes a row that [Encode] wrote.
func (r *Reader) Decode(row Row, into any) { r.fail(Decode(row.Value, into)) }

// Scan yields, in key order, the rows whose keys start with prefix and are not
// before prefix+from. A row's value is valid only until the next row.
//
// Deleted rows are walked over until Badger compacts them away, so a table that
// is used as a queue must be scanned from a cursor.
func (r *Reader) Scan(table Table, prefix, from string) iter.Seq[Row] {
	return r.rows(table, prefix, from, 0)
}

// ScanBusy is [Reader.Scan] for a few rows that are rewritten all the time, such as
// counters. It leaps over their old versions, where a scan would step through them.
func (r *Reader) ScanBusy(table Table, prefix string) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := storedKey(table, r.partition, prefix)
		it := r.txn.NewIterator(badger.IteratorOptions{Prefix: start, AllVersions: true})
		defer it.Close()
		for it.Seek(start); it.Valid(); {
			key := it.Item().KeyCopy(nil)
			if !it.Item().IsDeletedOrExpired() {
				stored, err := it.Item().ValueCopy(nil)
				if r.fail(err); err != nil || !yield(parseRow(string(key[keyOffset(table):]), stored)) {
					return
				}
			}
			if it.Next(); it.Valid() && bytes.Equal(it.Item().Key(), key) {
				it.Seek(append(key, 0))
			}
		}
	}
}

// ScanBack is [Reader.Scan] from the last row to the first. It leaves out the
// rows after prefix+from, unless from is empty.
func (r *Reader) ScanBack(table Table, prefix, from string) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := storedKey(table, r.partition, prefix+cmp.Or(from, lastKey))
		offset := keyOffset(table)
		r.scan(badger.IteratorOptions{Prefix: start[:offset+len(prefix)], Reverse: true}, start, func(key, value []byte) bool {
			return yield(parseRow(string(key[offset:]), value))
		})
	}
}

// Log yields the rows that [Commit.Append] stored under prefix with a sequence
// later than after. A row's value is valid only until the next row.
func (r *Reader) Log(table Table, prefix string, after Sequence) iter.Seq2[Sequence, Row] {
	return func(yield func(Sequence, Row) bool) {
		after, log := after, storedKey(table, r.partition, prefix)
		for row, known := r.tails.next(log, after); known; row, known = r.tails.next(log, after) {
			if row.sequence == 0 || row.sequence > r.Position() {
				return
			}
			after = row.sequence
			if !yield(after, Row{Key: prefix + after.Key(), Version: 1, Value: row.value, Decoded: row.decoded}) {
				return
			}
		}
		for row := range r.rows(table, prefix, (after + 1).Key(), after) {
			if !yield(Sequence(ParseNumber(row.Key[len(prefix):])), row) {
				return
			}
		}
	}
}

func (r *Reader) rows(table Table, prefix, from string, since Sequence) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := storedKey(table, r.partition, prefix+from)
		offset := keyOffset(table)
		// SinceTs skips, without opening them, the files that hold nothing later.
		r.scan(badger.IteratorOptions{Prefix: start[:offset+len(prefix)], SinceTs: uint64(since)}, start, func(key, value []byte) bool {
			return yield(parseRow(string(key[offset:]), value))
		})
	}
}

func (r *Reader) scan(options badger.IteratorOptions, start []byte, visit func(key, value []byte) bool) {
	options.Prefix = bytes.Clone(options.Prefix)
	it := r.txn.NewIterator(options)
	defer it.Close()
	more := true
	for it.Seek(start); more && r.err == nil && it.Valid(); it.Next() {
		item := it.Item()
		r.fail(item.Value(func(value []byte) error {
			more = visit(item.Key(), value)
			return nil
		}))
	}
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// get returns a copy of a stored value, or nil if there is none.
func get(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return item.ValueCopy(nil)
}

// set stores a value, or deletes the row if that is empty, which a stored value never is.
func set(txn *badger.Txn, key, stored []byte) error {
	if len(stored) == 0 {
		return txn.Delete(key)
	}
	return txn.Set(key, stored)
}
