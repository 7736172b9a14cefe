package persistence

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// store is one open Badger database. One writer at a time changes it: a
// [Journal], or the [Copy] that follows another node's.
type store struct {
	db       *badger.DB
	logs     *logWatch
	builders builders
	views    views
	space    space

	marker      *marker
	stopMarking func()

	// freed is the weight of what sweeps have removed and Badger still holds, and
	// written that of the new work since reclaimed.
	freed, written atomic.Int64
	reclaiming     sync.Mutex
	reclaimed      time.Time
}

func openStore(dir string, synced bool, log *slog.Logger) (*store, error) {
	marker, err := prepare(dir, log)
	if err != nil {
		return nil, err
	}
	db, logs, err := openBadger(dir, synced, log)
	if err != nil {
		return nil, err
	}
	s := &store{db: db, logs: logs, builders: findBuilders(db), marker: marker, space: space{dir: dir, log: log}, reclaimed: time.Now(), views: views{readers: map[Sequence]int{}}}
	s.show(Sequence(db.MaxVersion()))
	every := markCopyEvery
	if synced {
		every = markJournalEvery
	}
	s.stopMarking = marker.keep(every, s.views.latest)
	return s, nil
}

// show lets new readers see everything up to last.
func (s *store) show(last Sequence) { s.discard(s.views.advance(last)) }

// discard lets compactions drop what no reader at or after oldest can see. The marked
// transaction stays, even if it only deletes, since the next start looks for it.
func (s *store) discard(oldest Sequence) {
	beforeMark := max(s.marker.kept.Load(), 1) - 1
	s.db.SetDiscardTs(min(uint64(oldest), beforeMark))
}

func (s *store) close() error {
	s.views.shut()
	s.reclaiming.Lock() // Badger cannot close under a merge.
	defer s.reclaiming.Unlock()
	if s.db.IsClosed() {
		return nil
	}
	s.stopMarking()
	s.logs.close()
	if err := s.db.Close(); err != nil {
		return err
	}
	s.marker.finish(s.views.latest())
	return nil
}
