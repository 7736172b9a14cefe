package subscriber

import (
	"context"
	"math"
	"slices"

	"github.com/hostd/hostd/actors/eventlog"
	"github.com/hostd/hostd/actors/outbox"
	"github.com/hostd/hostd/actors/workspace"
	"github.com/hostd/hostd/internal/tracing"
	"github.com/hostd/hostd/persistence"
)

const (
	// What one slot may have in memory from the log, and again from rows, so
	// that fresh deliveries and retried ones never crowd each other out.
	windowItems = 512
	windowBytes = 1 << 20
	// scanBudget is how many events of a topic one look at it passes over.
	scanBudget = 4096
	// itemOverhead is the most that a delivery takes in a frame besides its payload.
	itemOverhead = 512

	never = math.MaxInt64
)

// entry is what the window carries for one delivery.
type entry struct {
	*eventlog.Event
	// standing is the authority under which it was loaded. Nothing commits for
	// it once that generation has passed.
	standing *workspace.Standing
	hasRow   bool
	// attempt is the span of the latest call, which the events that it publishes go under.
	attempt tracing.Parent
}

type (
	item  = outbox.Item[entry]
	batch = outbox.Batch[entry]
)

// ledger is a subscriber's place in the journal. The actor lends it to one step at a time.
type ledger struct {
	*Subscribers
	key
	token   uint64
	cursors map[outbox.QueueID]*cursor
	// dropped are the queues that were reset during this step.
	dropped []outbox.QueueID
}

// cursor is how far one queue has been loaded into the window.
type cursor struct {
	generation uint64
	// start is the queue's progress when it was first read, or nil before that.
	start *outbox.Progress
	read  persistence.Sequence
	// unread is set if the log may hold more for the queue than has been read.
	unread bool
	// nextDue is no later than any due row that is not loaded.
	nextDue int64

	// open and rows are what the window holds from the log, in order, and from rows.
	open               []persistence.Sequence
	rows               map[persistence.Sequence]bool
	logBytes, rowBytes int
}

// held is how much a slot has in the window from one source.
type held struct{ items, bytes int }

func (h *held) add(items, bytes int) { h.items, h.bytes = h.items+items, h.bytes+bytes }

func (h *held) hasRoom() bool { return h.items < windowItems && h.bytes < windowBytes }

// openLedger takes over from any earlier incarnation, and finds the unfinished queues.
func (s *Subscribers) openLedger(ctx context.Context, k key) (*ledger, error) {
	l := &ledger{Subscribers: s, key: k, cursors: map[outbox.QueueID]*cursor{}}
	takeover := persistence.Commit{Partition: k.workspace, Essential: true}
	takeover.Replace(tokens, k.name, nil)
	if _, err := s.journal.Commit(&takeover); err != nil {
		return nil, err
	}
	view, err := s.Workspaces.View(ctx, k.workspace)
	if err != nil {
		return nil, err
	}
	return l, s.journal.Read(k.workspace, func(r *persistence.Reader) error {
		l.token = r.Get(tokens, k.name).Version
		for _, backlog := range l.backlogs(r, view) {
			l.cursor(backlog.Queue)
		}
		return nil
	})
}

// backlogs returns what is unfinished in all of the subscriber's versions and contracts.
func (l *ledger) backlogs(r *persistence.Reader, view *workspace.View) (all []eventlog.Backlog) {
	for _, standing := range view.Subscriptions(func(s *workspace.Standing) bool { return s.Subscriber == l.name }) {
		all = append(all, eventlog.Backlogs(r, standing.Slot)...)
	}
	return all
}

func (l *ledger) cursor(queue outbox.QueueID) *cursor {
	if l.cursors[queue] == nil {
		l.cursors[queue] = &cursor{unread: true, rows: map[persistence.Sequence]bool{}}
	}
	return l.cursors[queue]
}

// reset forgets what was loaded from a queue, here and in the window.
func (l *ledger) reset(queue outbox.QueueID, generation uint64) {
	delete(l.cursors, queue)
	l.cursor(queue).generation = generation
	l.dropped = append(l.dropped, queue)
}

// refresh returns the live authority, and resets the queues that have lost theirs.
func (l *ledger) refresh(ctx context.Context) (*workspace.View, error) {
	view, err := l.Workspaces.View(ctx, l.workspace)
	if err != nil {
		return nil, err
	}
	for queue, c := range l.cursors {
		if generation := view.Standing(queue.Slot).Generation; generation != c.generation {
			l.reset(queue, generation)
		}
	}
	return view, nil
}

// learn brings the cursors up to a commit that has been made.
func (l *ledger) learn(t *txn) {
	for queue := range t.disturbed {
		l.reset(queue, t.view.Standing(queue.Slot).Generation)
	}
	for _, d := range t.written {
		if d.Due != 0 {
			c := l.cursor(d.Queue)
			c.nextDue = min(c.nextDue, d.Due)
		}
	}
}

// release forgets items that have left the window.
func (l *ledger) release(items []*item) {
	for _, it := range items {
		c := l.cursors[it.Stored.Queue]
		if it.Event.hasRow {
			delete(c.rows, it.Sequence)
			c.rowBytes -= it.Size
			continue
		}
		c.logBytes -= it.Size
		if i, found := slices.BinarySearch(c.open, it.Sequence); found {
			copy(c.open[1:], c.open[:i]) // They mostly leave in order, and then nothing moves.
			c.open = c.open[1:]
		}
	}
}
