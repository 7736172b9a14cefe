package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
)

// keptShares is how many shares a lane remembers while nobody uses them, so that a lone caller need not make its own anew.
const keptShares = 64

// Lane bounds how much of one sort of work runs at once, across all actors.
type Lane struct {
	name string
	all  gate

	mu     sync.Mutex
	shares map[Share]*shareGate

	inUse             prometheus.Gauge
	rejected, dropped prometheus.Counter
}

// Share limits one owner to a part of a lane, so that it cannot starve the
// rest. The owner is a workspace, a name, or a name within a workspace.
type Share struct {
	Workspace uuid.UUID
	Name      string
	// Class tells apart the shares of one owner.
	Class string
	Limit int
}

type shareGate struct {
	gate
	share Share
	users int // holders and waiters, guarded by the lane's mutex
}

// NewLane returns a lane of capacity permits, reported in the metrics under name.
func (s *System) NewLane(name string, capacity int) *Lane {
	s.metrics.laneCapacity.WithLabelValues(name).Set(float64(capacity))
	return &Lane{
		name:     name,
		all:      gate{capacity: capacity},
		shares:   map[Share]*shareGate{},
		inUse:    s.metrics.laneInUse.WithLabelValues(name),
		rejected: s.metrics.laneRejected.WithLabelValues(name),
		dropped:  s.metrics.laneDropped.WithLabelValues(name),
	}
}

// Most returns the share of an owner that may use three quarters of the lane.
func (l *Lane) Most(workspace uuid.UUID, name string) Share {
	return Share{Workspace: workspace, Name: name, Limit: max(1, l.all.capacity*3/4)}
}

// Permit is a place in a lane.
type Permit struct {
	lane   *Lane
	shares []*shareGate
}

// Acquire waits, in a bounded queue, for room in each share and then in the
// lane. It returns [fault.Overloaded] if the queue is full, if ctx's deadline
// comes first, or after ten seconds. All callers of a lane must list their
// shares in the same order, narrowest first.
func (l *Lane) Acquire(ctx context.Context, shares ...Share) (Permit, error) {
	return l.AcquireWithin(ctx, maxWait, shares...)
}

// AcquireWithin is [Lane.Acquire] with a shorter limit on the wait.
func (l *Lane) AcquireWithin(ctx context.Context, patience time.Duration, shares ...Share) (Permit, error) {
	var began time.Time
	permit, err := l.enter(shares, func(g *gate) error {
		if g.tryEnter(1) {
			return nil
		}
		if began.IsZero() {
			began = time.Now()
		}
		return g.await(ctx, 1, min(patience, maxWait)-time.Since(began))
	})
	if errors.Is(err, errFull) {
		l.rejected.Inc()
		return permit, overloaded("the %s lane is full; try again shortly", l.name)
	}
	return permit, err
}

func passAtOnce(g *gate) error {
	if !g.tryEnter(1) {
		return errFull
	}
	return nil
}

// Try takes a permit for best-effort work if one is free now, and otherwise
// counts the work as dropped.
func (l *Lane) Try(shares ...Share) (Permit, bool) {
	permit, err := l.enter(shares, passAtOnce)
	if err != nil {
		l.dropped.Inc()
	}
	return permit, err == nil
}

// Drain waits, within ctx, until the work that holds or awaits a permit has finished.
func (l *Lane) Drain(ctx context.Context) error {
	for l.all.enter(ctx, l.all.capacity) != nil {
		if ctx.Err() != nil {
			l.all.mu.Lock()
			defer l.all.mu.Unlock()
			return fmt.Errorf("%d unfinished in the %s lane", l.all.used, l.name)
		}
	}
	l.all.leave(l.all.capacity)
	return nil
}

// Release gives the permit back. Call it once.
func (p Permit) Release() {
	p.lane.inUse.Dec()
	p.lane.all.leave(1)
	p.lane.leave(p.shares, len(p.shares))
}

func (l *Lane) enter(shares []Share, pass func(*gate) error) (Permit, error) {
	gates := make([]*shareGate, len(shares))
	l.mu.Lock()
	for i, share := range shares {
		if gates[i] = l.shares[share]; gates[i] == nil {
			gates[i] = &shareGate{gate: gate{capacity: share.Limit}, share: share}
			l.shares[share] = gates[i]
		}
		gates[i].users++
	}
	l.mu.Unlock()

	for entered, g := range gates {
		if err := pass(&g.gate); err != nil {
			l.leave(gates, entered)
			return Permit{}, err
		}
	}
	if err := pass(&l.all); err != nil {
		l.leave(gates, len(gates))
		return Permit{}, err
	}
	l.inUse.Inc()
	return Permit{lane: l, shares: gates}, nil
}

// leave gives up the first entered of gates, and forgets those nobody uses if there are many.
func (l *Lane) leave(gates []*shareGate, entered int) {
	for _, g := range gates[:entered] {
		g.leave(1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range gates {
		if g.users--; g.users == 0 && len(l.shares) > keptShares {
			delete(l.shares, g.share)
		}
	}
}
