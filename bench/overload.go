package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	faults "github.com/hostd/hostd/internal/torture"
)

const (
	// An overload is measured once it has settled, in two halves whose memory is compared.
	peakTime, settleTime, halfTime = 5 * time.Second, 6 * time.Second, 5 * time.Second

	usefulShare  = 0.8
	memoryGrowth = 1.25
	quickAnswer  = time.Second
)

// A bottleneck is what limits the Creates of one overload.
type bottleneck struct {
	name  string
	fault string
	// press offers far more than the peak, until ctx ends.
	press func(ctx context.Context, p *pressure, peak float64) error
}

var bottlenecks = []bottleneck{{"a slow hook", "slow", tenTimesTheRate}, {"the processor", "", everyQueueFull}}

func overload(ctx context.Context, t trial) error {
	var errs []error
	for _, b := range bottlenecks {
		card := &scorecard{subject: "overload of " + b.name}
		err := t.withDaemon(ctx, func(daemon *faults.Daemon) error { return b.measure(ctx, daemon, card) })
		errs = append(append(errs, err), card.misses...)
	}
	return errors.Join(errs...)
}

// pressure sends Creates, and notes how they are answered.
type pressure struct {
	service
	sent, created atomic.Int64

	mu       sync.Mutex
	refusals []float64 // seconds
}

// create reports whether hostd took the call. Any answer but that or a 503 is an error.
func (p *pressure) create(c *client) (bool, error) {
	began := time.Now()
	_, err := creates.send(c, p.sent.Add(1))
	if errors.Is(err, errBusy) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.refusals = append(p.refusals, time.Since(began).Seconds())
		return false, nil
	} else if err == nil {
		p.created.Add(1)
	}
	return true, err
}

// callers has n of them call again as soon as they are answered, or, if refused, as soon as Retry-After allows.
func (p *pressure) callers(ctx context.Context, n int) error {
	group, ctx := errgroup.WithContext(ctx)
	for range n {
		group.Go(func() error {
			c := p.connect(ctx)
			defer c.close()
			for {
				if taken, err := p.create(c); err != nil {
					return err
				} else if !taken {
					wait, err := time.ParseDuration(c.retryAfter + "s")
					if err != nil {
						return fmt.Errorf("a refusal's Retry-After: %w", err)
					}
					_ = sleep(ctx, wait+rand.N(wait/10)) // The next call fails if ctx has ended.
				}
			}
		})
	}
	return group.Wait()
}

// everyQueueFull is for a hostd that is as fast as what sends the load, so that ten times
// its rate cannot be offered. There are 50 times as many callers as reach the peak.
func everyQueueFull(ctx context.Context, p *pressure, _ float64) error {
	return p.callers(ctx, 50*clients)
}

