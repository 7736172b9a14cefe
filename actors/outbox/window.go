package outbox

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hostd/hostd/actors/graph"
	"github.com/hostd/hostd/persistence"
	"github.com/hostd/hostd/sdk/protocol"
)

const (
	// leaseMargin is what a claim gets beyond its call's timeout: time to wait
	// for a lane and for a process to start.
	leaseMargin = 20 * time.Second
	// maxBatchBytes keeps a batch inside one frame, with room for its envelope.
	maxBatchBytes = protocol.MaxFrame - 64<<10
	// maxConflicts is how often in a row a version conflict is redelivered at
	// once. After that it waits like an outage, so that it holds nobody up.
	maxConflicts = 8
)

// Policy is how one subscriber takes its events.
type Policy struct {
	MaxBatch int
	Timeout  time.Duration
	RetryFor time.Duration
	// Serial holds each batch back until the one before is on disk, for a
	// subscriber that reads what it wrote.
	Serial bool
}

// Item is a delivery in a window. E is the event, which the window only carries.
type Item[E any] struct {
	Sequence persistence.Sequence
	Event    E
	Size     int
	Policy   Policy
	// Stored is the state on disk. Next is what to commit, once the item is resolved.
	Stored, Next Delivery
	// Effects is the result to commit with it, if Next is delivered.
	Effects *protocol.Result

	claim     string
	suspect   bool
	conflicts int
}

// Batch is the items of one call. They share a queue, and so a graph.
type Batch[E any] struct {
	Items []*Item[E]
	// Claims are the items' claims, which are new for every batch.
	Claims []string
	// Quarantined batches hold one suspect, and go to a process of their own.
	Quarantined bool

	lease time.Time
	// shared is set if the batch's process had another batch at the same time.
	shared bool
}

// Window is the deliveries that one subscriber has in memory. An item is added,
// claimed in a batch, resolved by the answer, taken to be committed, and released.
type Window[E any] struct {
	nonce    string
	claims   uint64
	targets  map[graph.Slot]*target[E]
	resolved []*Item[E]
}

// target is the part of a window that goes to one process.
type target[E any] struct {
	ready, suspects []*Item[E]
	batches         []*Batch[E]
	uncommitted     int
	// capacity is how many batches the process takes at once.
	capacity int
	// limit is the batch size, which shrinks when big batches go badly.
	limit int
}

// NewWindow returns an empty window. Its claims start with nonce, which must be
// random, so that no claim of an earlier window is honoured.
func NewWindow[E any](nonce string) *Window[E] {
	return &Window[E]{nonce: nonce, targets: map[graph.Slot]*target[E]{}}
}

// Add makes items ready to be claimed, after those that already are.
func (w *Window[E]) Add(items ...*Item[E]) {
	for _, item := range items {
		t := w.targets[item.Stored.Queue.Slot]
		if t == nil {
			t = &target[E]{capacity: 1, limit: item.Policy.MaxBatch}
			w.targets[item.Stored.Queue.Slot] = t
		}
		if item.suspect = item.Stored.Suspect; item.suspect {
			t.suspects = append(t.suspects, item)
		} else {
			t.ready = append(t.ready, item)
		}
	}
}

// Claim returns every batch that may be sent now.
func (w *Window[E]) Claim(now time.Time) (batches []*Batch[E]) {
	for _, t := range w.targets {
		for len(t.ready) > 0 && t.admits(t.ready[0].Policy, false) {
			batches = append(batches, w.claim(t, t.cut(), false, now))
		}
		if len(t.suspects) > 0 && t.admits(t.suspects[0].Policy, true) {
			batches = append(batches, w.claim(t, []*Item[E]{t.suspects[0]}, true, now))
			t.suspects = slices.Delete(t.suspects, 0, 1)
		}
	}
	return batches
}

func (t *target[E]) admits(policy Policy, quarantined bool) bool {
	capacity := t.capacity
	if quarantined || policy.Serial {
		capacity = 1
	}
	for _, b := range t.batches {
		if b.Quarantined == quarantined {
			capacity--
		}
	}
	return capacity > 0 && (quarantined || !policy.Serial || t.uncommitted == 0)
}

