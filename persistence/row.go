package persistence

import (
	"encoding/binary"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/uuid"
)

// Row is a stored value. An absent row has version 0.
type Row struct {
	Key     string
	Version uint64
	Value   []byte
	// Decoded, if set, is what was given to [Commit.FillDecoded].
	Decoded any
}

// Exists reports whether the row is stored.
func (r Row) Exists() bool { return r.Version != 0 }

// Tally reads a counter kept with [Commit.Add]: its value, and a sequence no
// later than the appends of the commit that last raised it from zero.
func (r Row) Tally() (count int64, since Sequence) {
	count, _ = binary.Varint(r.Value)
	return count, Sequence(r.Version)
}

// A stored key is table, "/", partition, key. The table comes first so that
// start-up finds due work in every partition with one scan.
func storedKey(table Table, partition uuid.UUID, key string) []byte {
	return appendKey(make([]byte, 0, keyOffset(table)+len(key)), table, partition, key)
}

func appendKey(b []byte, table Table, partition uuid.UUID, key string) []byte {
	b = append(append(b, table...), '/')
	return append(append(b, partition[:]...), key...)
}

func keyOffset(table Table) int { return len(table) + 1 + len(uuid.UUID{}) }

// A stored value is the row's version, then its value.
func appendValue(b []byte, version uint64, value []byte) []byte {
	return append(binary.AppendUvarint(b, version), value...)
}

func parseRow(key string, stored []byte) Row {
	version, n := binary.Uvarint(stored)
	return Row{Key: key, Version: version, Value: stored[n:]}
}

var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	// Whatever Encode accepted must decode again.
	decoding = must(cbor.DecOptions{
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxArrayElements: 1<<31 - 1,
		MaxMapPairs:      1<<31 - 1,
	}.DecMode())
)

// Encode returns v in the journal's encoding, CBOR. A field is named by its cbor
// tag, else by its json tag. Encode panics if v's type cannot be encoded.
func Encode(v any) []byte { return must(encoding.Marshal(v)) }

// Decode reads what [Encode] wrote. The result does not alias data.
func Decode(data []byte, into any) error {
	if err := decoding.Unmarshal(data, into); err != nil {
		return fmt.Errorf("decode stored %T: %w", into, err)
	}
	return nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
