package actors

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/hostd/hostd/internal/fault"
	"github.com/hostd/hostd/persistence"
)

type probe struct {
	self  *Self
	count int
	busy  bool
}

type fixture struct {
	*Kind[string, *probe]
	t      *testing.T
	system *System
	starts atomic.Int32
	// refusal, if set, fails each start.
	refusal error
}

// bubble runs a test with a fake clock and one kind of actor.
func bubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, system: NewSystem(nil, slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
		f.Kind = NewKind(f.system, Spec[string, *probe]{
			Name: "probe",
			Start: func(_ context.Context, self *Self, _ string) (*probe, error) {
				f.starts.Add(1)
				return &probe{self: self}, f.refusal
			},
			Busy: func(p *probe) bool { return p.busy },
		})
		test(t, f)
		if err := f.system.Close(t.Context()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Minute) // for the timers of restarts
	})
}

func (f *fixture) increment(ctx context.Context) (int, error) {
	return Query(ctx, f.Kind, "a", func(p *probe) (int, error) {
		p.count++
		return p.count, nil
	})
}

// hold keeps ordinary messages waiting until the returned function is called.
func (f *fixture) hold() (release func()) {
	released := make(chan struct{})
	f.Tell("a", func(p *probe) {
		Hold(p.self, func(context.Context) (int, error) { <-released; return 0, nil }, func(int, error) {})
	})
	synctest.Wait()
	return func() { close(released) }
}

func TestMessagesRunOneAtATime(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		var group sync.WaitGroup
		for range 500 {
			group.Go(func() {
				if _, err := f.increment(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if got, _ := f.increment(t.Context()); got != 501 || f.starts.Load() != 1 {
			t.Errorf("count %d after %d starts", got, f.starts.Load())
		}
	})
}

func TestAFullMailboxMakesSendersWaitThenRefusesButTakesControlMessages(t *testing.T) {
	for name, c := range map[string]struct{ weight, fit int }{"by count": {0, 1024}, "by bytes": {4 << 20, 4}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				release := f.hold()
				var group sync.WaitGroup
				for range c.fit {
					group.Go(func() { _, _ = f.increment(Weighing(t.Context(), c.weight)) })
				}
				synctest.Wait()
				if got := testutil.ToFloat64(f.metrics.depth); got != float64(c.fit) {
					t.Errorf("depth %v", got)
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if _, err := f.increment(ctx); !errors.Is(err, fault.Overloaded) || testutil.ToFloat64(f.metrics.rejected) != 1 {
					t.Errorf("one too many: %v", err)
				}
				f.Tell("a", func(p *probe) { p.count += 1_000_000 })
				group.Go(func() { _, _ = f.increment(t.Context()) })
				synctest.Wait()
				release()
				group.Wait()
				if got, _ := f.increment(t.Context()); got != 1_000_000+c.fit+2 {
					t.Errorf("count %d", got)
				}
			})
		})
	}
}

func TestARequestWhoseCallerHasGoneIsNotHandled(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		release := f.hold()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := f.increment(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		release()
		if got, _ := f.increment(t.Context()); got != 1 {
			t.Errorf("count %d", got)
		}
	})
}

func TestAPanicFailsPendingAskersAtOnceAndDropsOldCompletions(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		pending, start := make(chan error), time.Now()
		var old *Self
		go func() {
			_, err := Ask(t.Context(), f.Kind, "a", func(p *probe, _ *Reply[int]) { old = p.self })
			pending <- err
		}()
		synctest.Wait()
		f.Tell("a", func(*probe) { panic("boom") })
		if err := <-pending; !errors.Is(err, fault.Restarting) || time.Since(start) != 0 {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		old.Post(func() { t.Error("a completion reached the next incarnation") })
		if got, err := f.increment(t.Context()); got != 1 || err != nil || f.starts.Load() != 2 {
			t.Errorf("after the restart: %d, %v, %d starts", got, err, f.starts.Load())
		}
	})
}

func TestRestartsBackOffUpToACapAndNeverGiveUp(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		for failures := 1; failures <= 15; failures++ {
			f.Tell("a", func(p *probe) {
				Go(p.self, func(context.Context) (int, error) { panic("boom") }, func(int, error) {})
			})
			synctest.Wait()
			start := time.Now()
			if _, err := f.increment(t.Context()); err != nil || time.Since(start) != restartBackoff.Delay(failures) {
				t.Fatalf("failure %d: %v after %s", failures, err, time.Since(start))
			}
		}
		if restartBackoff.Delay(2) != 20*time.Millisecond || restartBackoff.Delay(1000) != restartBackoff.Max {
			t.Error("the backoff does not double up to its cap")
		}
	})
}

func TestAnActorThatCannotStartGivesItsErrorAndDoesNotLinger(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.refusal = fault.NotFound.New("no such thing")
		if _, err := f.increment(t.Context()); !errors.Is(err, fault.NotFound) {
			t.Errorf("got %v", err)
		}
		if time.Sleep(time.Second); f.Running("a") {
			t.Error("it is still being restarted")
		}
	})
}

func TestAnIdleActorStopsUnlessBusyAndComesBack(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.Tell("a", func(p *probe) { p.busy = true })
		if time.Sleep(time.Hour); !f.Running("a") {
			t.Fatal("a busy actor was stopped")
		}
		f.Tell("a", func(p *probe) { p.busy = false })
		if time.Sleep(2*time.Minute + time.Second); f.Running("a") || testutil.ToFloat64(f.metrics.actors) != 0 {
			t.Fatal("an idle actor stayed")
		}
		if _, err := f.increment(t.Context()); err != nil || f.starts.Load() != 2 {
			t.Errorf("%v after %d starts", err, f.starts.Load())
		}
	})
}

