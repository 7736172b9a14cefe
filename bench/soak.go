package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	faults "github.com/hostd/hostd/internal/torture"
)

const (
	soakRetention = 3 * time.Second
	soakContract  = "soak.noise@1"
	// The noise is a batch of 100 events of 2 KiB, this often. A relay doubles it.
	noiseEvery = 50 * time.Millisecond
	// A gauge is flat if its lowest value in the last third is within this factor of that in the middle third.
	flatWithin = 1.2
	// leftShare is how much of the journal's peak may be left once all has expired.
	leftShare = 0.25
)

var soakGauges = []string{"go_memstats_heap_alloc_bytes", "go_goroutines"}

// soak runs the workload of crashes, without them, beside a stream of events that soon expire.
func soak(ctx context.Context, t trial) error {
	card := &scorecard{subject: "soak"}
	err := t.withDaemon(ctx, func(daemon *faults.Daemon) error { return t.soakIn(ctx, daemon, card) }, "HOSTD_STORAGE_RETENTION="+soakRetention.String())
	return errors.Join(append(card.misses, err)...)
}

func (t trial) soakIn(ctx context.Context, daemon *faults.Daemon, card *scorecard) error {
	if err := daemon.Do(ctx, http.MethodPut, "/api/console/event-contracts/"+soakContract, map[string]any{"schema": map[string]any{}}, nil); err != nil {
		return err
	}
	if _, err := (faults.Plugin{ID: "acme.noise", Version: 1, Parts: []string{faults.Subscriber("relay", soakContract, "")}}).Run(ctx, daemon.Client); err != nil {
		return err
	}
	var (
		thirds   [3][][]float64
		peak     float64
		noise    int
		journal  = filepath.Join(t.dir, "*", "data", "journal")
		deadline = time.Now().Add(t.soak)
	)
	watch := func(ctx context.Context) error {
		for left := time.Until(deadline); left > 0; left = time.Until(deadline) {
			values, err := scrape(ctx, daemon, soakGauges...)
			if err = errors.Join(err, sleep(ctx, t.soak/300)); err != nil {
				return err
			}
			values = append(values, float64(len(daemon.Descriptors())))
			third := max(2-int(3*left/t.soak), 0)
			thirds[third], peak = append(thirds[third], values), max(peak, journalMiB(journal))
		}
		return nil
	}
	publish := func(ctx context.Context) (err error) {
		for ; err == nil; noise += 100 {
			events := make([]any, 100)
			for i := range events {
				events[i] = map[string]any{"contract": soakContract, "payload": map[string]string{"code": fmt.Sprint(i), "noise": faults.Noise(2 << 10)}}
			}
			err = errors.Join(daemon.Do(ctx, http.MethodPost, "/api/events", map[string]any{"events": events}, nil), sleep(ctx, noiseEvery))
		}
		return err
	}
	history, err := faults.Run(ctx, faults.Target{
		URLs: []string{daemon.URL}, Token: daemon.Token, Versions: 2,
		Harm: func(ctx context.Context, _ *rand.Rand) (bool, error) { return false, under(ctx, publish, watch) },
	}, t.seed)
	if err != nil {
		return err
	}
	violations := history.Check()
	card.note(len(violations) == 0, "%s with history kept for %s: %d events of 2 KiB; %s; %d violations (target 0)", t.soak, soakRetention, noise, history, len(violations))
	for i, name := range append(soakGauges, "descriptors besides the journal's tables") {
		var lowest [3]float64
		for third, samples := range thirds {
			if len(samples) == 0 {
				return errors.New("--soak is too short to take samples")
			}
			lowest[third] = slices.MinFunc(samples, func(a, b []float64) int { return int(a[i] - b[i]) })[i]
		}
		card.note(lowest[1] > 0 && lowest[2] <= flatWithin*lowest[1], "%s by thirds %.0f (target for the last: at most %.1f times the middle)", name, lowest, flatWithin)
	}
	for waited := 0; waited < 30 && journalMiB(journal) > leftShare*peak; waited++ {
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	left := journalMiB(journal)
	card.note(left <= leftShare*peak, "the journal peaked at %.0f MiB, and shrank to %.0f MiB (target at most %.0f%%)", peak, left, 100*leftShare)
	return nil
}

// journalMiB returns the disk space that Badger's tables and logs take in the folders that match a pattern.
func journalMiB(pattern string) (mib float64) {
	files, _ := filepath.Glob(pattern + "/*.*") // The pattern is well formed.
	for _, file := range files {
		if info, err := os.Stat(file); err == nil { // A compaction may have removed it.
			mib += float64(info.Sys().(*syscall.Stat_t).Blocks) / 2048
		}
	}
	return mib
}
