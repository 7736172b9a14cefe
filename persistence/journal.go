package persistence

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hostd/hostd/internal/fault"
)

var errClosed = fault.ShuttingDown.New("hostd is shutting down")

// Journal is the way in to a store. It is safe for concurrent use.
type Journal struct {
	*store
	// term is nil unless the journal is one shard's, in a cluster.
	term  *term
	tails tails

	mu      sync.Mutex
	waiting []*request
	refusal error // why no more commits are taken

	wake    chan struct{}
	stopped chan struct{}
	broken  chan error

	commitSeconds, groupSize prometheus.Histogram
}

// request is a commit on its way through the writer.
type request struct {
	commit *Commit
	// chore, if set, takes the place of the commit.
	chore func(*writer) error
	cost  cost
	first Sequence
	err   error
	done  chan struct{}
}

// Open opens the journal in dir, and creates it if dir is empty or absent.
func Open(dir string, log *slog.Logger, metrics prometheus.Registerer) (*Journal, error) {
	s, err := openStore(dir, true, log)
	if err != nil {
		return nil, err
	}
	j := start(s, nil, metrics)
	if err := j.checkFormat(); err != nil {
		return nil, errors.Join(fmt.Errorf("open journal in %s: %w", dir, err), j.Close())
	}
	return j, nil
}

func start(s *store, t *term, metrics prometheus.Registerer) *Journal {
	j := &Journal{
		store:   s,
		term:    t,
		tails:   tails{logs: map[string]*tail{}},
		wake:    make(chan struct{}, 1),
		stopped: make(chan struct{}),
		broken:  make(chan error, 1),
		commitSeconds: promauto.With(metrics).NewHistogram(prometheus.HistogramOpts{
			Name:    "hostd_journal_commit_seconds",
			Help:    "Time to write and sync one group of commits.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
		}),
		groupSize: promauto.With(metrics).NewHistogram(prometheus.HistogramOpts{
			Name:    "hostd_journal_group_size",
			Help:    "Commits that shared one sync.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		}),
	}
	go j.run(&writer{db: s.db, logs: s.logs, term: t, tails: &j.tails, last: s.views.latest(), known: map[string]*knownRow{}})
	return j
}

// Commit applies c and returns, once it is on disk, the sequence of its first
// append. It takes no context, because a caller that gave up could not tell
// whether the commit happened.
//
// A failed expectation is a [*ConflictError], a commit too big for one
// transaction is [fault.TooLarge], and one that the disk has no room for is
// [fault.DiskFull]; in these cases nothing was written.
func (j *Journal) Commit(c *Commit) (Sequence, error) {
	if j.term != nil {
		return j.term.commit(j, c)
	}
	return j.commit(c)
}

func (j *Journal) commit(c *Commit) (Sequence, error) {
	r := &request{commit: c, done: make(chan struct{})}
	var err error
	if r.cost, err = measure(c); err != nil {
		return 0, err
	}
	if !c.Essential {
		j.written.Add(int64(r.cost.bytes))
	}
	return j.submit(r)
}

// between runs a chore on the writer, between two groups. Its error breaks the journal.
func (j *Journal) between(chore func(*writer) error) error {
	_, err := j.submit(&request{chore: chore, done: make(chan struct{})})
	return err
}

func (j *Journal) submit(r *request) (_ Sequence, err error) {
	j.mu.Lock()
	if err = j.refusal; err == nil {
		j.waiting = append(j.waiting, r)
	}
	j.mu.Unlock()
	if err != nil {
		return 0, err
	}
	j.rouse()
	<-r.done
	return r.first, r.err
}

// Broken yields the cause if a write or sync fails. What reached the disk is
// then unknown, so the journal takes no more commits and must be opened again.
func (j *Journal) Broken() <-chan error { return j.broken }

// Close finishes the commits that are waiting. It closes the store too, unless that is a [Copy].
func (j *Journal) Close() error {
	j.refuse(errClosed)
	j.rouse()
	<-j.stopped
	if j.term != nil {
		j.term.end()
		return nil
	}
	return j.close()
}

func (j *Journal) rouse() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *Journal) refuse(reason error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.refusal == nil {
		j.refusal = reason
	}
}

// run is the only writer.
func (j *Journal) run(w *writer) {
	defer close(j.stopped)
	var failure error
	for range j.wake {
		runtime.Gosched() // Those who are ready to run may be about to commit, and then share this sync.
		j.mu.Lock()
		waiting, last := j.waiting, j.refusal != nil
		j.waiting = nil
		j.mu.Unlock()

		for len(waiting) > 0 {
			group := waiting[:fitting(waiting)]
			if i := slices.IndexFunc(group, func(r *request) bool { return r.chore != nil }); i >= 0 {
				group = group[:max(i, 1)]
			}
			waiting = waiting[len(group):]
			if failure == nil {
				failure = j.write(w, group)
			}
			for _, r := range group {
				if failure != nil {
					r.err = failure
				}
				close(r.done)
			}
		}
		if last {
			return
		}
	}
}

func (j *Journal) write(w *writer, group []*request) error {
	if chore := group[0].chore; chore != nil {
		j.discard(j.views.oldest())
		return j.fail(chore(w))
	}
	j.space.admit(group)
	start := time.Now()
	if err := w.write(group, start); err != nil {
		return j.fail(err)
	}
	j.tails.add(w.appended)
	if j.show(w.last); w.dirty && j.term != nil {
		j.term.copy.advance(w.entry)
	}
	j.builders.wrote(len(w.arena))
	j.commitSeconds.Observe(time.Since(start).Seconds())
	j.groupSize.Observe(float64(len(group)))
	return nil
}

// fail breaks the journal if err is not nil, and returns what its users are told.
func (j *Journal) fail(err error) error {
	if err == nil {
		return nil
	}
	j.broken <- err
	failure := fault.StorageDown.New("the journal cannot be written; see hostd's log")
	if j.term != nil {
		failure = errUnconfirmed
	}
	j.refuse(failure)
	return failure
}
