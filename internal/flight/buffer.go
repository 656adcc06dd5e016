// Package flight keeps the latest events of a long run in bounded memory, and
// decides when they are worth writing.
package flight

import (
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
	blocks []eventcodec.Block
	bytes  int
	open   eventcodec.Encoder
	// lost is the latest end among the events that went for want of memory.
	lost record.Time
}

// NewBuffer returns a Buffer for that much time, within that many bytes.
func NewBuffer(last time.Duration, limit int) *Buffer { return &Buffer{last: last, limit: limit} }

// Write implements [record.Sink].
func (b *Buffer) Write(e *record.Event) error {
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
	block := b.open.Block()
	b.blocks, b.bytes = append(b.blocks, block), b.bytes+block.Size()
	for b.bytes > b.limit && len(b.blocks) > 1 {
		b.lost = max(b.lost, b.blocks[0].End)
		b.dropOldest()
	}
}

func (b *Buffer) dropOldest() {
	b.bytes -= b.blocks[0].Size()
	b.blocks[0] = eventcodec.Block{}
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
	blocks    []eventcodec.Block
}

// Snapshot returns the events that ended between since and now, or as many of
// the latest as are kept, followed by those that unfinished writes.
func (b *Buffer) Snapshot(since, now record.Time, unfinished func(record.Sink)) *Snapshot {
	b.seal()
	var extra eventcodec.Encoder
	unfinished(&extra)
	s := &Snapshot{Window: record.Window{Start: max(since, now-record.Time(b.last)), End: now}, blocks: slices.Clone(b.blocks)}
	if s.Shortened = b.lost > s.Start; s.Shortened {
		s.Start = min(b.lost+1, now)
	}
	if extra.Len() > 0 {
		s.blocks = append(s.blocks, extra.Block())
	}
	return s
}

// Replay writes the snapshot's events to sink. Spans that began before the
// window are clipped to it, and each counter starts with the value that it had.
func (s *Snapshot) Replay(sink record.Sink) error {
	// A thread's clipped spans come innermost first. Each starts a nanosecond
	// before the last, so that they still nest.
	clipped := map[*record.Track]record.Time{}
	earlier := map[*record.Track]record.Event{}
	keep := record.SinkFunc(func(e *record.Event) error {
		switch {
		case e.Kind == record.Counter && e.End < s.Start:
			earlier[e.Track] = e.Clone()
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
	for _, block := range s.blocks {
		if err := decoder.Decode(block, keep); err != nil {
			return err
		}
	}
	for _, e := range earlier {
		e.Start, e.End = s.Start, s.Start
		if err := sink.Write(&e); err != nil {
			return err
		}
	}
	return nil
}