// cut takes the next batch from the front of the ready items.
func (t *target[E]) cut() []*Item[E] {
	first := t.ready[0]
	n, size := 1, first.Size
	for ; n < min(t.limit, len(t.ready)) && t.ready[n].Stored.Queue == first.Stored.Queue; n++ {
		if size += t.ready[n].Size; size > maxBatchBytes {
			break
		}
	}
	items := slices.Clone(t.ready[:n])
	t.ready = slices.Delete(t.ready, 0, n)
	return items
}

func (w *Window[E]) claim(t *target[E], items []*Item[E], quarantined bool, now time.Time) *Batch[E] {
	batch := &Batch[E]{Items: items, Quarantined: quarantined, lease: now.Add(items[0].Policy.Timeout + leaseMargin)}
	batch.Claims = make([]string, len(items))
	var (
		text   strings.Builder // holds them all
		digits [16]byte
	)
	text.Grow(len(items) * (len(w.nonce) + 8))
	for i, item := range items {
		w.claims++
		start := text.Len()
		text.WriteString(w.nonce)
		text.Write(strconv.AppendUint(append(digits[:0], '-'), w.claims, 36))
		item.claim = text.String()[start:]
		batch.Claims[i] = item.claim
	}
	for _, other := range t.batches {
		if !quarantined && !other.Quarantined {
			batch.shared, other.shared = true, true
		}
	}
	t.batches = append(t.batches, batch)
	return batch
}

// close ends a batch's call, and returns its target and the items whose claims
// from that call still stand.
func (w *Window[E]) close(batch *Batch[E]) (*target[E], []*Item[E]) {
	t := w.targets[batch.Items[0].Stored.Queue.Slot]
	t.batches = slices.DeleteFunc(t.batches, func(b *Batch[E]) bool { return b == batch })
	live := make([]*Item[E], 0, len(batch.Items))
	for i, item := range batch.Items {
		if item.claim == batch.Claims[i] {
			live = append(live, item)
		}
	}
	return t, live
}

func (w *Window[E]) resolve(t *target[E], item *Item[E], next Delivery) {
	item.claim, item.Next = "", next
	t.uncommitted++
	w.resolved = append(w.resolved, item)
}

// Answer applies a subscriber's results, and learns how many batches it takes at
// once. It returns how many results were stale: any claim but a standing one of
// this batch changes nothing. An item left without a result is treated as if
// the call had failed.
func (w *Window[E]) Answer(batch *Batch[E], results []protocol.Result, capacity int, now time.Time) (stale int) {
	t, live := w.close(batch)
	for i := range results {
		result := &results[i]
		at := slices.IndexFunc(live, func(item *Item[E]) bool { return item.claim == result.Claim })
		if at < 0 {
			stale++
			continue
		}
		item := live[at]
		copy(live[1:], live[:at]) // Results mostly come in order, and then nothing moves.
		live = live[1:]
		w.resolve(t, item, item.answered(result, now))
	}
	t.capacity, t.limit = max(capacity, 1), min(t.limit+1, batch.Items[0].Policy.MaxBatch)
	w.blame(t, live, len(batch.Items) == 1, "the reply had no result with this delivery's claim", now)
	return stale
}

func (item *Item[E]) answered(result *protocol.Result, now time.Time) Delivery {
	d := item.Stored
	d.Suspect = false
	switch result.Outcome {
	case protocol.OutcomeAck:
		item.Effects = result
		return d.Acked()
	case protocol.OutcomeRetry:
		asked := time.Duration(min(max(result.RetryAfterMS, 0), float64(item.Policy.RetryFor.Milliseconds()))) * time.Millisecond
		return d.Deferred(cmp.Or(result.Error, "the subscriber asked to retry"), asked, item.Policy.RetryFor, now)
	case protocol.OutcomeFail:
		return d.Failed(cmp.Or(result.Error, "the subscriber failed it and gave no reason"), now)
	}
	return d.Failed("outcome "+strconv.Quote(result.Outcome)+" is not ack, fail or retry", now)
}

// Abort ends a call that hung or crashed. An item spends an attempt only if it
// was alone in its process; otherwise it becomes a suspect, to be tried alone
// while those behind it go on.
func (w *Window[E]) Abort(batch *Batch[E], diagnostic string, now time.Time) {
	t, live := w.close(batch)
	if len(batch.Items) > 1 {
		t.limit = len(batch.Items) / 2
	}
	w.blame(t, live, len(batch.Items) == 1 && !batch.shared, diagnostic, now)
}

