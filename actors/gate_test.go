package actors

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAtTenTimesItsCapacityAGateRefusesAtOnceAndKeepsWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const service, patience, offered = 40 * time.Millisecond, 2 * time.Second, 20_000
		var (
			g                     = gate{capacity: 4}
			callers               sync.WaitGroup
			served, late, refused atomic.Int64
		)
		for n := range offered {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				began := time.Now()
				if g.enter(ctx, 1) == nil {
					served.Add(1)
					time.Sleep(service)
					g.leave(1)
				} else if n > offered/4 { // By then it has learnt.
					if refused.Add(1); time.Since(began) > 0 {
						late.Add(1)
					}
				}
			})
			time.Sleep(service / 40)
		}
		if callers.Wait(); served.Load() < offered/10 || refused.Load() == 0 || late.Load() > 0 {
			t.Errorf("%d served, %d refused, %d of them after a wait", served.Load(), refused.Load(), late.Load())
		}
	})
}

func TestAQueueThatHasOverflowedStaysShortUntilItIsCalm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gate{capacity: 1}
		burst := func(callers int) int64 {
			var (
				all      sync.WaitGroup
				admitted atomic.Int64
			)
			g.tryEnter(1)
			for range callers {
				all.Go(func() {
					if g.enter(t.Context(), 1) == nil {
						admitted.Add(1)
						g.leave(1)
					}
				})
			}
			synctest.Wait()
			g.leave(1)
			all.Wait()
			return admitted.Load()
		}
		first, second := burst(maxWaiters+1), burst(maxWaiters)
		time.Sleep(2 * calm)
		if third := burst(maxWaiters); first != maxWaiters || second != crowdedWaiters || third != maxWaiters {
			t.Errorf("bursts had %d, %d and %d admitted", first, second, third)
		}
	})
}
