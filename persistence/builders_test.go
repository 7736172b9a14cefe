package persistence

import (
	"testing"

	"github.com/dgraph-io/ristretto/v2/z"
)

func TestWritingLeavesBadgerOneSpareBuffer(t *testing.T) {
	j := open(t, t.TempDir())
	pool := j.builders.pool
	if pool == nil {
		t.Fatal("this Badger keeps its table builders' buffers elsewhere")
	}
	for _, mib := range []int{1, 4, 2} {
		pool.Return(z.NewAllocator(mib<<20, ""))
	}
	for range thinEvery/maxValueBytes + 1 {
		commit(t, j, func(c *Commit) { c.Put(table, "large", make([]byte, maxValueBytes)) })
	}
	var kept []uint64
	for range pooledBuilders {
		buffer := pool.Get(0, "")
		if mib := buffer.Allocated() >> 20; mib > 0 {
			kept = append(kept, mib)
		}
		buffer.Release()
	}
	if len(kept) > 1 {
		t.Errorf("the pool kept buffers of %d MiB", kept)
	}
}
