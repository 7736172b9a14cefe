package eventlog

import (
	"slices"

	"github.com/hostd/hostd/actors/outbox"
	"github.com/hostd/hostd/persistence"
)

const (
	causes persistence.Table = "e.cause"
	// usage counts the bytes of each plugin's events that are still kept.
	usage persistence.Table = "e.usage"
)

// Route is a queue that takes a contract's events, and the subscriber to wake for it.
type Route struct {
	Subscriber string
	Queue      outbox.QueueID
}

// Publication adds events to a commit. Nothing else may append to that commit
// before [Publication.Close], so that the nth event has the commit's nth sequence.
type Publication struct {
	// Publisher, if set before the first event, is the plugin that they count against.
	Publisher string
	weight    int64

	commit  *persistence.Commit
	events  []Event
	queued  map[Route]int64
	derived []derivation

	// The events from open on are a run that has no row yet, with these routes and bytes.
	open   int
	routes []Route
	bytes  int
}

// derivation links a parent to one child. The child's sequence is Distance
// before that of the row that holds the link.
type derivation struct {
	_        struct{} `cbor:",toarray"`
	Parent   persistence.Sequence
	Topic    Topic
	Distance int
}

// Publish returns an empty publication in commit.
func Publish(commit *persistence.Commit) *Publication {
	return &Publication{commit: commit, queued: map[Route]int64{}}
}

// Grow makes room for so many more events, which spares a batch the copying.
func (p *Publication) Grow(events int) { p.events = slices.Grow(p.events, events) }

// Add appends an event, with a delivery for each route. Parent is the sequence
// of the event that it derives from, or 0.
func (p *Publication) Add(event Event, routes []Route, parent persistence.Sequence) {
	if p.continues(&event, routes) {
		event.ID, event.Queues = p.events[p.open].ID, p.events[p.open].Queues
	} else {
		p.endRun()
		p.routes, event.ID.Topic = routes, TopicOf(p.commit.Partition, event.Contract)
		event.Queues = make([]outbox.QueueID, len(routes))
		for i, route := range routes {
			event.Queues[i] = route.Queue
			event.Queues[i].Ordered = event.OrderingKey != ""
		}
	}
	if parent != 0 {
		p.derived = append(p.derived, derivation{Parent: parent, Topic: event.ID.Topic, Distance: -len(p.events)})
	}
	p.events, p.bytes = append(p.events, event), p.bytes+len(event.Payload)+eventOverhead
	p.commit.Reserve()
}

// continues reports whether an event can join the open run.
func (p *Publication) continues(event *Event, routes []Route) bool {
	open := p.events[p.open:]
	return len(open) > 0 && len(open) < runEvents && p.bytes+len(event.Payload) <= runBytes &&
		event.Contract == open[0].Contract && event.OrderingKey == "" && open[0].OrderingKey == "" && slices.Equal(routes, p.routes)
}

func (p *Publication) endRun() {
	open := p.events[p.open:]
	if len(open) == 0 {
		return
	}
	first := &open[0]
	stored := &run{Contract: first.Contract, Queues: first.Queues, OrderingKey: first.OrderingKey, Events: detach(open, p.bytes), Publisher: p.Publisher}
	row := persistence.Encode(stored)
	p.commit.FillDecoded(events, first.ID.Topic.key(), row, stored)
	p.weight += persistence.Weight("", row)
	for i, route := range p.routes {
		p.queued[Route{route.Subscriber, first.Queues[i]}] += int64(len(open))
	}
	p.open, p.bytes = len(p.events), 0
}

// detach copies events of about size bytes, so that the journal keeps none of their publisher's buffers.
func detach(events []Event, size int) []Event {
	events, buffer := slices.Clone(events), make([]byte, 0, size)
	keep := func(field []byte) []byte {
		start := len(buffer)
		buffer = append(buffer, field...)
		return slices.Clip(buffer[start:])
	}
	for i := range events {
		e := &events[i]
		e.Payload, e.Causation, e.Correlation = keep(e.Payload), keep(e.Causation), keep(e.Correlation)
	}
	return events
}

// Close adds the last run, the counts of unfinished work, and the links from
// parents to children. Parents of about the same age share a row, so a batch costs one.
func (p *Publication) Close() {
	p.endRun()
	if p.Publisher != "" && p.weight > 0 {
		p.commit.Add(usage, p.Publisher, p.weight)
	}
	for route, count := range p.queued {
		Count(p.commit, route.Queue, InLog, count)
	}
	byAge := map[persistence.Sequence][]derivation{}
	for _, d := range p.derived {
		byAge[causeBucket(d.Parent)] = append(byAge[causeBucket(d.Parent)], d)
	}
	position := len(p.events)
	for bucket, links := range byAge {
		for i := range links {
			links[i].Distance += position
		}
		p.commit.Append(causes, bucket.Key(), persistence.Encode(links))
		position++
	}
}

// Usage returns the bytes of the events that a plugin has published and that are still kept.
func Usage(r *persistence.Reader, pluginID string) int64 {
	used, _ := r.Get(usage, pluginID).Tally()
	return used
}

// causeBucket groups events by the 128 ms in which they were committed.
func causeBucket(parent persistence.Sequence) persistence.Sequence { return parent >> 19 }

// Events returns the events with their ids, given the sequence that the commit returned.
func (p *Publication) Events(first persistence.Sequence) []Event {
	for i := range p.events {
		p.events[i].ID.Sequence = first + persistence.Sequence(i)
	}
	return p.events
}

// Routes returns the routes that gained work.
func (p *Publication) Routes() []Route {
	routes := make([]Route, 0, len(p.queued))
	for route := range p.queued {
		routes = append(routes, route)
	}
	return routes
}

// Children returns the events that were derived from parent, in commit order.
func Children(r *persistence.Reader, parent ID) (children []ID) {
	for seq, row := range r.Log(causes, causeBucket(parent.Sequence).Key(), parent.Sequence) {
		var links []derivation
		r.Decode(row, &links)
		for _, link := range links {
			if link.Parent == parent.Sequence {
				children = append(children, ID{Topic: link.Topic, Sequence: seq - persistence.Sequence(link.Distance)})
			}
		}
	}
	return children
}
