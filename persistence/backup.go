package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"log/slog"
	"os"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/hostd/hostd/internal/durable"
)

// pieceBytes is the size at which an export starts a new piece.
const pieceBytes = 1 << 20

// MaxPieceBytes bounds a piece of an export: a full one, and the largest row.
const MaxPieceBytes = pieceBytes + maxCommitBytes

// Export passes every row of every partition, as the reader sees it, to write in
// pieces, and returns the number of rows. A piece is valid only during the call.
//
// Badger's own backup is not used, because its goroutines may read at different
// points. A row keeps its timestamp, on which [Reader.Log] depends.
func (r *Reader) Export(write func(piece []byte) error) (rows int64, err error) {
	return export(r.Position(), items(r), write)
}

func items(r *Reader) iter.Seq[*badger.Item] {
	return func(yield func(*badger.Item) bool) {
		it := r.txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid() && yield(it.Item()); {
			it.Next()
		}
	}
}

func export(position Sequence, items iter.Seq[*badger.Item], write func(piece []byte) error) (rows int64, err error) {
	// The position can be later than every row that is left. Sequences must go on after it.
	piece := binary.AppendUvarint(make([]byte, 0, 2*pieceBytes), uint64(position))
	start := len(piece)
	for item := range items {
		err := item.Value(func(value []byte) error {
			piece = appendField(appendField(binary.AppendUvarint(piece, item.Version()), item.Key()), value)
			return nil
		})
		if rows++; err == nil && len(piece) >= pieceBytes {
			err, piece = write(piece), piece[:start]
		}
		if err != nil {
			return rows, err
		}
	}
	return rows, write(piece)
}

// Import makes a journal in dir, which must not exist, from the pieces of an
// export. They are sorted, so they go straight into tables with nothing to compact.
func Import(dir string, log *slog.Logger, pieces iter.Seq2[[]byte, error]) (err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	// A table is built in memory, and those of the last level would take a gigabyte between them.
	options := badgerOptions(dir, log)
	options.BaseTableSize, options.TableSizeMultiplier = 2<<20, 1
	db, err := badger.OpenManaged(options)
	if err != nil {
		return err
	}
	defer func() {
		last := Sequence(db.MaxVersion())
		if err = errors.Join(err, db.Close(), durable.SyncDir(dir)); err == nil {
			err = (&marker{dir: dir, log: log}).advance(last)
		}
	}()
	in := importer{tables: db.NewStreamWriter()}
	defer in.tables.Cancel()
	if err := in.tables.Prepare(); err != nil {
		return err
	}
	for piece, err := range pieces {
		if err == nil {
			err = in.add(piece)
		}
		if err != nil {
			return err
		}
	}
	return in.tables.Flush()
}

// ErrBadExport is returned by [Import] for pieces that [Reader.Export] cannot have written.
var ErrBadExport = errors.New("a row of the journal is malformed or out of order")

type importer struct {
	tables *badger.StreamWriter
	last   []byte // key
}

func (i *importer) add(piece []byte) (err error) {
	rows := z.NewBuffer(2*len(piece), "import")
	defer func() { err = errors.Join(err, rows.Release()) }()
	format := storedKey(metaTable, System, formatKey)
	in := fields{rest: piece}
	for position := in.number(); in.short || len(in.rest) > 0; {
		at, key, value := in.number(), in.bytes(), in.bytes()
		// Badger would panic on these, and a backup's checksum comes only at its end.
		if in.short || bytes.Compare(key, i.last) <= 0 || len(key) > 2*maxKeyBytes || len(value) >= valueThreshold {
			return ErrBadExport
		}
		if i.last = append(i.last[:0], key...); bytes.Equal(key, format) {
			at = position // Every journal has this row, so it can carry the position.
		}
		badger.KVToBuffer(&pb.KV{Key: key, Value: value, Version: at}, rows)
	}
	return i.tables.Write(rows)
}

func appendField(piece, field []byte) []byte {
	return append(binary.AppendUvarint(piece, uint64(len(field))), field...)
}

// fields reads a piece. Once it is short, what it returns means nothing.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) number() uint64 {
	value, n := binary.Uvarint(f.rest)
	if n <= 0 {
		f.short = true
		return 0
	}
	f.rest = f.rest[n:]
	return value
}

func (f *fields) bytes() (field []byte) {
	size := f.number()
	if size > uint64(len(f.rest)) {
		f.short = true
		return nil
	}
	field, f.rest = f.rest[:size:size], f.rest[size:]
	return field
}
