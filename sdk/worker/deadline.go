package worker

import (
	"context"
	"sync"
	"time"
)

// callContext ends at a request's deadline, or when it is cancelled. Most
// handlers never wait on theirs, so it sets a timer only once one does.
type callContext struct {
	deadline time.Time

	mu        sync.Mutex
	cancelled bool
	timed     context.Context
	stop      context.CancelFunc
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *callContext) Done() <-chan struct{}       { return c.start().Done() }

// Value lets the context package find the context underneath, and hang others from it with no goroutine.
func (c *callContext) Value(key any) any { return c.start().Value(key) }

func (c *callContext) Err() error {
	c.mu.Lock()
	live := c.timed == nil && !c.cancelled && time.Until(c.deadline) > 0
	c.mu.Unlock()
	if live {
		return nil
	}
	return c.start().Err()
}

func (c *callContext) start() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timed == nil {
		if c.timed, c.stop = context.WithDeadline(context.Background(), c.deadline); c.cancelled {
			c.stop()
		}
	}
	return c.timed
}

func (c *callContext) cancel() {
	c.mu.Lock()
	c.cancelled = true
	stop := c.stop
	c.mu.Unlock()
	if stop != nil {
		stop()
	}
}
