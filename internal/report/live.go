package report

import "gotrace/analysis/summary"

// Live is the state of a recording that is still running.
type Live struct {
	Name            string
	PID             int
	Recording       bool
	Events, Dropped int64
	Unfinished      *summary.Result // nil unless it was asked for
}

// Document reports on it.
func (l Live) Document() *Document {
	const top = 20
	d, state := &Document{}, "paused"
	if l.Recording {
		state = "recording"
	}
	d.line(normal, "%s: %s; pid %d; %s so far, %s dropped", l.Name, state, l.PID, plural(l.Events, "event"), count(l.Dropped))
	switch r := l.Unfinished; {
	case r == nil:
	case len(r.InFlight) > 0:
		d.inFlight(r, "now", top)
	case l.Recording:
		d.detail("no call or GPU work is unfinished")
	default:
		d.detail("calls and GPU work that began while paused are not seen")
	}
	return d
}
