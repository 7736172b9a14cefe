package torture

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hostd/hostd/internal/client"
	"github.com/hostd/hostd/internal/fault"
)

// Faults are the ways in which the dummy can misbehave.
var Faults = []string{"hang", "deaf", "garbage", "late", "crash", "flood-log", "flood-replies", "flood-notices", "fork", "memory"}

// Neighbours is a daemon with a healthy plugin, which vetoes Creates and writes
// a record for each. It needs /proc.
type Neighbours struct {
	daemon    *Daemon
	api       client.Client
	transport *http.Transport
	healthy   client.Installation
	created   atomic.Int64
	// descriptors is how many the daemon had before any worker.
	descriptors int
}

// NewNeighbours installs the healthy plugin in a daemon that has just started.
func NewNeighbours(ctx context.Context, daemon *Daemon) (n *Neighbours, err error) {
	n = &Neighbours{daemon: daemon, api: daemon.Client, transport: &http.Transport{MaxIdleConnsPerHost: 128}}
	n.api.Transport, n.descriptors = n.transport, len(daemon.Descriptors())
	n.healthy, err = Plugin{ID: "acme.healthy", Version: 1, Parts: []string{
		Hook("model_definitions.create", "admission"), Subscriber("sink", Committed, "timeout: 1m"),
	}}.Run(ctx, n.api)
	if err != nil {
		return nil, err
	}
	return n, n.api.Do(ctx, http.MethodPut, n.healthy.Path("/config"), object{"values": object{}, "hook_timeout_ms": 60_000}, nil)
}

// Rate has 16 clients create models for a time, and waits until the healthy plugin
// has handled each. It returns how many that was a second. Any refusal is an error.
func (n *Neighbours) Rate(ctx context.Context, duration time.Duration) (float64, error) {
	began, before := time.Now(), n.created.Load()
	var clients errgroup.Group
	for range 16 {
		clients.Go(func() (err error) {
			for more := true; more && err == nil; more = time.Since(began) < duration {
				err = n.api.Do(ctx, http.MethodPost, client.Models, object{"code": fmt.Sprint("m", n.created.Add(1)), "title": "A model"}, nil)
			}
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return 0, err
	}
	err := await(ctx, "the healthy plugin to handle every model", func() (bool, error) {
		var total effectRecord
		if err := n.api.Do(ctx, http.MethodGet, n.healthy.Path("/collections/effects/records/total-1"), nil, &total); !errors.Is(err, fault.NotFound) {
			return int64(total.Value.Count) == n.created.Load(), err
		}
		return false, nil
	})
	return float64(n.created.Load()-before) / time.Since(began).Seconds(), err
}

// Beside runs during while a plugin with a fault subscribes to the same events, and
// two clients call an operation that it vetoes. It then disables that plugin.
// Each of those calls must fail as the hook's fault, and there is at least one.
func (n *Neighbours) Beside(ctx context.Context, flaw string, during func() error) error {
	operation := "bad." + strings.ReplaceAll(flaw, "-", "_")
	if err := n.api.Do(ctx, http.MethodPut, "/api/console/operations/"+operation, object{"input_schema": object{}, "handler": object{"type": "none"}}, nil); err != nil {
		return err
	}
	bad, err := Plugin{ID: "acme." + flaw, Version: 1, Fault: flaw, Parts: []string{
		Hook(operation, "admission"), Subscriber("sink", Committed, ""),
	}}.Run(ctx, n.api)
	if err == nil {
		err = n.api.Do(ctx, http.MethodPut, bad.Path("/config"), object{"values": object{}, "hook_timeout_ms": 1000}, nil)
	}
	if err != nil {
		return err
	}
	input := object{}
	if flaw == "deaf" {
		input["more than a pipe holds"] = strings.Repeat("x", 100<<10)
	}
	var (
		over    atomic.Bool
		callers errgroup.Group
	)
	for range 2 {
		callers.Go(func() error {
			for more := true; more; more = !over.Load() {
				if err := n.api.Do(ctx, http.MethodPost, "/api/operations/"+operation, input, nil); !errors.Is(err, fault.HookFailed) {
					return errors.Join(fmt.Errorf("a call through the %s hook did not fail as its fault", flaw), err)
				}
				if err := pause(ctx, 20*time.Millisecond); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = during()
	over.Store(true)
	return errors.Join(err, callers.Wait(), n.api.Do(ctx, http.MethodPost, bad.Path("/disable"), nil, nil))
}

// CheckLeaks disables the healthy plugin too. No process may then be left, and no descriptor that is new.
func (n *Neighbours) CheckLeaks(ctx context.Context) error {
	if len(n.daemon.workers()) == 0 {
		return errors.New("not even the healthy plugin's processes can be seen")
	}
	if err := n.api.Do(ctx, http.MethodPost, n.healthy.Path("/disable"), nil, nil); err != nil {
		return err
	}
	var workers, descriptors []string
	if err := await(ctx, "processes and descriptors to go", func() (bool, error) {
		n.transport.CloseIdleConnections()
		workers, descriptors = n.daemon.workers(), n.daemon.Descriptors()
		return len(workers) == 0 && len(descriptors) <= n.descriptors, nil
	}); err != nil {
		return fmt.Errorf("%w: there are %q, and %q in place of %d", err, workers, descriptors, n.descriptors)
	}
	return nil
}

// workers lists the daemon's children, zombies too, and whatever else runs in its folder.
func (d *Daemon) workers() (found []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is well formed.
	for _, process := range processes {
		// A process may be gone by now.
		folder, _ := os.Readlink(process + "/cwd")
		status, _ := os.ReadFile(process + "/status")
		if strings.HasPrefix(folder, d.dir) || strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(d.Pid())+"\n") {
			found = append(found, process)
		}
	}
	return found
}

// Descriptors lists what the daemon has open, but for the journal's tables, which follow the data.
func (d *Daemon) Descriptors() (open []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.Pid())) // The pattern is well formed.
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && !strings.HasSuffix(target, ".sst") {
			open = append(open, target)
		}
	}
	return open
}
