package persistence

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestALogReadsTheSameFromMemoryAsFromBadger(t *testing.T) {
	type entry struct {
		sequence Sequence
		key      string
		size     int
	}
	j := open(t, t.TempDir())
	read := func(r *Reader, prefix string, after Sequence) (found []entry, kept int) {
		for sequence, row := range r.Log(table, prefix, after) {
			if found = append(found, entry{sequence, row.Key, len(row.Value)}); row.Decoded == len(row.Value) {
				kept++
			}
		}
		return found, kept
	}
	var fromMemory, fromBadger int
	rapid.Check(t, func(rt *rapid.T) {
		base := commit(t, j, func(c *Commit) { c.Put(table, "start", nil) })
		logs, written := rapid.SampledFrom([]string{base.Key() + "a", base.Key() + "b"}), []Sequence{base}
		change := func() {
			prefix := logs.Draw(rt, "log")
			if rapid.IntRange(0, 4).Draw(rt, "deletes") == 0 {
				commit(t, j, func(c *Commit) { c.Delete(table, prefix+rapid.SampledFrom(written).Draw(rt, "row").Key()) })
				return
			}
			size := rapid.SampledFrom([]int{1, 2, 3, 4, 5, 6, 7, tailBytes / 3}).Draw(rt, "size")
			written = append(written, commit(t, j, func(c *Commit) {
				c.Reserve()
				c.FillDecoded(table, prefix, bytes.Repeat([]byte("x"), size), size)
			}))
		}
		for range 6 {
			change()
			_ = j.Read(System, func(r *Reader) error {
				change() // The reader must not see it.
				prefix, after := logs.Draw(rt, "log"), rapid.SampledFrom(written).Draw(rt, "after")
				got, kept := read(r, prefix, after)
				if want, _ := read(&Reader{txn: r.txn}, prefix, after); !slices.Equal(got, want) {
					rt.Fatalf("read %v, and Badger has %v", got, want)
				}
				fromMemory, fromBadger = fromMemory+kept, fromBadger+len(got)-kept
				return nil
			})
		}
	})
	if fromMemory == 0 || fromBadger == 0 || j.tails.bytes > tailBytes {
		t.Errorf("%d rows came from memory and %d from Badger, and %d bytes are kept", fromMemory, fromBadger, j.tails.bytes)
	}
}

func TestBusyRowsAreScannedAtTheirLatest(t *testing.T) {
	j := open(t, t.TempDir())
	for range 5 {
		commit(t, j, func(c *Commit) {
			for _, key := range []string{"b", "c", "c\x00", "cc", "d"} {
				c.Add(table, key, int64(len(key)))
			}
		})
	}
	commit(t, j, func(c *Commit) { c.Add(table, "cc", -10) })
	var counts []int64
	err := j.Read(System, func(r *Reader) error {
		commit(t, j, func(c *Commit) { c.Add(table, "c", 1) })
		for row := range r.ScanBusy(table, "c") {
			count, _ := row.Tally()
			counts = append(counts, count)
		}
		return nil
	})
	if err != nil || !slices.Equal(counts, []int64{5, 10}) {
		t.Errorf("counts %v, error %v", counts, err)
	}
}
