package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// System is the partition of what belongs to no workspace. Every other
// partition is a workspace's id.
var System = uuid.Nil

// Table is a name for a set of rows. It is part of every stored key, so it is
// short, holds no "/" and never changes.
type Table string

// Sequence is a position in the journal. It rises in commit order, and its high
// bits are the Unix time in milliseconds.
type Sequence uint64

const sequenceCounterBits = 12

// SequenceAt returns the first sequence of the millisecond that holds t.
func SequenceAt(t time.Time) Sequence { return Sequence(max(t.UnixMilli(), 0)) << sequenceCounterBits }

// Time returns about when s was committed.
func (s Sequence) Time() time.Time { return time.UnixMilli(int64(s >> sequenceCounterBits)).UTC() }

// Key returns s as a part of a key.
func (s Sequence) Key() string { return Number(uint64(s)) }

// Number returns n as eight bytes that sort as numbers do, for use in a key.
func Number(n uint64) string {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], n)
	return string(b[:])
}

// ParseNumber reads what [Number] wrote at the start of key.
func ParseNumber(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[:8])) }

// Commit is a set of writes that happen together, if every expectation holds.
// It is a plain value: build it with its methods and pass it to [Journal.Commit].
type Commit struct {
	Partition    uuid.UUID
	Expectations []Expectation
	Writes       []Write
	// Essential lets the commit use the space that [Journal.Reserve] keeps. It is for
	// what takes authority away, frees space or records work that has been done.
	Essential bool
	Meter     *Meter
}

// Meter has a commit add to a counter the change in [Weight] of the rows that it
// replaces or deletes in some tables. A replaced row is looked up anyway, so it
// costs one write a commit.
type Meter struct {
	Of    []Table
	Table Table
	Key   string
}

// Weight returns about how many bytes a row takes, before compression.
func Weight(key string, value []byte) int64 { return int64(len(key) + len(value) + writeOverhead) }

// Expectation requires a row to be at a version. Version 0 means absent.
type Expectation struct {
	Table   Table
	Key     string
	Version uint64
}

// Write is one change to one row.
type Write struct {
	Op    Op
	Table Table
	Key   string
	Value []byte
	Delta int64
	// decoded is Value as its readers want it: see [Commit.FillDecoded].
	decoded any
}

// Op says what a [Write] does. Each is described at the method of [Commit] that adds it.
type Op uint8

// The kinds of write.
const (
	OpPut Op = iota + 1
	OpReplace
	OpDelete
	OpReserve
	OpFill
	OpRefer
	OpAdd
)

// Expect makes the commit fail with a [*ConflictError] unless the row is at
// version when the commit's turn comes. Version 0 means that the row is absent.
func (c *Commit) Expect(table Table, key string, version uint64) {
	c.Expectations = append(c.Expectations, Expectation{table, key, version})
}

// Put stores a row at version 1 without reading what it overwrites.
func (c *Commit) Put(table Table, key string, value []byte) { c.write(OpPut, table, key, value) }

// Replace stores a row and raises its version by one.
func (c *Commit) Replace(table Table, key string, value []byte) {
	c.write(OpReplace, table, key, value)
}

// Delete removes a row, if it exists.
func (c *Commit) Delete(table Table, key string) { c.write(OpDelete, table, key, nil) }

// Append stores a row under prefix followed by a new [Sequence], so nothing
// ever lands behind a reader's cursor. The appends of one commit take
// consecutive sequences, starting at the one that [Journal.Commit] returns.
func (c *Commit) Append(table Table, prefix string, value []byte) {
	c.Reserve()
	c.Fill(table, prefix, value)
}

// Reserve takes a new sequence, which is the first half of [Commit.Append].
func (c *Commit) Reserve() { c.write(OpReserve, "", "", nil) }

// Fill is the second half: it stores a row under prefix followed by the latest
// reserved sequence. So one row can hold several entries that each have their own.
func (c *Commit) Fill(table Table, prefix string, value []byte) {
	c.write(OpFill, table, prefix, value)
}

// FillDecoded is [Commit.Fill] for a log that is read as it is written, all of whose rows must be
// stored this way. While a row is among the newest, [Reader.Log] gives it with decoded, which nobody may change.
func (c *Commit) FillDecoded(table Table, prefix string, value []byte, decoded any) {
	c.Writes = append(c.Writes, Write{Op: OpFill, Table: table, Key: prefix, Value: value, decoded: decoded})
}

// Refer stores a row whose version is the sequence of the commit's latest
// [Commit.Append] or [Commit.Reserve], or the commit's own sequence if there has
// been none. It indexes an appended row before that row's key is known.
func (c *Commit) Refer(table Table, key string, value []byte) { c.write(OpRefer, table, key, value) }

// Add changes a counter, which [Row.Tally] reads. A counter at zero has no row.
func (c *Commit) Add(table Table, key string, delta int64) {
	c.Writes = append(c.Writes, Write{Op: OpAdd, Table: table, Key: key, Delta: delta})
}

// Merge adds the expectations and writes of other to c.
func (c *Commit) Merge(other *Commit) {
	c.Expectations = append(c.Expectations, other.Expectations...)
	c.Writes = append(c.Writes, other.Writes...)
	c.Essential = c.Essential || other.Essential
}

func (c *Commit) write(op Op, table Table, key string, value []byte) {
	c.Writes = append(c.Writes, Write{Op: op, Table: table, Key: key, Value: value})
}

// ErrConflict matches every [*ConflictError].
var ErrConflict = errors.New("an expectation of the commit did not hold")

// ConflictError reports the first expectation that did not hold. Nothing of the
// commit was written.
type ConflictError struct {
	Expectation
	Found uint64
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("row %q of table %s is at version %d, not %d", e.Key, e.Table, e.Found, e.Version)
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }
