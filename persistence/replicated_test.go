package persistence_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/hostd/hostd/internal/fault"
	"github.com/hostd/hostd/internal/natstest"
	"github.com/hostd/hostd/persistence"
	"github.com/hostd/hostd/persistence/natslog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shard is a log that no other test has, and ways to reach it.
type shard struct {
	*testing.T
	servers *natstest.Cluster
	store   *natslog.Store
	number  int
}

var charter = natslog.Charter{ID: uuid.New(), Format: persistence.FormatVersion, Shards: 20}

func connect(t *testing.T, addresses []string) *natslog.Store {
	store := must(natslog.Connect(t.Context(), natslog.Config{URL: natstest.URL("hostd", addresses...)}, slog.New(slog.DiscardHandler)))
	t.Cleanup(store.Close)
	must(store.Join(t.Context(), charter))
	return store
}

func (s shard) copyIn(dir string, store *natslog.Store) *persistence.Copy {
	c := must(persistence.OpenCopy(dir, store.Log(s.number), nil, slog.New(slog.NewTextHandler(s.Output(), nil))))
	s.Cleanup(func() { c.Close() })
	return c
}

func (s shard) newCopy() *persistence.Copy {
	return s.copyIn(filepath.Join(s.TempDir(), "copy"), s.store)
}

func (s shard) lead(c *persistence.Copy) *persistence.Journal {
	j := must(c.Lead(context.Background(), persistence.Shard{Holds: func(uuid.UUID) bool { return true }}, nil))
	s.Cleanup(func() { j.Close() })
	return j
}

func (s shard) expectSame(c, leader *persistence.Copy) {
	s.Helper()
	if check(s.T, c.CatchUp(s.Context())); !bytes.Equal(c.Rows(s.T), leader.Rows(s.T)) || c.Position() != leader.Position() {
		s.Errorf("a copy at %d differs from its leader at %d", c.Position(), leader.Position())
	}
}

func add(j *persistence.Journal, key string) error {
	var c persistence.Commit
	c.Add("t", key, 1)
	_, err := j.Commit(&c)
	return err
}

func count(j *persistence.Journal, key string) int64 {
	n, _ := must(j.Get(persistence.System, "t", key)).Tally()
	return n
}

func TestAReplicatedJournal(t *testing.T) {
	servers := must(natstest.Start(t.Context(), must(natstest.Program(".")), t.TempDir(), 3))
	t.Cleanup(servers.Close)
	store := connect(t, servers.Addresses)
	var numbers atomic.Int64
	run := func(name string, test func(shard)) {
		t.Run(name, func(t *testing.T) { test(shard{t, servers, store, int(numbers.Add(1))}) })
	}
	for name, test := range persistence.Conformance {
		run(name, func(s shard) {
			leader := s.newCopy()
			test(s.T, s.lead(leader))
			s.expectSame(s.newCopy(), leader)
		})
	}
	for _, test := range replicated {
		run(test.name, test.run)
	}
}

var replicated = [...]struct {
	name string
	run  func(shard)
}{
	{"FencesAnOwnerThatWasReplaced", fences},
	{"SettlesAnUnknownOutcomeFromTheLog", settles},
	{"RebuildsACopyFromASnapshotOnceTheLogIsTrimmed", rebuilds},
	{"TrustsNoCopyThatTheMachineStoppedUnder", distrusts},
	{"RebuildsACopyThatWasDamaged", repairs},
	{"StoresFilesOfAnySize", storesFiles},
}

func fences(s shard) {
	old := s.lead(s.newCopy())
	check(s.T, add(old, "n"))
	successor := s.lead(s.newCopy())
	if err := add(old, "n"); !errors.Is(err, fault.StorageDown) || !errors.Is(<-old.Broken(), persistence.ErrFenced) {
		s.Errorf("the old owner's commit: %v", err)
	}
	if count(old, "n") != 1 || count(successor, "n") != 1 {
		s.Errorf("the old owner counts %d, and the new %d", count(old, "n"), count(successor, "n"))
	}
}

func settles(s shard) {
	link := must(natstest.NewLink(s.servers.Addresses...))
	defer link.Close()
	leader, witness := s.copyIn(filepath.Join(s.TempDir(), "copy"), connect(s.T, link.Addresses)), s.newCopy()
	j, outcome := s.lead(leader), make(chan error)
	link.Deafen()
	go func() { outcome <- add(j, "n") }()
	for before := leader.Position(); witness.Position() <= before; {
		check(s.T, witness.CatchUp(s.Context()))
	}
	link.Drop()
	link.Heal()
	if check(s.T, errors.Join(<-outcome, add(j, "n"))); count(j, "n") != 2 {
		s.Errorf("two commits count %d", count(j, "n"))
	}
	s.expectSame(witness, leader)
}

func rebuilds(s shard) {
	leader, behind := s.newCopy(), s.newCopy()
	j := s.lead(leader)
	check(s.T, behind.CatchUp(s.Context()))
	for range 3 {
		check(s.T, errors.Join(add(j, "n"), leader.Snapshot(s.Context()), add(j, "n")))
	}
	if first, _, err := s.store.Log(s.number).Span(s.Context()); err != nil || first != 5 {
		s.Errorf("the log starts at %d, not after the last snapshot but one: %v", first, err)
	}
	for behind.Position() == 1 {
		check(s.T, behind.Follow(s.Context()))
	}
	s.expectSame(behind, leader)
	empty := s.newCopy()
	if s.expectSame(empty, leader); count(s.lead(empty), "n") != 6 {
		s.Error("the rebuilt copy has lost commits")
	}
}

func distrusts(s shard) {
	dir := filepath.Join(s.TempDir(), "copy")
	first := s.copyIn(dir, s.store)
	check(s.T, errors.Join(s.lead(first).Close(), first.Close()))
	second := s.copyIn(dir, s.store)
	kept := second.Position()
	check(s.T, errors.Join(second.Close(), os.WriteFile(filepath.Join(dir, "BOOT"), []byte("an earlier boot"), 0o600)))
	if after := s.copyIn(dir, s.store).Position(); kept != 1 || after != 0 {
		s.Errorf("a copy opened at %d after a close, and at %d after a power cut", kept, after)
	}
}

func repairs(s shard) {
	dir := filepath.Join(s.TempDir(), "copy")
	first := s.copyIn(dir, s.store)
	j := s.lead(first)
	check(s.T, errors.Join(add(j, "n"), j.Close(), first.Close(), os.Truncate(filepath.Join(dir, "000001.sst"), 100)))
	if n := count(s.lead(s.copyIn(dir, s.store)), "n"); n != 1 {
		s.Errorf("the copy counts %d", n)
	}
}

func storesFiles(s shard) {
	for name, size := range map[string]int{"empty": 0, "one part exactly": 8 << 20, "two parts": 8<<20 + 1} {
		content := make([]byte, size)
		rand.Read(content)
		name = "files/" + strings.ReplaceAll(name, " ", "-")
		check(s.T, s.store.Put(s.Context(), name, func(w io.Writer) error { _, err := w.Write(content); return err }))
		if got := must(io.ReadAll(s.store.Open(s.Context(), name))); !bytes.Equal(got, content) {
			s.Errorf("%s came back with %d bytes", name, len(got))
		}
		check(s.T, s.store.Remove(s.Context(), name))
		if _, err := io.ReadAll(s.store.Open(s.Context(), name)); !errors.Is(err, fs.ErrNotExist) {
			s.Errorf("%s after its removal: %v", name, err)
		}
	}
}
