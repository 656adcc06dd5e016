//go:build linux

package correlate

import (
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// What can be wrong with a GPU operation's times, as the trace names it.
const (
	faultUncollected = "times not collected"
	faultReversed    = "ended before it started"
	faultWild        = "impossibly long"
	faultEarly       = "started before its launch"
	faultOverlap     = "overlapped the one before"
)

const (
	// skew is more than GPU and host clocks are known to disagree by (209 µs).
	skew = 1_000_000
	// jitter is more than neighbours in a queue are known to overlap by (568 ns).
	jitter = 1_000
	// clockPatience is how long an operation waits for a clock reading after it.
	clockPatience = 500_000_000
)

type times struct {
	start, end       record.Time
	rawStart, rawEnd record.Time
	fault            string // the first that was found
	flags            record.Flags
}

func (t *times) blame(fault string) {
	if t.fault == "" {
		t.fault = fault
	}
}

func (t *times) shiftTo(start record.Time) { t.start, t.end = start, t.end+start-t.start }

// rawTimes returns a completed operation's times on the host's clock.
func (op *operation) rawTimes() (start, end record.Time, ok bool) {
	first, last := op.cell.Start, op.cell.End
	switch clock := &op.device.clock; {
	case !ringbuf.Completed(op.cell) || first == 0 && last == 0:
		return 0, 0, false
	case op.cell.Outcome == wire.CellHostClock:
		return record.Time(first), record.Time(last), true
	case clock.Usable():
		return clock.Time(first), clock.Time(last), true
	}
	return 0, 0, false
}

// timesOf returns the times of an operation that has ended, made fit to show.
// Unless forced, it is not ready until the records of that moment have come.
func (p *Process) timesOf(q *queue, at int, force bool) (t times, ready bool) {
	op := &q.pending[at]
	earliest := op.submitted
	if op.cause != nil {
		earliest = op.cause.start + 1 // a viewer drops an arrow that points backwards
	}
	var measured bool
	t.rawStart, t.rawEnd, measured = op.rawTimes()
	t.start, t.end = t.rawStart, t.rawEnd
	if !measured {
		t.start = max(op.submitted, q.lastEnd)
		return times{t.start, t.start, t.start, t.start, faultUncollected, record.Suspect}, true
	}
	// The cell was read some time after p.now, so the clock is asked before an end is called wild.
	wild := t.end > p.now+skew && t.end > p.options.Now()+skew || t.start < earliest-1000*skew
	if !force && !wild && (t.end > p.drained ||
		op.cell.Outcome != wire.CellHostClock && !op.device.clock.Covers(op.cell.End) && p.now-t.end < clockPatience) {
		return t, false
	}

	latest := max(p.now, t.end)
	if wild {
		latest = p.now
	}
	if at+1 < len(q.pending) {
		if next := &q.pending[at+1]; next.ordered && next.cell != nil && t.end-t.start > skew {
			if start, _, ok := next.rawTimes(); ok && start >= t.start && t.end > start+skew {
				wild, latest = true, min(start, latest)
			}
		}
	}
	switch {
	case t.end < t.start:
		t.fault, t.flags = faultReversed, record.Suspect
		t.start = min(max(t.start, earliest), max(p.now, earliest))
		t.end = t.start
	case wild:
		t.fault, t.flags = faultWild, record.Suspect
		if t.start < earliest || t.start > latest {
			t.start = max(earliest, q.lastEnd)
		}
		// Its true end is not known, and a long one would push the work behind it aside.
		t.end = t.start
	}
	if t.start < earliest {
		t.blame(faultEarly)
		if earliest-t.start > skew && t.end > earliest {
			t.start = earliest // no clock is that far out, so the end is as good as any
		} else {
			t.shiftTo(earliest)
		}
	}
	if overlap := q.lastEnd - t.start; op.ordered && at == q.first && overlap > 0 && overlap <= skew {
		t.blame(faultOverlap)
		if overlap <= jitter && q.lastEnd < t.end {
			t.start = q.lastEnd
		} else {
			t.shiftTo(q.lastEnd)
		}
	}
	return t, true
}
