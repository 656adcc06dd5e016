package record

import "time"

// Time is a point on a trace's clock, in nanoseconds. For traces that gotrace
// records, the clock is CLOCK_BOOTTIME.
type Time int64

// Sub returns the duration t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// A CorrelationID joins a call to the GPU work that it caused. It is unique
// within a trace, across processes too. Zero means none.
type CorrelationID uint64

// Kind is the shape of an event.
type Kind uint8

// The kinds of event. Later releases may add more; a Sink should pass over
// those it does not know.
const (
	Span    Kind = iota // lasts from Start to End
	Instant             // happens at Start
	Counter             // sets its track to Value at Start
)

// Flags qualify an event.
type Flags uint8

const (
	// Unfinished marks a span that had not ended when the trace did. Its End
	// is the last moment at which it was known to be open. For GPU work,
	// whose real start is then unknown too, Start is the earliest moment at
	// which it could have begun.
	Unfinished Flags = 1 << iota
	// Failed marks a call that returned an error.
	Failed
	// Repaired marks a span whose times were impossible as measured. Start
	// and End are then fit for display, and RawStart and RawEnd are kept.
	Repaired
	// Suspect marks a Repaired span whose measured duration cannot be true
	// and must stay out of sums.
	Suspect
	// Clipped marks a span that began before, or ended after, the window that
	// was kept.
	Clipped
)

// An Event is one call, range, GPU operation, instant or counter sample.
type Event struct {
	Kind     Kind
	Category Category
	Flags    Flags

	// Name is untrusted text of any length. It need not be valid UTF-8.
	Name  string
	Track *Track

	// Start and End are equal unless the event is a Span.
	Start, End Time
	// RawStart and RawEnd are set only when Flags has Repaired.
	RawStart, RawEnd Time

	// Correlation is shared by a call and the GPU work that it caused.
	Correlation CorrelationID
	// Caused is, on a call, how many GPU operations it caused, and Ordinal is,
	// on GPU work, which of those it is, from zero. Exporters draw an arrow
	// for each matching pair.
	Caused, Ordinal uint32

	// Value is a Counter's new value.
	Value float64
	Args  []Arg
}

// Duration returns how long the event lasted, after any repair.
func (e *Event) Duration() time.Duration { return e.End.Sub(e.Start) }

// Raw returns the event's times as they were measured.
func (e *Event) Raw() (start, end Time) {
	if e.Flags&Repaired != 0 {
		return e.RawStart, e.RawEnd
	}
	return e.Start, e.End
}

// Arg returns the value of the named argument, or the zero Value.
func (e *Event) Arg(name string) Value {
	for i := range e.Args {
		if e.Args[i].Name == name {
			return e.Args[i].Value
		}
	}
	return Value{}
}

// Clone returns a copy that stays valid after the source has reused e.
func (e *Event) Clone() Event {
	c := *e
	c.Args = append([]Arg(nil), e.Args...)
	return c
}

// A Sink consumes events, from one goroutine at a time.
//
// The source may reuse the Event and its Args once Write returns. The strings
// and the Track that it refers to never change and may be kept.
type Sink interface {
	Write(e *Event) error
}

// SinkFunc makes a function a Sink.
type SinkFunc func(e *Event) error

// Write calls f.
func (f SinkFunc) Write(e *Event) error { return f(e) }

// A Writer is a Sink that stores a trace.
type Writer interface {
	Sink
	// Checkpoint hands everything written so far to the underlying file, so
	// that it can be read even if Finish never comes. A non-nil run is stored
	// too, where the format allows, and replaces any earlier one.
	Checkpoint(run *Run) error
	// Finish stores the run's description and ends the trace. It does not
	// close the underlying file.
	Finish(run *Run) error
}
