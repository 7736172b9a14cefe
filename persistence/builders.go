package persistence

import (
	"reflect"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/ristretto/v2/z"
)

const (
	// pooledBuilders is how many buffers Badger's pool holds.
	pooledBuilders = 8
	// thinEvery is the bytes written between two looks at it: several for each memtable.
	thinEvery = memtableBytes / 16
)

// builders keeps Badger to one spare buffer for building tables.
//
// Badger takes those buffers from a pool in turn, and none ever shrinks. Each so
// comes to flush a memtable, at about four times its size, and steady writing would
// hold up to a gigabyte. Badger has no option for the pool, and does not export it.
type builders struct {
	pool    *z.AllocatorPool // nil with a Badger that has none
	written int
}

func findBuilders(db *badger.DB) (b builders) {
	if field := reflect.ValueOf(db).Elem().FieldByName("allocPool"); field.IsValid() && field.Type() == reflect.TypeOf(b.pool) {
		b.pool = (*z.AllocatorPool)(field.UnsafePointer())
	}
	return b
}

// wrote counts a transaction, and now and then drops every spare buffer but the
// largest. Badger drops that one itself once writing has slowed.
func (b *builders) wrote(size int) {
	if b.written += size; b.written < thinEvery || b.pool == nil {
		return
	}
	b.written = 0
	// An empty pool gives out new buffers, which are tiny.
	largest := b.pool.Get(0, "")
	for range pooledBuilders - 1 {
		other := b.pool.Get(0, "")
		if other.Allocated() > largest.Allocated() {
			largest, other = other, largest
		}
		other.Release()
	}
	b.pool.Return(largest)
}
