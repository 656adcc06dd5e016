// Package order is the one stage that puts events in order. It holds a bounded
// amount in memory and spills the rest to a temporary file.
package order

import (
	"cmp"
	"math"

	"gotrace/record"
)

// DefaultMemory is how many bytes of events a Stage holds by default.
const DefaultMemory = 96 << 20

// A Stage is a Sink that gives its events back by start and, of those that
// start together, the longer first. Remaining ties keep their order within
// calls and GPU work, and within the rest.
//
// It also links imported events, whose importers set only Correlation: unless
// some event came with Caused set, it numbers the GPU operations of each
// correlation id and gives their count to the first call with that id.
type Stage struct {
	byTime, byCorrelation sorter
	linked                bool
}

// New returns a Stage that holds about memory bytes of events, or DefaultMemory
// if that is zero. Close it when done.
func New(memory int) *Stage {
	memory = cmp.Or(memory, DefaultMemory) / 2
	return &Stage{byTime: sorter{limit: memory, key: timeKey}, byCorrelation: sorter{limit: memory, key: correlationKey}}
}

func timeKey(e *record.Event) key { return key{int64(e.Start), ^int64(e.End)} }

// correlationKey puts the GPU work of an id before its calls, each by start.
func correlationKey(e *record.Event) key {
	k := key{int64(e.Correlation), min(max(int64(e.Start), math.MinInt64/2), math.MaxInt64/2)}
	if e.Category.IsGPUWork() {
		k[1] += math.MinInt64 / 2
	} else {
		k[1] += math.MaxInt64/2 + 1
	}
	return k
}

// Write takes an event.
func (s *Stage) Write(e *record.Event) error {
	if e.Caused > 0 && !s.linked {
		s.linked = true
		if err := s.byCorrelation.drain(&s.byTime); err != nil {
			return err
		}
	}
	if !s.linked && e.Correlation != 0 && e.Kind == record.Span && (e.Category.IsCall() || e.Category.IsGPUWork()) {
		return s.byCorrelation.Write(e)
	}
	return s.byTime.Write(e)
}

// Drain writes all events to sink, which may change them, and leaves the Stage
// ready for another trace.
func (s *Stage) Drain(sink record.Sink) error {
	var id record.CorrelationID
	var operations uint32
	err := s.byCorrelation.drain(record.SinkFunc(func(e *record.Event) error {
		if e.Correlation != id {
			id, operations = e.Correlation, 0
		}
		if e.Category.IsGPUWork() {
			e.Ordinal = operations
			operations++
		} else {
			e.Caused, operations = operations, 0
		}
		return s.byTime.Write(e)
	}))
	if s.linked = false; err != nil {
		return err
	}
	return s.byTime.drain(sink)
}

// Close removes the temporary files.
func (s *Stage) Close() {
	s.byTime.close()
	s.byCorrelation.close()
}
