package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	faults "github.com/hostd/hostd/internal/torture"
)

const (
	// keptPercent is the share of its rate that a healthy plugin must keep beside a bad one.
	keptPercent = 80
	// The rate beside a bad plugin is held against the mean of the rates alone before and after it.
	timeBeside, timeAlone = 3 * time.Second, 1500 * time.Millisecond
	// turns is how often that is done for each fault, since a shared machine's speed can change by a third between two.
	turns = 5
)

func badWorkers(ctx context.Context, t trial) (err error) {
	// The workers that eat memory and that fork reach these limits within their turns.
	daemon, err := t.dummyDaemon(ctx, "HOSTD_SANDBOX_MEMORY_MIB=128", "HOSTD_SANDBOX_PROCESSES=32")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, daemon.Close()) }()
	if err := daemon.Start(ctx); err != nil {
		return err
	}
	neighbours, err := faults.NewNeighbours(ctx, daemon)
	if err != nil {
		return err
	}
	var before, beside float64
	for range 2 { // The first is a warm-up.
		if before, err = neighbours.Rate(ctx, timeAlone); err != nil {
			return err
		}
	}
	kept := map[string][]float64{}
	for range turns {
		for _, flaw := range faults.Faults {
			if err := neighbours.Beside(ctx, flaw, func() (err error) {
				beside, err = neighbours.Rate(ctx, timeBeside)
				return err
			}); err != nil {
				return fmt.Errorf("%s: %w", flaw, err)
			}
			after, err := neighbours.Rate(ctx, timeAlone)
			if err != nil {
				return err
			}
			kept[flaw], before = append(kept[flaw], 100*beside/((before+after)/2)), after
		}
	}
	card := &scorecard{subject: "workers"}
	for _, flaw := range faults.Faults {
		share := median(kept[flaw])
		card.note(share >= keptPercent, "beside %-14s %3.0f%% of its rate (target %d%%), the median of %.0f", flaw, share, keptPercent, kept[flaw])
	}
	if err := neighbours.CheckLeaks(ctx); err != nil {
		return err
	}
	fmt.Println("workers: no process or descriptor leaked")
	return errors.Join(card.misses...)
}
