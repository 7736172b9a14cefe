package persistence

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const table Table = "t"

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	j, err := Open(dir, slog.New(slog.NewTextHandler(t.Output(), nil)), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	return j
}

func commit(t *testing.T, j *Journal, build func(*Commit)) Sequence {
	t.Helper()
	var c Commit
	build(&c)
	first, err := j.Commit(&c)
	if err != nil {
		t.Fatal(err)
	}
	return first
}

func row(t *testing.T, j *Journal, key string) Row {
	t.Helper()
	row, err := j.Get(System, table, key)
	if err != nil {
		t.Fatal(err)
	}
	return row
}

func TestExpectationsSeeEarlierCommitsOfTheirGroupAndSpareTheirNeighbours(t *testing.T) {
	db, logs, err := openBadger(t.TempDir(), true, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var before, revoke, after, neighbour Commit
	for _, effect := range []*Commit{&before, &after} {
		effect.Expect(table, "fence", 0)
		effect.Append(table, "effect", nil)
	}
	revoke.Replace(table, "fence", nil)
	neighbour.Put(table, "other", nil)
	group := []*request{{commit: &before}, {commit: &revoke}, {commit: &after}, {commit: &neighbour}}
	w := &writer{db: db, logs: logs, known: map[string]*knownRow{}}
	if err := w.write(group, time.Now()); err != nil {
		t.Fatal(err)
	}
	for i, r := range group {
		if errors.Is(r.err, ErrConflict) != (r.commit == &after) {
			t.Errorf("commit %d: %v", i, r.err)
		}
	}
}

func TestSequencesRiseAcrossARestartWhateverTheClockSays(t *testing.T) {
	dir := t.TempDir()
	open(t, dir).Close()
	db, logs, err := openBadger(dir, true, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	var early Commit
	early.Append(table, "log", nil)
	future := &request{commit: &early}
	w := &writer{db: db, logs: logs, last: Sequence(db.MaxVersion()), known: map[string]*knownRow{}}
	if err := errors.Join(w.write([]*request{future}, time.Now().Add(time.Hour)), db.Close()); err != nil {
		t.Fatal(err)
	}
	if next := commit(t, open(t, dir), func(c *Commit) { c.Append(table, "log", nil) }); next <= future.first {
		t.Errorf("%d came after %d", next, future.first)
	}
}

func TestOpenRefusesWhatItWouldMisread(t *testing.T) {
	dir := t.TempDir()
	refusal := func() string {
		_, err := Open(dir, slog.New(slog.DiscardHandler), nil)
		return fmt.Sprint(err)
	}
	j := open(t, dir)
	if got := refusal(); !strings.Contains(got, "in use by another hostd") {
		t.Errorf("a second open: %s", got)
	}
	commit(t, j, func(c *Commit) { c.Put(metaTable, formatKey, Encode(FormatVersion+1)) })
	j.Close()
	if got := refusal(); !strings.Contains(got, fmt.Sprint("format version ", FormatVersion+1)) {
		t.Errorf("a newer format: %s", got)
	}
}

func TestOpenSurvivesTheEmptyLogsThatAKillLeaves(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	commit(t, j, func(c *Commit) { c.Put(table, "kept", nil) })
	j.Close()
	for _, name := range []string{"00007.mem", "000007.vlog"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if !row(t, open(t, dir), "kept").Exists() {
		t.Error("the row is gone")
	}
}

func TestEachNewLogIsNoticedBeforeItsFirstCommitReturns(t *testing.T) {
	dir := t.TempDir()
	db, logs, err := openBadger(dir, true, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	w, first := &writer{db: db, logs: logs, known: map[string]*knownRow{}}, logs.number
	var c Commit
	c.Append(table, "log", make([]byte, maxValueBytes))
	for range memtableBytes/maxValueBytes + 2 {
		if err := w.write([]*request{{commit: &c}}, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	if logs.number != first+1 {
		t.Errorf("watching log %d after filling log %d", logs.number, first)
	}
}
