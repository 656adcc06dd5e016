// Package overrun finds kernels whose recorded end lies far past the start of
// the next on their queue. Some GPUs report a few such durations, of up to
// seconds, and other recorders store them as they are.
//
// It is not part of the promised Go API.
package overrun

import (
	"time"

	"gotrace/record"
)

// A Source passes a trace's events to a sink each time that it is called.
type Source = func(record.Sink) (*record.Run, error)

// least is far above honest overlaps, which stay under a microsecond on one
// queue and a few with dependent launches.
const least = 100 * time.Microsecond

type queueKey struct {
	track *record.Track
	queue record.Value
}

// Repair returns a source in which such kernels are flagged Suspect, and end
// where the next began. It holds each queue's latest kernel back, so it sees
// an overrun when the kernel that follows in the file lies inside it.
func Repair(source Source) Source {
	return func(sink record.Sink) (*record.Run, error) {
		held := map[queueKey]*record.Event{}
		var order []*record.Event
		var lastKey queueKey
		var last *record.Event
		run, err := source(record.SinkFunc(func(e *record.Event) error {
			if e.Category != record.Kernel || e.Kind != record.Span || e.Flags != 0 {
				return sink.Write(e)
			}
			if key := (queueKey{e.Track, e.Arg(record.ArgQueue)}); key != lastKey {
				lastKey, last = key, held[key]
			}
			const maxQueues = 1 << 16
			switch {
			case last != nil:
				if overruns(last, e) {
					last.Flags = record.Repaired | record.Suspect
					last.RawStart, last.RawEnd, last.End = last.Start, last.End, e.Start
				}
				if err := sink.Write(last); err != nil {
					return err
				}
			case len(held) < maxQueues:
				last = new(record.Event)
				held[lastKey], order = last, append(order, last)
			default:
				return sink.Write(e)
			}
			args := append(last.Args[:0], e.Args...)
			*last = *e
			last.Args = args
			return nil
		}))
		for i := 0; err == nil && i < len(order); i++ {
			err = sink.Write(order[i])
		}
		if err != nil {
			return nil, err
		}
		return run, nil
	}
}

// overruns reports whether next lies within e, and most of e comes after it began.
func overruns(e, next *record.Event) bool {
	excess := e.End.Sub(next.Start)
	return next.Start > e.Start && next.End < e.End && excess > least && excess > next.Start.Sub(e.Start)
}
