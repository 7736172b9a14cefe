package persistence

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// image is the files of a small journal, as a kill would leave them.
type image map[string][]byte

func imageOf(dir string) image {
	files := image{}
	for _, entry := range must(os.ReadDir(dir)) {
		file := must(os.Open(filepath.Join(dir, entry.Name())))
		files[entry.Name()] = must(io.ReadAll(io.LimitReader(file, 4<<10))) // The rest of a log is zeros.
		file.Close()
	}
	return files
}

func (files image) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range files {
		put(t, dir, name, content)
	}
	return dir
}

func put(t *testing.T, dir, name string, content []byte) {
	path := filepath.Join(dir, name)
	_ = os.Remove(path) // Overwriting would wait for the disk.
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// openByHand opens a journal whose mark moves only when the test says so.
func openByHand(t *testing.T, dir string) *Journal {
	j := open(t, dir)
	j.stopMarking()
	j.stopMarking = func() {}
	return j
}

func putRow(t *testing.T, j *Journal, key string) Sequence {
	return commit(t, j, func(c *Commit) { c.Put(table, key, nil) })
}

func markAt(t *testing.T, k *marker, synced Sequence) {
	if err := k.follow(synced); err != nil {
		t.Fatal(err)
	}
}

func refusal(dir string) error {
	_, err := inspect(dir, slog.New(slog.DiscardHandler))
	return err
}

func TestAnyCutOrFlippedByteUpToTheMarkIsRefusedAndNoneAfterIt(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	putRow(t, j, "in a table")
	j.Close()
	j = openByHand(t, dir)
	markAt(t, j.marker, putRow(t, j, "marked"))
	const log, sst = "00001.mem", "000001.sst"
	marked := imageOf(dir)[log]
	putRow(t, j, "not marked")
	files := imageOf(dir)
	end := 0
	for marked[end] == files[log][end] {
		end++
	}
	files[log] = files[log][:end+100]

	dir = files.folder(t)
	for _, name := range []string{log, sst, "MANIFEST", markFile} {
		whole := files[name]
		for at := range whole {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1
			for how, content := range map[string][]byte{"cut": whole[:at], "flipped": flipped} {
				if name == log && how == "flipped" && at < 20 {
					continue // That header holds no data.
				}
				put(t, dir, name, content)
				err := refusal(dir)
				if err == nil && name == sst && how == "flipped" && row(t, open(t, imageOf(dir).folder(t)), "in a table").Exists() {
					continue // Some changes to a packed block unpack to the same.
				}
				if (err == nil) != (name == log && at >= end) {
					t.Errorf("%s, %s at %d of %d: %v", name, how, at, len(whole), err)
				}
			}
		}
		put(t, dir, name, whole)
	}
	put(t, dir, log, files[log][:end+10])
	if !row(t, open(t, dir), "marked").Exists() {
		t.Error("Badger replays less than was marked")
	}
}

func TestTheLossOfALogIsNotHiddenByItsSuccessor(t *testing.T) {
	dir := t.TempDir()
	j := openByHand(t, dir)
	putRow(t, j, "first")
	files := imageOf(dir)
	j.Close()
	j = openByHand(t, dir)
	last := putRow(t, j, "second")
	files["00002.mem"] = imageOf(dir)["00001.mem"]

	dir = files.folder(t)
	markAt(t, must(inspect(dir, slog.New(slog.DiscardHandler))), last)
	if err := errors.Join(refusal(dir), os.Remove(filepath.Join(dir, "00001.mem"))); err != nil {
		t.Fatal(err)
	}
	if err := refusal(dir); err == nil || !strings.Contains(err.Error(), "has lost commits") {
		t.Errorf("without the older log: %v", err)
	}
}

func TestAMarkedDeleteThatWasCompactedIsNoLoss(t *testing.T) {
	dir := t.TempDir()
	j := openByHand(t, dir)
	putRow(t, j, "gone")
	markAt(t, j.marker, commit(t, j, func(c *Commit) { c.Delete(table, "gone") }))
	putRow(t, j, "dropped")
	if err := j.between(func(*writer) error { return j.db.DropPrefix(storedKey(table, System, "dropped")) }); err != nil {
		t.Fatal(err)
	}
	if err := refusal(imageOf(dir).folder(t)); err != nil {
		t.Error(err)
	}

	j = openByHand(t, t.TempDir())
	if err := errors.Join(j.flush(), j.Close(), refusal(j.marker.dir)); err != nil {
		t.Errorf("after a flush: %v", err)
	}
}

func TestATableThatTheMarkDoesNotKnowIsCheckedByItsBlocks(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	commit(t, j, func(c *Commit) { c.Put(table, "a block of its own", make([]byte, 8<<10)) })
	j.Close()
	files := imageOf(dir)
	delete(files, markFile)
	if err := refusal(files.folder(t)); err != nil {
		t.Fatal(err)
	}
	files["000001.sst"][20] ^= 1
	if err := refusal(files.folder(t)); !errors.Is(err, errBadTable) {
		t.Errorf("with a damaged block: %v", err)
	}
}
