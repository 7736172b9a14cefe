package actors

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/fault"
)

const (
	// maxWaiters bounds the queue in front of one mailbox or one share of a lane.
	maxWaiters = 1024
	// minWaiters is the shortest that a gate which is overloaded makes that queue.
	minWaiters = 32
	// maxWait bounds a wait whose context would allow a longer one.
	maxWait = 10 * time.Second
)

// errFull is turned into a [fault.Overloaded] that says what was full.
var errFull = errors.New("full")

func overloaded(format string, args ...any) error {
	err := fault.Overloaded.New(format, args...)
	err.RetryAfter = time.Second
	return err
}

// gate is a weighted semaphore whose queue is fair and bounded. Mailboxes and
// lanes are both made of gates.
//
// A waiter that runs out of time shows that the queue is too long to get through.
// Until the load has passed, the gate then queues only half as many as it served
// during that wait, so the rest are refused at once and the admitted are in time.
type gate struct {
	mu       sync.Mutex
	capacity int
	used     int
	waiters  list.List // of *waiter
	// served counts the waiters that got in, and shortened is the bound under overload, or 0.
	served, shortened int
}

type waiter struct {
	weight   int
	admitted chan struct{}
}

func (g *gate) tryEnter(weight int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiters.Len() > 0 || g.used+weight > g.capacity {
		return false
	}
	g.used += weight
	return true
}

// enter returns errFull if the queue is full or the wait reaches its deadline,
// and the context's error if the caller goes away.
func (g *gate) enter(ctx context.Context, weight int) error {
	if g.tryEnter(weight) {
		return nil
	}
	return g.await(ctx, weight, maxWait)
}

// await is enter for a caller who has found no room, and will wait for so long at most.
func (g *gate) await(ctx context.Context, weight int, longest time.Duration) error {
	g.mu.Lock()
	if g.waiters.Len() >= cmp.Or(g.shortened, maxWaiters) {
		g.mu.Unlock()
		return errFull
	}
	w := &waiter{weight: weight, admitted: make(chan struct{})}
	place, served := g.waiters.PushBack(w), g.served
	g.admit()
	g.mu.Unlock()

	patience := time.NewTimer(longest)
	defer patience.Stop()
	select {
	case <-w.admitted:
		return nil
	case <-patience.C:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-w.admitted:
		return nil
	default:
	}
	g.waiters.Remove(place)
	g.admit()
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	g.shortened = min(max((g.served-served)/2, minWaiters), maxWaiters)
	return errFull
}

func (g *gate) leave(weight int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.used -= weight
	if g.admit(); g.used <= g.capacity/2 && g.waiters.Len() == 0 {
		g.shortened = 0
	}
}

func (g *gate) admit() {
	for front := g.waiters.Front(); front != nil; front = g.waiters.Front() {
		w := front.Value.(*waiter)
		if g.used+w.weight > g.capacity {
			return
		}
		g.used += w.weight
		g.served++
		g.waiters.Remove(front)
		close(w.admitted)
	}
}
