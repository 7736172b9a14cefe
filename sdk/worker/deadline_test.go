package worker

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestACallsContextEndsWhetherOrNotItWasWaitedOn(t *testing.T) {
	for _, waitedOn := range []bool{false, true} {
		ctx := &callContext{deadline: time.Now().Add(time.Hour)}
		if waitedOn {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			defer func() { <-child.Done() }()
		}
		before := ctx.Err()
		if ctx.cancel(); before != nil || !errors.Is(ctx.Err(), context.Canceled) {
			t.Errorf("before the cancel %v, and after it %v", before, ctx.Err())
		}
		<-ctx.Done()
	}
	late := &callContext{deadline: time.Now()}
	if !errors.Is(late.Err(), context.DeadlineExceeded) {
		t.Errorf("past the deadline: %v", late.Err())
	}
	<-late.Done()
}