func TestOneOwnerCannotTakeAWholeLane(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		lane, greedy := f.system.NewLane("test", 4), uuid.New()
		var held []Permit
		for {
			permit, err := lane.Acquire(t.Context(), lane.Most(greedy, ""))
			if errors.Is(err, fault.Overloaded) {
				break
			}
			held = append(held, permit)
		}
		other, ok := lane.Try(lane.Most(uuid.New(), ""))
		if len(held) != 3 || !ok {
			t.Fatalf("one owner took %d of 4; another got in: %v", len(held), ok)
		}
		if _, ok := lane.Try(); ok || testutil.ToFloat64(lane.dropped) != 1 || testutil.ToFloat64(lane.rejected) != 1 {
			t.Error("a full lane did not drop and count")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := lane.Drain(ctx); err == nil || err.Error() != "4 unfinished in the test lane" {
			t.Errorf("drain: %v", err)
		}
		for _, permit := range append(held, other) {
			time.AfterFunc(time.Minute, permit.Release)
		}
		err := lane.Drain(t.Context())
		for range 2 * keptShares {
			permit, _ := lane.Try(lane.Most(uuid.New(), ""))
			permit.Release()
		}
		if err != nil || len(lane.shares) > keptShares {
			t.Errorf("drain: %v, with %d shares remembered", err, len(lane.shares))
		}
	})
}

func TestALanesQueueIsBounded(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		lane := f.system.NewLane("test", 1)
		first, _ := lane.Try()
		var served atomic.Int32
		for range maxWaiters {
			go func() {
				if permit, err := lane.Acquire(t.Context()); err == nil {
					served.Add(1)
					permit.Release()
				}
			}()
		}
		synctest.Wait()
		start := time.Now()
		if _, err := lane.Acquire(t.Context()); !errors.Is(err, fault.Overloaded) || time.Since(start) != 0 {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		first.Release()
		if synctest.Wait(); served.Load() != maxWaiters {
			t.Errorf("%d were served", served.Load())
		}
	})
}

type total struct {
	Sum    int
	stream *Stream[int]
}

func (s *total) Apply(n int)          { s.Sum += n }
func (s *total) Stream() *Stream[int] { return s.stream }

func TestAJournaledActorAnswersOnlyFromDiskAndRecovers(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	journal, err := persistence.Open(t.TempDir(), log, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	system := NewSystem(journal, log, prometheus.NewRegistry())
	defer system.Close(t.Context())
	kind := NewKind(system, Spec[string, *total]{Name: "total", Start: func(_ context.Context, self *Self, key string) (s *total, err error) {
		s = new(total)
		s.stream, err = Recover(self, persistence.System, key, s)
		return s, err
	}})
	add := func(n int, expectations ...persistence.Expectation) (int, error) {
		return Execute(t.Context(), kind, "a", func(*total, time.Time) (Change[int], error) {
			return Change[int]{Events: []int{n}, Rows: persistence.Commit{Expectations: expectations}}, nil
		}, func(s *total) int { return s.Sum })
	}
	const events = 2*snapshotEvery + 5
	for range events {
		if _, err := add(1); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := add(1000, persistence.Expectation{Table: "t", Version: 1}); !errors.Is(err, persistence.ErrConflict) {
		t.Errorf("a commit that cannot hold: %v", err)
	}

	// A predecessor's last commit lands late.
	var late persistence.Commit
	late.Record("a", events, persistence.Encode(10))
	if _, err := journal.Commit(&late); err != nil {
		t.Fatal(err)
	}
	if _, err := add(1000); !errors.Is(err, fault.Restarting) {
		t.Errorf("an actor that has missed an event: %v", err)
	}
	if got, err := add(0); got != events+10 || err != nil {
		t.Errorf("recovered %d, %v", got, err)
	}
}

func TestALargeStateIsNotStoredAgainAfterAFewSmallEvents(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	journal, err := persistence.Open(t.TempDir(), log, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	system := NewSystem(journal, log, prometheus.NewRegistry())
	defer system.Close(t.Context())
	kind := NewKind(system, Spec[string, *bulky]{Name: "bulky", Start: func(_ context.Context, self *Self, key string) (s *bulky, err error) {
		// Each event takes a byte, so the ballast is worth a little over two commits.
		s = &bulky{Ballast: make([]byte, 2*snapshotEvery*snapshotShare)}
		s.stream, err = Recover(self, persistence.System, key, s)
		return s, err
	}})
	var replayed []int
	for range 4 {
		_, err := Execute(t.Context(), kind, "a", func(*bulky, time.Time) (Change[int], error) {
			return Change[int]{Events: make([]int, snapshotEvery)}, nil
		}, func(*bulky) bool { return true })
		events := 0
		if err := errors.Join(err, journal.Read(persistence.System, func(r *persistence.Reader) error {
			persistence.Replay(r, "a", new(bulky), func(int) { events++ })
			return nil
		})); err != nil {
			t.Fatal(err)
		}
		replayed = append(replayed, events/snapshotEvery)
	}
	if !slices.Equal(replayed, []int{1, 2, 3, 1}) {
		t.Errorf("a recovery replays %v commits", replayed)
	}
}

type bulky struct {
	total
	Ballast []byte
}
