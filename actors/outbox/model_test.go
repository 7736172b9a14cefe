package outbox

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hostd/hostd/persistence"
	"github.com/hostd/hostd/sdk/protocol"
)

// expected is the reference model of one delivery.
type expected struct {
	queue    QueueID
	status   Status
	attempts int
	// claim is the one that stands, and decided is what a commit will make of it.
	claim   string
	decided *expected
}

func (e *expected) over() bool { return e.status == Delivered || e.status == Discarded }

// openCall is the model of a batch that has been sent.
type openCall struct {
	*batch
	lease time.Time
	// shared is set if its process has had another batch at the same time.
	shared bool
}

// subscriberModel drives a window and its stored state as a subscriber does, beside the model.
type subscriberModel struct {
	now                 time.Time
	generation, restart uint64

	// These are on disk. An event that has no row is in its queue's log.
	queues   []QueueID // by sequence, from 1
	keys     []string  // the same, and empty for an event with no ordering key
	progress map[QueueID]*Progress
	rows     map[persistence.Sequence]Delivery

	window *Window[struct{}]
	loaded map[persistence.Sequence]bool

	want   []*expected // by sequence, from 1
	effect map[persistence.Sequence]int
	calls  []*openCall
	// sent are the batches of this window, over or not, and claims those of any.
	sent   []*batch
	claims []string
}

func (m *subscriberModel) stored(seq persistence.Sequence) Delivery {
	queue := m.queues[seq-1]
	if m.inLog(seq) {
		return Delivery{Queue: queue, Status: Pending, Line: m.keys[seq-1]}
	} else if row, has := m.rows[seq]; has {
		return row
	}
	return Delivery{Queue: queue, Status: Delivered, Attempts: 1}
}

// inLog reports whether a scan of the log finds an event. It looks for a row only where the progress says so.
func (m *subscriberModel) inLog(seq persistence.Sequence) bool {
	progress := m.progress[m.queues[seq-1]]
	_, hasRow := m.rows[seq]
	return seq > progress.Start() && !progress.Settled(seq) && (seq > progress.Detached || !hasRow)
}

func (m *subscriberModel) sequences() (all []persistence.Sequence) {
	for i := range m.queues {
		all = append(all, persistence.Sequence(i+1))
	}
	return all
}

// someQueue returns a queue of the current generation.
func (m *subscriberModel) someQueue(t *rapid.T, ordered bool) QueueID {
	queue := QueueID{Epoch: rapid.Uint64Range(1, 2).Draw(t, "epoch"), Stamp: m.generation, Ordered: ordered}
	if m.progress[queue] == nil {
		m.progress[queue] = &Progress{}
	}
	return queue
}

func (m *subscriberModel) publish(t *rapid.T) {
	key := rapid.SampledFrom([]string{"", "a", "", "b"}).Draw(t, "key")
	queue := m.someQueue(t, key != "")
	for range rapid.IntRange(1, 4).Draw(t, "events") {
		m.queues, m.keys, m.want = append(m.queues, queue), append(m.keys, key), append(m.want, &expected{queue: queue, status: Pending})
	}
}

// sort moves the events that have ordering keys to rows, and makes the head of each line due.
func (m *subscriberModel) sort() {
	headed := map[string]bool{}
	for _, seq := range m.sequences() {
		d := m.stored(seq)
		if d.Line == "" || d.Status.Finished() {
			continue
		}
		if m.inLog(seq) {
			m.progress[d.Queue].Settle(seq, nil)
		}
		if !headed[d.Line] && d.Status == Pending && d.Due == 0 {
			d.Due = m.now.UnixMilli()
		}
		m.rows[seq], headed[d.Line] = d, true
	}
}