// tenTimesTheRate sends on a schedule, whatever the answers.
func tenTimesTheRate(ctx context.Context, p *pressure, peak float64) error {
	group, ctx := errgroup.WithContext(ctx)
	due, began := make(chan struct{}), time.Now()
	for n := 0.0; sleep(ctx, time.Until(began.Add(time.Duration(n/(10*peak)*float64(time.Second))))) == nil; n++ {
		select {
		case due <- struct{}{}:
		default:
			group.Go(func() error {
				c := p.connect(ctx)
				defer c.close()
				for more := true; more; _, more = <-due {
					if _, err := p.create(c); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	close(due)
	return group.Wait()
}

// under runs load for as long as measure takes.
func under(ctx context.Context, load, measure func(context.Context) error) error {
	over := errors.New("the measurement is over")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return load(ctx) })
	group.Go(func() error { return cmp.Or(measure(ctx), over) })
	if err := group.Wait(); !errors.Is(err, over) {
		return err
	}
	return nil
}

func (b bottleneck) measure(ctx context.Context, daemon *faults.Daemon, card *scorecard) error {
	_, err := faults.Plugin{ID: "acme.hook", Version: 1, Fault: b.fault, Parts: []string{faults.Hook("model_definitions.create", "admission")}}.Run(ctx, daemon.Client)
	if err != nil {
		return err
	}
	p := &pressure{service: serviceOf(daemon)}
	rate := func(ctx context.Context, d time.Duration) (float64, error) {
		began, before := time.Now(), p.created.Load()
		err := sleep(ctx, d)
		return float64(p.created.Load()-before) / time.Since(began).Seconds(), err
	}
	topRate := func() (top float64, err error) {
		err = under(ctx, func(ctx context.Context) error { return p.callers(ctx, clients) }, func(ctx context.Context) (err error) {
			if err = sleep(ctx, time.Second); err == nil {
				top, err = rate(ctx, peakTime)
			}
			return err
		})
		return top, err
	}
	peak, err := topRate()
	if err != nil {
		return err
	}
	bystander, err := faults.Plugin{ID: "acme.bystander", Version: 1, Parts: []string{faults.Hook("model_definitions.create", "after")}}.Install(ctx, daemon.Client)
	if err != nil {
		return err
	}

	var kept, offered float64
	if err := under(ctx, func(ctx context.Context) error { return b.press(ctx, p, peak) }, func(ctx context.Context) error {
		if err := sleep(ctx, settleTime); err != nil {
			return err
		}
		p.mu.Lock()
		settled, sent := len(p.refusals), p.sent.Load()
		p.mu.Unlock()
		var useful, memory [2]float64
		var health, revoke time.Duration
		timed := func(slowest *time.Duration, method, path string, body, result any) error {
			began := time.Now()
			defer func() { *slowest = max(*slowest, time.Since(began)) }()
			return daemon.Do(ctx, method, path, body, result)
		}
		probe := func(ctx context.Context) (err error) {
			for path := bystander.Path("/contribution-authorizations"); err == nil; {
				var a struct {
					Revision       int `json:"revision"`
					Authorizations []struct {
						ID string `json:"id"`
					} `json:"authorizations"`
				}
				if err = daemon.Do(ctx, http.MethodPost, path, bystander.RequestedGrants[0], &a); err == nil {
					body := map[string]any{"authorization_id": a.Authorizations[len(a.Authorizations)-1].ID, "expected_revision": a.Revision}
					err = errors.Join(timed(&revoke, http.MethodPost, path+"/revoke", body, nil), timed(&health, http.MethodGet, "/readyz", nil, nil), sleep(ctx, 200*time.Millisecond))
				}
			}
			return err
		}
		if err := under(ctx, probe, func(ctx context.Context) (err error) {
			for half := 0; half < 2 && err == nil; half++ {
				memory[half], err = peakDuring(ctx, daemon.Pid(), func() (err error) {
					useful[half], err = rate(ctx, halfTime)
					return err
				})
			}
			return err
		}); err != nil {
			return err
		}
		p.mu.Lock()
		refusals := slices.Clone(p.refusals[settled:])
		p.mu.Unlock()
		kept, offered = (useful[0]+useful[1])/2, float64(p.sent.Load()-sent)/(2*halfTime).Seconds()
		if len(refusals) == 0 {
			return fmt.Errorf("nothing was refused, so %s was not overloaded", b.name)
		}
		slow := percentile(refusals, 99)
		card.note(slow <= quickAnswer.Seconds(), "%d refusals, median %.1f ms, 99th percentile %.1f ms (target %s)", len(refusals), 1000*median(refusals), 1000*slow, quickAnswer)
		card.note(max(health, revoke) <= quickAnswer, "slowest health check %s, slowest revoke %s (target %s)", health.Round(time.Millisecond), revoke.Round(time.Millisecond), quickAnswer)
		card.note(memory[1] <= memoryGrowth*memory[0], "memory %.0f MiB, then %.0f MiB (target at most %.2f times)", memory[0], memory[1], memoryGrowth)
		return nil
	}); err != nil {
		return err
	}
	// The first peak was on an empty journal, which has nothing to compact.
	after, err := topRate()
	if err != nil {
		return err
	}
	mean := (peak + after) / 2
	card.note(kept >= usefulShare*mean, "%.0f%% of its peak (target %.0f%%): %.0f Creates/s with %.0f/s offered, against %.0f before and %.0f after",
		100*kept/mean, 100*usefulShare, kept, offered, peak, after)
	return nil
}
