package chrome

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/jsonstream"
	"gotrace/record"
)

// maxOpen bounds the "B" events that wait for their end.
const maxOpen = 1 << 16

// maxHeld bounds the GPU events that wait to learn their process.
const maxHeld = 1 << 14

// describePlain makes the current event, of no known tool, the builder's.
func (r *reader) describePlain(start, end int64) {
	f := &r.event
	e := r.Span(record.Marker, r.Intern(f.name), r.thread(r.process()), start, end)
	if f.phase == 'i' || f.phase == 'I' {
		e.Kind = record.Instant
	}
	f.args.GetObject().Visit(r.copyArg)
}

func (r *reader) plain(start, end int64) error {
	// Kineto frames its trace with events in processes that do not exist.
	if pid := string(r.event.pid.GetStringBytes()); pid == "Spans" || pid == "Traces" || string(r.event.name) == "Record Window End" {
		return nil
	}
	r.describePlain(start, end)
	return r.Emit()
}

func (r *reader) beginOrEnd(at int64) error {
	track := r.thread(r.process())
	stack := r.open[track]
	if r.event.phase == 'B' {
		if r.opened++; r.opened > maxOpen {
			return r.json.Errorf("more ranges are open at once than the limit of %d; check that each \"B\" event has its \"E\"", maxOpen)
		}
		r.describePlain(at, at)
		r.open[track] = append(stack, r.Event.Clone())
		return nil
	}
	if len(stack) == 0 {
		return nil
	}
	r.opened--
	r.Event, r.open[track] = stack[len(stack)-1], stack[:len(stack)-1]
	r.Event.End = record.Time(at)
	r.event.args.GetObject().Visit(r.copyArg)
	return r.Emit()
}

// closeOpen writes the ranges that never ended.
func (r *reader) closeOpen() error {
	events := slices.Concat(slices.Collect(maps.Values(r.open))...)
	slices.SortStableFunc(events, func(a, b record.Event) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Track.ID, b.Track.ID))
	})
	for i := range events {
		e := &events[i]
		e.Flags, e.End = record.Unfinished, max(e.Start, r.Run.End)
		if err := r.Write(e); err != nil {
			return err
		}
	}
	return nil
}

// counter writes a sample for each series of a "C" event.
func (r *reader) counter(at int64) (err error) {
	f := &r.event
	if r.Run.Recorder == "rpd" {
		return r.rpdCounter(at)
	}
	series := f.args.GetObject()
	series.Visit(func(key []byte, v *fastjson.Value) {
		value, parseErr := strconv.ParseFloat(string(jsonstream.Text(nil, v)), 64)
		if err != nil || parseErr != nil {
			return
		}
		name := r.Intern(f.name)
		if series.Len() > 1 {
			name = strings.TrimSpace(name + " " + string(key))
		}
		track := r.Track(record.Track{Kind: record.CounterTrack, Process: r.process(), Name: name})
		e := r.Instant(record.Other, name, track, at)
		e.Kind, e.Value = record.Counter, value
		err = r.Emit()
	})
	return err
}

// Kineto and rpd put a device's number where a GPU event's process belongs,
// and the event may come before any from the host. Such events are held, in
// a process with no id yet, until the first host event gives it one.

// gpuOwner returns the process of GPU events that name none.
func (r *reader) gpuOwner() *record.Process {
	if r.host == nil {
		r.host = r.Process(0)
		r.host.Rank = r.kineto.rank
		r.held = []record.Event{}
	}
	return r.host
}

// hostProcess returns the current host event's process, and lets go of any
// held events.
func (r *reader) hostProcess() (*record.Process, error) {
	if r.held != nil {
		r.host.PID = int(r.id(r.event.pid))
		return r.host, r.release()
	}
	p := r.process()
	if r.host == nil {
		r.host, p.Rank = p, r.kineto.rank
	}
	return p, nil
}

// emitGPU writes the builder's Event, or holds it.
func (r *reader) emitGPU() error {
	if r.held == nil {
		return r.Emit()
	}
	if r.held = append(r.held, r.Event.Clone()); len(r.held) < maxHeld {
		return nil
	}
	return r.release()
}

func (r *reader) release() error {
	held := r.held
	r.held = nil
	for i := range held {
		if err := r.Write(&held[i]); err != nil {
			return err
		}
	}
	return nil
}