func (m *subscriberModel) claim(t *rapid.T) {
	m.sort()
	for _, seq := range m.sequences() {
		d := m.stored(seq)
		if due := m.inLog(seq) || d.Due != 0 && d.Due <= m.now.UnixMilli(); due && !m.loaded[seq] && m.progress[d.Queue].Runs(d.Queue, m.generation) {
			m.loaded[seq] = true
			m.window.Add(&item{Sequence: seq, Size: 1, Stored: d, Policy: Policy{MaxBatch: 3, Timeout: 10 * time.Second, RetryFor: 1000 * time.Hour}})
		}
	}
	for _, b := range m.window.Claim(m.now) {
		call := &openCall{batch: b, lease: m.now.Add(30 * time.Second)}
		for _, other := range m.calls {
			if !b.Quarantined && !other.Quarantined {
				call.shared, other.shared = true, true
			}
		}
		for i, it := range b.Items {
			want := m.want[it.Sequence-1]
			if want.status != Pending || want.claim != "" || want.decided != nil || slices.Contains(m.claims, b.Claims[i]) || it.Stored.Queue != b.Items[0].Stored.Queue {
				t.Fatalf("event %d, which is %+v, was claimed as %s in %+v", it.Sequence, want, b.Claims[i], b)
			}
			for earlier, key := range m.keys[:it.Sequence-1] {
				if key != "" && key == m.keys[it.Sequence-1] && !m.want[earlier].over() {
					t.Fatalf("event %d was claimed ahead of event %d, which is %+v", it.Sequence, earlier+1, m.want[earlier])
				}
			}
			want.claim, m.claims = b.Claims[i], append(m.claims, b.Claims[i])
		}
		m.calls, m.sent = append(m.calls, call), append(m.sent, b)
	}
}

// end closes a call in the model. Each claim of it that stands is decided by its
// outcome, or is just given up if it has none. It returns how many stood.
func (m *subscriberModel) end(b *batch, outcomes ...string) (standing int) {
	m.calls = slices.DeleteFunc(m.calls, func(c *openCall) bool { return c.batch == b })
	for i, it := range b.Items {
		want := m.want[it.Sequence-1]
		if want.claim != b.Claims[i] {
			continue
		}
		standing++
		if want.claim = ""; outcomes == nil {
			continue
		}
		want.decided = &expected{queue: want.queue, status: Pending, attempts: want.attempts + 1}
		switch {
		case outcomes[i] == protocol.OutcomeAck:
			want.decided.status = Delivered
		case outcomes[i] == protocol.OutcomeRetry:
			want.decided.attempts--
		case want.decided.attempts == 5:
			want.decided.status = Paused
		}
	}
	return standing
}

// blame ends a call that hung or crashed, which costs an attempt only for an event that was alone.
func (m *subscriberModel) blame(call *openCall) {
	if len(call.Items) == 1 && !call.shared {
		m.end(call.batch, protocol.OutcomeFail)
	} else {
		m.end(call.batch)
	}
}

func (m *subscriberModel) answer(t *rapid.T, b *batch, outcome *rapid.Generator[string]) {
	var results []protocol.Result
	outcomes := rapid.SliceOfN(outcome, len(b.Claims), len(b.Claims)).Draw(t, "outcomes")
	for i, claim := range b.Claims {
		results = append(results, protocol.Result{Claim: claim, Outcome: outcomes[i]})
	}
	// One more result repeats a claim, or has that of another call, perhaps from before a restart.
	results = append(results, protocol.Result{Claim: rapid.SampledFrom(m.claims).Draw(t, "stray"), Outcome: protocol.OutcomeAck})
	if stale, want := m.window.Answer(b, results, rapid.IntRange(1, 3).Draw(t, "capacity"), m.now), len(results)-m.end(b, outcomes...); stale != want {
		t.Fatalf("%d results were stale, not %d", stale, want)
	}
}

func (m *subscriberModel) wait(d time.Duration) {
	m.now = m.now.Add(d)
	m.window.Expire(m.now)
	for _, call := range slices.Clone(m.calls) {
		if !m.now.Before(call.lease) {
			m.blame(call)
		}
	}
}

