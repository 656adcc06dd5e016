// Package flight keeps the latest events of a long run in bounded memory, and
// decides when they are worth writing.
package flight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gotrace/internal/eventcodec"
	"gotrace/record"
)

// blockBytes, before compression, is the step in which old events go.
const blockBytes = 128 << 10

// A Buffer is a Sink that keeps the events of the last while, compressed.
type Buffer struct {
	last   time.Duration
	limit  int
	blocks []block
	bytes  int
	open   eventcodec.Encoder
	// latest is the counters' values in the open block, and before theirs before the first.
	latest, before samples
	// lost is the latest end among the events that went for want of memory.
	lost record.Time
}

// A block keeps its counters' last values beside it, so that a counter that
// seldom changes outlasts the block.
type block struct {
	eventcodec.Block
	counters samples
}

type samples map[*record.Track]sample

type sample struct {
	name     string
	category record.Category
	at       record.Time
	value    float64
}

func (s samples) note(e *record.Event) {
	if old, ok := s[e.Track]; !ok || old.at <= e.Start {
		s[e.Track] = sample{e.Name, e.Category, e.Start, e.Value}
	}
}

func (s samples) oldestFirst() []*record.Track {
	return slices.SortedFunc(maps.Keys(s), func(a, b *record.Track) int { return cmp.Compare(s[a].at, s[b].at) })
}

// maxCounters bounds the counters that are remembered, however many processes come and go.
const maxCounters = 4096

func (k *block) size() int {
	const sampleBytes = 96 // in a map
	return k.Size() + sampleBytes*len(k.counters)
}

// NewBuffer returns a Buffer for that much time, within that many bytes.
func NewBuffer(last time.Duration, limit int) *Buffer {
	return &Buffer{last: last, limit: limit, latest: samples{}, before: samples{}}
}

// Write implements [record.Sink].
func (b *Buffer) Write(e *record.Event) error {
	if e.Kind == record.Counter {
		b.latest.note(e)
	}
	err := b.open.Write(e)
	if b.open.Size() >= min(blockBytes, b.limit/4) {
		b.seal()
	}
	return err
}

func (b *Buffer) seal() {
	if b.open.Len() == 0 {
		return
	}
	sealed := block{b.open.Block(), b.latest}
	b.blocks, b.bytes, b.latest = append(b.blocks, sealed), b.bytes+sealed.size(), samples{}
	for b.bytes > b.limit && len(b.blocks) > 1 {
		b.lost = max(b.lost, b.blocks[0].End)
		b.dropOldest()
	}
}

func (b *Buffer) dropOldest() {
	if maps.Copy(b.before, b.blocks[0].counters); len(b.before) > maxCounters {
		for _, track := range b.before.oldestFirst()[:len(b.before)-maxCounters/2] {
			delete(b.before, track)
		}
	}
	b.bytes -= b.blocks[0].size()
	b.blocks[0] = block{}
	b.blocks = b.blocks[1:]
}

// Expire lets go of what is too old at time now.
func (b *Buffer) Expire(now record.Time) {
	for len(b.blocks) > 0 && now.Sub(b.blocks[0].End) > b.last {
		b.dropOldest()
	}
}

// A Snapshot is what a Buffer held at one moment. Any goroutine may replay it.
type Snapshot struct {
	record.Window
	// Shortened is set when memory, not time, bounded the window.
	Shortened bool
	blocks    []block
	before    samples
}

// Snapshot returns the events that ended between since and now, or as many of
// the latest as are kept, followed by those that unfinished writes.
func (b *Buffer) Snapshot(since, now record.Time, unfinished func(record.Sink)) *Snapshot {
	b.seal()
	var extra eventcodec.Encoder
	unfinished(&extra)
	s := &Snapshot{Window: record.Window{Start: max(since, now-record.Time(b.last)), End: now}}
	s.blocks, s.before = slices.Clone(b.blocks), maps.Clone(b.before)
	if s.Shortened = b.lost > s.Start; s.Shortened {
		s.Start = min(b.lost+1, now)
	}
	if extra.Len() > 0 {
		s.blocks = append(s.blocks, block{Block: extra.Block()})
	}
	return s
}

// Replay writes the snapshot's events to sink. Spans that began before the
// window are clipped to it, and each counter starts with the value that it had.
func (s *Snapshot) Replay(sink record.Sink) error {
	// A thread's clipped spans come innermost first. Each starts a nanosecond
	// before the last, so that they still nest.
	clipped := map[*record.Track]record.Time{}
	earlier := maps.Clone(s.before)
	keep := record.SinkFunc(func(e *record.Event) error {
		switch {
		case e.Kind == record.Counter && e.End < s.Start:
			earlier.note(e)
			return nil
		case e.End < s.Start:
			return nil
		case e.Start < s.Start:
			start := s.Start
			if e.Track.Nested {
				clipped[e.Track]++
				start -= clipped[e.Track]
			}
			e.Start, e.Flags = start, e.Flags|record.Clipped
		}
		return sink.Write(e)
	})
	var decoder eventcodec.Decoder
	for _, k := range s.blocks {
		if err := decoder.Decode(k.Block, keep); err != nil {
			return err
		}
	}
	for _, track := range earlier.oldestFirst() {
		c := earlier[track]
		e := record.Event{Kind: record.Counter, Category: c.category, Name: c.name, Track: track, Start: s.Start, End: s.Start, Value: c.value}
		if err := sink.Write(&e); err != nil {
			return err
		}
	}
	return nil
}
