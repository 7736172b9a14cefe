package eventlog

import (
	"github.com/google/uuid"

	"github.com/hostd/hostd/actors/graph"
	"github.com/hostd/hostd/actors/outbox"
	"github.com/hostd/hostd/persistence"
)

const backlogs persistence.Table = "e.backlog"

// Place is where an unfinished delivery is kept.
type Place string

// The places. A delivery starts in the log, and gets a row if it needs one.
const (
	InLog     Place = "l"
	InWaiting Place = "w"
	InParked  Place = "p"
)

// Backlog counts one queue's unfinished deliveries in one place. It is written
// in the commits that make and finish them, so it is exact at any size, and it
// is the index of due work that start-up reads.
type Backlog struct {
	Queue outbox.QueueID
	Place Place
	Count int64
	// Since is no later than the first of them, if they are in the log.
	Since persistence.Sequence
}

// Count changes a backlog.
func Count(commit *persistence.Commit, queue outbox.QueueID, place Place, delta int64) {
	commit.Add(backlogs, queue.Key()+string(place), delta)
}

// BacklogOf returns one backlog, which may be empty.
func BacklogOf(r *persistence.Reader, queue outbox.QueueID, place Place) Backlog {
	return parseBacklog(r.Get(backlogs, queue.Key()+string(place)))
}

// Backlogs returns a slot's backlogs that are not empty, oldest epoch first.
func Backlogs(r *persistence.Reader, slot graph.Slot) []Backlog {
	return scanBacklogs(r, persistence.Number(uint64(slot)))
}

// WorkspaceBacklogs returns every slot's backlogs that are not empty.
func WorkspaceBacklogs(r *persistence.Reader) []Backlog { return scanBacklogs(r, "") }

func scanBacklogs(r *persistence.Reader, prefix string) (found []Backlog) {
	for row := range r.ScanBusy(backlogs, prefix) {
		found = append(found, parseBacklog(row))
	}
	return found
}

// Unfinished counts a slot's unfinished deliveries in one epoch.
func Unfinished(r *persistence.Reader, slot graph.Slot, epoch uint64) (count int64) {
	for row := range r.ScanBusy(backlogs, persistence.Number(uint64(slot))+persistence.Number(epoch)) {
		count += parseBacklog(row).Count
	}
	return count
}

// AllBacklogs returns every backlog that is not empty, by workspace.
func AllBacklogs(journal *persistence.Journal) (map[uuid.UUID][]Backlog, error) {
	all := map[uuid.UUID][]Backlog{}
	err := journal.Each(backlogs, func(workspace uuid.UUID, row persistence.Row) {
		all[workspace] = append(all[workspace], parseBacklog(row))
	})
	return all, err
}

func parseBacklog(row persistence.Row) Backlog {
	queue, place := outbox.ParseQueueID(row.Key)
	count, since := row.Tally()
	return Backlog{Queue: queue, Place: Place(place), Count: count, Since: since}
}
