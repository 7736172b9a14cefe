package hostd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hostd/hostd/actors"
	"github.com/hostd/hostd/actors/records"
	"github.com/hostd/hostd/internal/doctor"
	"github.com/hostd/hostd/persistence"
)

// Storage says how much of the disk hostd and its plugins may take, and for how long.
type Storage struct {
	// Retention is how long finished history is kept: days as in "30d", a
	// duration as in "12h", or "forever".
	Retention string `env:"RETENTION" yaml:"retention"`
	// ReserveMiB is the free space below which new work is refused.
	ReserveMiB int64 `env:"RESERVE_MIB" yaml:"reserve_mib"`
	// RecordsMiB and EventsMiB bound what one plugin keeps in one workspace. 0 stands for a tenth of the disk.
	RecordsMiB int64 `env:"RECORDS_MIB" yaml:"records_mib"`
	EventsMiB  int64 `env:"EVENTS_MIB"  yaml:"events_mib"`

	// retention is Retention, parsed, and 0 for ever.
	retention time.Duration
}

const (
	day = 24 * time.Hour
	// firstSweep is soon enough for a hostd that is restarted often, and late enough not to slow its start.
	firstSweep = time.Minute
)

func (s *Storage) check() (err error) {
	if s.retention = 0; s.Retention != "forever" {
		text, inDays := strings.CutSuffix(s.Retention, "d")
		if days, bad := strconv.ParseUint(text, 10, 16); inDays && bad == nil {
			s.retention = time.Duration(days) * day
		} else {
			s.retention, _ = time.ParseDuration(s.Retention) // What it refuses is 0.
		}
		if s.retention < time.Second {
			err = fmt.Errorf("storage.retention is %q, and must be such as 30d, 12h or forever, and at least 1s", s.Retention)
		}
	}
	const most = math.MaxInt32
	if least := int64(persistence.MinReserve >> 20); s.ReserveMiB < least || s.ReserveMiB > most {
		err = errors.Join(err, fmt.Errorf("storage.reserve_mib is %d, and must be from %d to %d", s.ReserveMiB, least, most))
	}
	if min(s.RecordsMiB, s.EventsMiB) < 0 || max(s.RecordsMiB, s.EventsMiB) > most {
		err = errors.Join(err, fmt.Errorf("storage.records_mib and storage.events_mib must be from 0 to %d", most))
	}
	return err
}

// quota returns the bytes that a setting stands for.
func (h *Host) quota(mib int64) int64 {
	if mib > 0 {
		return mib << 20
	}
	_, size, _ := doctor.Disk(h.config.Data) // A disk that gives no size sets no quota.
	return int64(size / 10)
}

// keepStorage guards the reserve, which the start was free to use, and from now on has history expire and the files checked.
func (e *engine) keepStorage() error {
	if err := e.system.Journal.Reserve(e.host.config.Storage.ReserveMiB << 20); err != nil {
		return err
	}
	var chores sync.WaitGroup
	ctx, stop := context.WithCancel(context.Background())
	chores.Go(func() { e.keepVerifying(ctx) })
	if retention := e.host.config.Storage.retention; retention > 0 {
		chores.Go(func() { e.keepSweeping(ctx, retention) })
	}
	e.stopSweeping = func(ctx context.Context) error {
		stop()
		return actors.Await(ctx, &chores)
	}
	return nil
}

// keepVerifying stops the host once its journal is found damaged, since its answers would have gaps.
func (e *engine) keepVerifying(ctx context.Context) {
	pause := day // The start has checked it.
	if e.system.Journal.Replicated() {
		pause = firstSweep // A copy may have followed for weeks before it takes over.
	}
	for ; ; pause = day {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := e.system.Journal.Verify(); err != nil {
			e.host.fail(err)
		}
	}
}

func (e *engine) keepSweeping(ctx context.Context, retention time.Duration) {
	every := min(max(retention/30, time.Second), day)
	pause := min(firstSweep, every)
	if e.system.Journal.Full() != nil {
		pause = 0
	}
	for ; ; pause = every {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := e.sweep(ctx, retention); errors.Is(err, persistence.ErrDamaged) {
			e.host.fail(cmp.Or(e.system.Journal.Verify(), err)) // Verify says what to do.
		} else if err != nil && ctx.Err() == nil {
			e.system.Log.Warn("old history was not all removed, and will be tried again", "in", every, "error", err)
		}
	}
}

// sweep has each owner of a table that grows with finished work remove what is older than retention.
func (e *engine) sweep(ctx context.Context, retention time.Duration) error {
	now := time.Now()
	var sessions error
	if e.system.Journal.Holds(persistence.System) {
		sessions = e.identity.Expire(ctx, now)
	}
	before := persistence.SequenceAt(now.Add(-retention))
	return errors.Join(
		e.subscribers.Expire(ctx, before),
		e.kernel.Expire(ctx, before),
		e.accounts.Expire(ctx, before),
		sessions,
		records.Expire(ctx, e.system.Journal, before),
		e.system.Journal.ExpireStreams(ctx, before),
		e.system.Journal.Reclaim(ctx),
	)
}