func (m *subscriberModel) commit(*rapid.T) {
	open := map[QueueID][]persistence.Sequence{}
	for _, seq := range m.sequences() {
		if queue := m.queues[seq-1]; m.inLog(seq) {
			open[queue] = append(open[queue], seq)
		}
	}
	taken := m.window.Take()
	for _, it := range taken {
		_, hasRow := m.rows[it.Sequence]
		if !hasRow {
			m.progress[it.Stored.Queue].Settle(it.Sequence, open[it.Stored.Queue])
		}
		if hasRow || it.Next.Status != Delivered {
			m.rows[it.Sequence] = it.Next
		}
		if it.Effects != nil {
			m.effect[it.Sequence]++
		}
		delete(m.loaded, it.Sequence)
	}
	m.window.Release(taken, nil, m.now)
	for i, want := range m.want {
		if want.decided != nil {
			m.want[i] = want.decided
		}
	}
}

// forget is what a revoke and a restart have in common: nothing that is not on disk counts.
func (m *subscriberModel) forget() {
	clear(m.loaded)
	for _, want := range m.want {
		want.claim, want.decided = "", nil
	}
}

func (m *subscriberModel) revoke(t *rapid.T) {
	m.generation++
	for queue, progress := range m.progress {
		if m.window.Drop(queue); progress.Runs(queue, m.generation) {
			t.Fatalf("%+v runs after a revoke", queue)
		}
	}
	m.forget()
}

// take does to an unfinished delivery what comes before an operator's change to its row.
func (m *subscriberModel) take(seq persistence.Sequence) Delivery {
	d := m.stored(seq)
	if m.inLog(seq) {
		m.progress[d.Queue].Detach(seq)
	}
	if d.Status != Paused {
		m.window.Drop(d.Queue)
		for i, want := range m.want {
			if want.queue == d.Queue {
				want.claim, want.decided = "", nil
				delete(m.loaded, persistence.Sequence(i+1))
			}
		}
	}
	return d
}

// withUnfinished returns a step that acts on a delivery: in the log, waiting, claimed, answered or paused.
func (m *subscriberModel) withUnfinished(act func(*rapid.T, persistence.Sequence)) func(*rapid.T) {
	return func(t *rapid.T) {
		m.sort()
		if open := slices.DeleteFunc(m.sequences(), func(seq persistence.Sequence) bool { return m.want[seq-1].over() }); len(open) > 0 {
			act(t, rapid.SampledFrom(open).Draw(t, "event"))
		}
	}
}

func (m *subscriberModel) redrive(t *rapid.T, seq persistence.Sequence) {
	d := m.take(seq)
	queue := m.someQueue(t, d.Queue.Ordered)
	m.rows[seq], m.want[seq-1] = d.Requeued(queue, m.now), &expected{queue: queue, status: Pending}
}

func (m *subscriberModel) discard(_ *rapid.T, seq persistence.Sequence) {
	m.rows[seq] = m.take(seq).Ended(Discarded)
	m.want[seq-1].status = Discarded
}

func (m *subscriberModel) resume(*rapid.T) {
	for progress := range maps.Values(m.progress) {
		progress.Resumed = m.generation
	}
	for seq, row := range m.rows {
		if row.Status == Paused {
			m.rows[seq], m.want[seq-1] = row.Requeued(row.Queue, m.now), &expected{queue: row.Queue, status: Pending}
		}
	}
}

func (m *subscriberModel) start(t *rapid.T) {
	m.restart++
	m.window, m.calls, m.sent = NewWindow[struct{}](fmt.Sprint("n", m.restart)), nil, nil
	rows := persistence.Encode(m.rows)
	if m.rows = nil; persistence.Decode(rows, &m.rows) != nil {
		t.Fatalf("the rows do not decode")
	}
	for queue, progress := range m.progress {
		if m.progress[queue] = new(Progress); persistence.Decode(persistence.Encode(progress), m.progress[queue]) != nil {
			t.Fatalf("%+v does not decode", progress)
		}
	}
	m.forget()
}

