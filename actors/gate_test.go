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
		if callers.Wait(); served.Load() < offered/10 || refused.Load() == 0 || late.Load() > 0 || g.shortened != 0 {
			t.Errorf("%d served, %d refused, %d of them after a wait; the queue stays at %d", served.Load(), refused.Load(), late.Load(), g.shortened)
		}
	})
}
