package eventlog

import (
	"cmp"
	"iter"
	"slices"

	"github.com/hostd/hostd/actors/outbox"
	"github.com/hostd/hostd/persistence"
)

// events holds runs, by topic and the sequence of the run's last event.
const events persistence.Table = "e"

// A run ends at this many events or bytes, which keeps it cheap to read one of them. It also
// fits in one of Badger's blocks, and a row that does not is copied twice more into each table.
const (
	runEvents = 32
	runBytes  = 3800
	// eventOverhead is about what an event takes in a run besides its payload.
	eventOverhead = 48
)

// run is one row of a topic: events with consecutive sequences and the same
// queues. A key costs more than the event under it, so a batch takes few.
type run struct {
	Contract string           `cbor:"1,keyasint"`
	Queues   []outbox.QueueID `cbor:"2,keyasint,omitempty"`
	// An event with an ordering key is always looked up singly, and so is alone in its run.
	OrderingKey string  `cbor:"3,keyasint,omitempty"`
	Events      []Event `cbor:"4,keyasint"`
	// Publisher is the plugin whose quota the run counts against, if any.
	Publisher string `cbor:"5,keyasint,omitempty"`
}

// readRun returns the events of a row.
func readRun(r *persistence.Reader, topic Topic, row persistence.Row) []Event {
	var stored run
	if shared, ok := row.Decoded.(*run); ok {
		stored = *shared
		stored.Events = slices.Clone(shared.Events)
	} else {
		r.Decode(row, &stored)
	}
	return stored.unfold(topic, row)
}

// unfold returns the run's events, each with what it shares with the others.
func (stored *run) unfold(topic Topic, row persistence.Row) []Event {
	first := persistence.Sequence(persistence.ParseNumber(row.Key[len(topic.key()):])) + 1 - persistence.Sequence(len(stored.Events))
	for i := range stored.Events {
		e := &stored.Events[i]
		e.ID, e.Contract, e.Queues, e.OrderingKey = ID{topic, first + persistence.Sequence(i)}, stored.Contract, stored.Queues, stored.OrderingKey
	}
	return stored.Events
}

// Load returns an event, or nil if there is none with that id.
func Load(r *persistence.Reader, id ID) *Event {
	for _, event := range runAt(r, id) {
		if event.ID == id {
			return &event
		}
	}
	return nil
}

// runAt returns the first run that ends at id or later.
func runAt(r *persistence.Reader, id ID) []Event {
	if row := r.Get(events, id.Topic.key()+id.Sequence.Key()); row.Exists() {
		return readRun(r, id.Topic, row)
	}
	for row := range r.Scan(events, id.Topic.key(), id.Sequence.Key()) {
		return readRun(r, id.Topic, row)
	}
	return nil
}

// Read yields a topic's events that are later than after, in commit order.
func Read(r *persistence.Reader, topic Topic, after persistence.Sequence) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		for _, row := range r.Log(events, topic.key(), after) {
			found := readRun(r, topic, row)
			for i := range found {
				if found[i].ID.Sequence > after && !yield(&found[i]) {
					return
				}
			}
		}
	}
}

// Latest returns the ids of a workspace's newest events up to a sequence, newest
// first. It reads at most limit rows of each topic, however long the log is.
func Latest(r *persistence.Reader, upTo persistence.Sequence, limit int) (ids []ID) {
	for topic, found := nextTopic(r, 0); found; topic, found = nextTopic(r, topic+1) {
		ids = append(ids, LatestOf(r, topic, upTo, limit)...)
	}
	slices.SortFunc(ids, func(a, b ID) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return ids[:min(len(ids), limit)]
}

// LatestOf is [Latest] for one topic.
func LatestOf(r *persistence.Reader, topic Topic, upTo persistence.Sequence, limit int) (ids []ID) {
	// The run that holds upTo may end after it.
	from := max(upTo, upTo+runEvents-1)
	for row := range r.ScanBack(events, topic.key(), from.Key()) {
		for _, event := range slices.Backward(readRun(r, topic, row)) {
			if event.ID.Sequence > upTo {
				continue
			}
			if ids = append(ids, event.ID); len(ids) == limit {
				return ids
			}
		}
	}
	return ids
}

// nextTopic returns the first topic, from one on, that holds an event.
func nextTopic(r *persistence.Reader, from Topic) (Topic, bool) {
	for row := range r.Scan(events, "", from.key()) {
		return Topic(persistence.ParseNumber(row.Key)), true
	}
	return 0, false
}
