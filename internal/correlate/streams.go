//go:build linux

package correlate

import (
	"fmt"

	"gotrace/record"
	"gotrace/record/wire"
)

// The handles that mean a stream without being one.
const (
	nullStream      = 0
	legacyStream    = 1
	perThreadStream = 2
)

// streams is a process's state for streams. They are numbered as they are
// created, since the runtime reuses handles.
type streams struct {
	byHandle map[uint64]*stream
	numbered int64
}

func (s *streams) init() { s.byHandle = map[uint64]*stream{nullStream: {name: "Default stream"}} }

// A stream has its tracks on each device that it has used. Only the null
// stream and a thread's own use more than one.
type stream struct {
	number  int64
	created record.Time
	name    string
	rows    []streamRows
}

type streamRows struct{ work, ranges *record.Track }

func (s *streams) newStream() *stream {
	s.numbered++
	return &stream{number: s.numbered}
}

func (p *Process) streamOf(t *thread, handle uint64, nullIsPerThread bool) *stream {
	if handle == legacyStream {
		handle = nullStream
	} else if t != nil && (handle == perThreadStream || handle == nullStream && nullIsPerThread) {
		if t.ownStream == nil {
			t.ownStream = p.newStream()
		}
		return t.ownStream
	}
	s := p.byHandle[handle]
	if s == nil {
		s = p.newStream()
		p.byHandle[handle] = s
	}
	return s
}

// queueStream stands in for the stream of work whose call is not known.
func (p *Process) queueStream(q *queue) *stream {
	if q.own == nil {
		q.own = p.newStream()
		if q.own.name = fmt.Sprint("Queue ", q.number); q.number == copyQueue {
			q.own.name = "Copy engines"
		}
	}
	return q.own
}

func (p *Process) rowsOf(s *stream, d *device) streamRows {
	info := p.deviceInfo(d)
	for _, rows := range s.rows {
		if rows.work.Device == info {
			return rows
		}
	}
	rows := streamRows{
		work:   &record.Track{Kind: record.StreamTrack, Process: p.info, Device: info, ID: s.number, Name: s.name},
		ranges: &record.Track{Kind: record.RangeTrack, Process: p.info, Device: info, ID: s.number},
	}
	s.rows = append(s.rows, rows)
	return rows
}

func (p *Process) streamCreated(_ *thread, _ *function, call *record.Event) {
	if handle := call.Args[0].Value.Uint(); handle > perThreadStream {
		s := p.newStream()
		s.created, p.byHandle[handle] = call.End, s
	}
}

// streamDestroyed forgets a handle, unless another thread's new stream has it already.
func (p *Process) streamDestroyed(_ *thread, _ *function, call *record.Event) {
	handle := call.Args[0].Value.Uint()
	if s := p.byHandle[handle]; s != nil && handle > perThreadStream && s.created <= call.Start {
		delete(p.byHandle, handle)
	}
}

func (p *Process) launchConfigured(t *thread, _ *function, call *record.Event) {
	t.configured = call.Arg("stream").Uint()
}

func (p *Process) onNameStream(r incoming, m *wire.Marker) {
	s := p.streamOf(r.thread, m.Range, false)
	s.name, s.rows = p.markerText(r, m), nil
}