func (m *subscriberModel) check(t *rapid.T) {
	claimed := m.window.Claimed(0)
	for _, seq := range m.sequences() {
		got, want := m.stored(seq), m.want[seq-1]
		if got.Queue != want.queue || got.Status != want.status || got.Attempts != want.attempts || slices.Contains(claimed, seq) != (want.claim != "") ||
			m.effect[seq] > 1 || (m.effect[seq] == 1) != (want.status == Delivered) {
			t.Fatalf("event %d is %+v with %d effects, and %v are claimed; the model has %+v", seq, got, m.effect[seq], claimed, want)
		}
		// One that is left open holds the start of its queue's scans back for ever.
		if progress := m.progress[m.queues[seq-1]]; slices.Contains(progress.Except, seq) && !m.inLog(seq) {
			t.Fatalf("event %d has a row, and is still open in %+v", seq, progress)
		}
	}
}

func TestDeliveriesFollowTheModelInAnyOrder(t *testing.T) {
	outcome := rapid.SampledFrom([]string{protocol.OutcomeFail, protocol.OutcomeAck, protocol.OutcomeRetry})
	rapid.Check(t, func(t *rapid.T) {
		m := &subscriberModel{
			now: start, progress: map[QueueID]*Progress{}, rows: map[persistence.Sequence]Delivery{},
			loaded: map[persistence.Sequence]bool{}, effect: map[persistence.Sequence]int{},
		}
		m.start(t)
		// rounds takes every delivery that is due through whole attempts.
		rounds := func(t *rapid.T, n int, outcome *rapid.Generator[string]) {
			for range n {
				m.claim(t)
				for len(m.calls) > 0 {
					m.answer(t, m.calls[0].batch, outcome)
				}
				m.commit(t)
				m.wait(10 * time.Minute)
			}
		}
		withCall := func(act func(*rapid.T, *openCall)) func(*rapid.T) {
			return func(t *rapid.T) {
				if m.claim(t); len(m.calls) > 0 {
					act(t, m.calls[rapid.IntRange(0, len(m.calls)-1).Draw(t, "call")])
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "publish": m.publish, "claim": m.claim, "commit": m.commit, "revoke": m.revoke, "resume": m.resume, "restart": m.start,
			"redrive": m.withUnfinished(m.redrive), "discard": m.withUnfinished(m.discard),
			"answer": withCall(func(t *rapid.T, call *openCall) { m.answer(t, call.batch, outcome) }),
			"crash": withCall(func(_ *rapid.T, call *openCall) {
				m.window.Abort(call.batch, "crashed", m.now)
				m.blame(call)
			}),
			"refuse": withCall(func(_ *rapid.T, call *openCall) {
				m.window.Return(call.batch)
				m.end(call.batch)
			}),
			"answer late": func(t *rapid.T) {
				if len(m.sent) > 0 {
					m.answer(t, m.sent[rapid.IntRange(0, len(m.sent)-1).Draw(t, "batch")], outcome)
				}
			},
			"wait": func(t *rapid.T) {
				m.wait(time.Duration(rapid.SampledFrom([]int{1, 29, 30}).Draw(t, "seconds")) * time.Second)
			},
			"keep failing": func(t *rapid.T) { rounds(t, 3, rapid.Just(protocol.OutcomeFail)) },
		})

		// Whatever has happened, a resume and a healthy worker finish everything.
		m.wait(time.Hour)
		m.commit(t)
		m.resume(t)
		rounds(t, len(m.want)+1, rapid.Just(protocol.OutcomeAck))
		m.check(t)
		if i := slices.IndexFunc(m.want, func(e *expected) bool { return !e.over() }); i >= 0 {
			t.Fatalf("event %d is left %+v", i+1, m.want[i])
		}
	})
}