func (w *Window[E]) blame(t *target[E], items []*Item[E], alone bool, diagnostic string, now time.Time) {
	for _, item := range items {
		item.claim, item.suspect = "", true
		if alone {
			next := item.Stored.Failed(diagnostic, now)
			next.Suspect = true
			w.resolve(t, item, next)
		} else {
			t.suspects = append(t.suspects, item)
		}
	}
}

// Park ends a call that cannot be made until an operator acts.
func (w *Window[E]) Park(batch *Batch[E], reason PauseReason, diagnostic string) {
	t, live := w.close(batch)
	for _, item := range live {
		w.resolve(t, item, item.Stored.Parked(reason, diagnostic))
	}
}

// Return ends a call that was not made. Its items are next in turn, and have spent nothing.
func (w *Window[E]) Return(batch *Batch[E]) {
	t, live := w.close(batch)
	t.requeue(live)
}

func (t *target[E]) requeue(items []*Item[E]) {
	for _, item := range slices.Backward(items) {
		item.claim, item.Effects = "", nil
		if item.suspect {
			t.suspects = slices.Insert(t.suspects, 0, item)
		} else {
			t.ready = slices.Insert(t.ready, 0, item)
		}
	}
}

// Expire aborts the calls whose leases have run out, so that their answers are
// stale. It returns when the next lease ends, or the zero time if none is held.
func (w *Window[E]) Expire(now time.Time) (next time.Time) {
	for _, t := range w.targets {
		for _, batch := range slices.Clone(t.batches) {
			if !now.Before(batch.lease) {
				w.Abort(batch, "the call outlasted its lease", now)
			} else if next.IsZero() || batch.lease.Before(next) {
				next = batch.lease
			}
		}
	}
	return next
}

// Resolved reports whether [Window.Take] has anything to return.
func (w *Window[E]) Resolved() bool { return len(w.resolved) > 0 }

// Take returns the items whose next states wait to be committed.
func (w *Window[E]) Take() []*Item[E] {
	taken := w.resolved
	w.resolved = nil
	return taken
}

// Release lets go of taken items once their commit is over. Those that met a
// version conflict are delivered again, in smaller batches and at no cost.
func (w *Window[E]) Release(taken, conflicted []*Item[E], now time.Time) {
	for _, item := range taken {
		w.targets[item.Stored.Queue.Slot].uncommitted--
	}
	for _, item := range slices.Backward(conflicted) {
		t := w.targets[item.Stored.Queue.Slot]
		t.limit = max(1, min(t.limit, len(taken)-len(conflicted)))
		if item.conflicts++; item.conflicts < maxConflicts {
			t.requeue([]*Item[E]{item})
			continue
		}
		item.Effects = nil
		w.resolve(t, item, item.Stored.Deferred("its expected_version keeps conflicting", 0, item.Policy.RetryFor, now))
	}
}

// Drop forgets a queue's items, because what is on disk for them has changed.
// Answers to their claims will be stale; it returns how many are in hand already.
func (w *Window[E]) Drop(queue QueueID) (stale int) {
	t := w.targets[queue.Slot]
	if t == nil {
		return 0
	}
	belongs := func(item *Item[E]) bool { return item.Stored.Queue == queue }
	t.ready, t.suspects = slices.DeleteFunc(t.ready, belongs), slices.DeleteFunc(t.suspects, belongs)
	for _, batch := range t.batches {
		for _, item := range batch.Items {
			if belongs(item) {
				item.claim = ""
			}
		}
	}
	stale = len(w.resolved)
	w.resolved = slices.DeleteFunc(w.resolved, belongs)
	stale -= len(w.resolved)
	t.uncommitted -= stale
	return stale
}

// Claimed returns the events that are out with slot's subscriber.
func (w *Window[E]) Claimed(slot graph.Slot) (events []persistence.Sequence) {
	if t := w.targets[slot]; t != nil {
		for _, batch := range t.batches {
			for _, item := range batch.Items {
				if item.claim != "" {
					events = append(events, item.Sequence)
				}
			}
		}
	}
	return events
}
