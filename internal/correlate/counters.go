//go:build linux

package correlate

import (
	"fmt"

	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/counters"
)

const (
	lostOverlapped = "counters of kernels that could not run alone"
	lostUnread     = "counters that were never read"
)

// counting is a process's state for hardware counters.
type counting struct {
	readings      map[uint32]*reading // that have yet to come, by ticket
	counterTracks map[counterKey]*record.Track
}

type counterKey struct {
	device *device
	name   string
}

// A reading is the counters of one kernel, which come a little after its end.
type reading struct {
	ticket uint32
	come   bool
	lost   string // why it has no values
	values []counters.Value
}

// Count gives the session the plan by which the agents count.
func (s *Session) Count(plan *counters.Plan) { s.plan = plan }

func (p *Process) expectCounters(ticket uint32) *reading {
	if p.plan == nil {
		return nil
	}
	if p.readings == nil {
		p.readings, p.counterTracks = map[uint32]*reading{}, map[counterKey]*record.Track{}
	}
	p.readings[ticket] = &reading{ticket: ticket, lost: lostUnread}
	return p.readings[ticket]
}

func (p *Process) onCounters(r incoming, w *wire.Counters) {
	text := wire.Tail[wire.Counters](r.bytes, w.Length)
	if w.Outcome == wire.CountersRefused {
		where := ""
		if d := p.device(r.ID); d != nil {
			where = fmt.Sprint(" on GPU ", p.deviceInfo(d).Index)
		}
		p.Gap("hardware counters are missing%s, because %s", where, text)
		return
	}
	reading := p.readings[r.ID]
	if reading == nil { // its packet was dropped, and counted as that
		return
	}
	delete(p.readings, r.ID)
	if reading.come = true; w.Outcome == wire.CountersOverlapped {
		reading.lost = lostOverlapped
	} else if values, ok := p.plan.Values(w.Group, text); ok && w.Outcome == 0 {
		reading.values, reading.lost = values, ""
	}
}

// addCounters gives a kernel its counters, and draws them over its time on their tracks.
func (p *Process) addCounters(kernel *record.Event, op *operation) {
	delete(p.readings, op.reading.ticket)
	if op.reading.lost != "" {
		p.run.Dropped[op.reading.lost]++
		return
	}
	addArg(kernel, "serialised", record.Bool(true))
	for _, v := range op.reading.values {
		key := counterKey{op.device, v.Name}
		if p.counterTracks[key] == nil {
			p.counterTracks[key] = &record.Track{Kind: record.CounterTrack, Process: p.info, Device: p.deviceInfo(op.device), Name: v.Name}
		}
		addArg(kernel, record.ArgCounterPrefix+v.Name, record.Float(v.Value))
		sample := record.Event{Kind: record.Counter, Category: record.Telemetry, Name: v.Name, Track: p.counterTracks[key]}
		sample.Start, sample.End, sample.Value = kernel.Start, kernel.Start, v.Value
		p.write(&sample)
		sample.Start, sample.End, sample.Value = kernel.End, kernel.End, 0
		p.write(&sample)
	}
}
