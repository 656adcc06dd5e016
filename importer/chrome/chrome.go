// Package chrome reads Chrome trace JSON as gotrace, Kineto (PyTorch's
// profiler), rocprof and rpd write it. Events of any other writer become
// ranges on their threads.
//
// It is not part of the promised Go API; use package importer.
package chrome

import (
	"errors"
	"hash/fnv"
	"io"
	"strings"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/build"
	"gotrace/importer/internal/jsonstream"
	"gotrace/internal/chromekeys"
	"gotrace/record"
)

// fields are the members of one element of traceEvents.
type fields struct {
	phase         byte
	category      []byte
	name          []byte
	pid, tid      *fastjson.Value
	ts, dur, args *fastjson.Value
	extra         *fastjson.Value
}

type threadKey struct{ pid, tid int64 }

type reader struct {
	*build.Builder
	json    *jsonstream.Reader
	scratch []byte
	event   fields

	// Names from metadata events. Those that come late reach only the Run.
	processNames map[int64]string
	threadNames  map[threadKey]string
	open         map[*record.Track][]record.Event // "B" events that await their "E"
	opened       int

	own    *own
	kineto kineto
	// host owns GPU events that do not say which process they belong to.
	host *record.Process
	held []record.Event
}

// Read passes the events of a Chrome JSON trace to sink.
func Read(src io.Reader, sink record.Sink) (*record.Run, error) {
	r := &reader{
		Builder:      build.New("", sink),
		json:         jsonstream.NewReader(src),
		scratch:      make([]byte, 0, 4096),
		processNames: map[int64]string{},
		threadNames:  map[threadKey]string{},
		open:         map[*record.Track][]record.Event{},
		kineto:       kineto{rank: record.NoRank},
	}
	r.Describe = r.kineto.describe
	err := r.document()
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		if flushErr := errors.Join(r.release(), r.closeOpen()); flushErr != nil {
			err = flushErr
		}
	}
	run, err := r.Finish(err)
	if err != nil {
		return nil, err
	}
	if r.own != nil {
		return r.own.describe(run), nil
	}
	if run.Recorder == "" {
		run.Recorder = "chrome"
	}
	for i := range run.Processes {
		p := &run.Processes[i]
		if p.Name == "" && run.Recorder != "rocprof" {
			p.Name = r.processNames[int64(p.PID)]
		}
		if p.Rank == record.NoRank {
			p.Rank = r.kineto.rank
		}
	}
	return run, nil
}

func (r *reader) document() error {
	first, err := r.json.Peek()
	if err != nil {
		return err
	}
	found := first == '['
	if found {
		err = r.json.Elements(r.element)
		if errors.Is(err, jsonstream.ErrUnclosed) && r.Written()+int64(len(r.held)) > 0 {
			r.Run.Notes = append(r.Run.Notes, "The array of events is not closed, which the format allows; if the file was cut short, later events are missing.")
			return nil
		}
	} else {
		err = r.json.Members(func(key string) error {
			if key != "traceEvents" {
				return r.header(key)
			}
			found = true
			return r.json.Elements(r.element)
		})
	}
	if err != nil {
		return err
	}
	if !found {
		return errors.New(`this JSON has no "traceEvents", so it is not a trace`)
	}
	return r.json.End()
}

func (r *reader) element(v *fastjson.Value) error {
	if v.Type() != fastjson.TypeObject {
		return r.json.Errorf("an event is a %s, not an object; the file is damaged or is not a trace", v.Type())
	}
	f := &r.event
	*f = fields{}
	v.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		switch string(key) {
		case "ph":
			if phase := v.GetStringBytes(); len(phase) > 0 {
				f.phase = phase[0]
			}
		case "cat":
			f.category = v.GetStringBytes()
		case "name":
			f.name = v.GetStringBytes()
		case "pid":
			f.pid = v
		case "tid":
			f.tid = v
		case "ts":
			f.ts = v
		case "dur":
			f.dur = v
		case "args":
			f.args = v
		case "gotrace":
			f.extra = v
		}
	})
	if f.extra != nil && r.own != nil {
		return r.ownEvent()
	}
	switch f.phase {
	case 'M':
		if name := string(f.name); name == chromekeys.TrackEvent || name == chromekeys.RunEvent {
			return r.ownMetadata()
		}
		r.metadata()
		return nil
	case 'X', 'B', 'E', 'i', 'I', 'C':
		return r.timed()
	case 0:
		if v.GetObject().Len() > 0 && r.Written() == 0 {
			return r.json.Errorf(`an event has no "ph"; the file is not a trace`)
		}
	}
	return nil // flows among them: correlation ids say the same
}

func (r *reader) metadata() {
	f := &r.event
	if len(r.processNames)+len(r.threadNames) > build.MaxTracks {
		return
	}
	name := strings.TrimSpace(jsonstream.String(f.args, "name"))
	switch string(f.name) {
	case "process_name":
		r.processNames[r.id(f.pid)] = name
	case "thread_name":
		r.threadNames[threadKey{r.id(f.pid), r.id(f.tid)}] = name
	}
}

// timed handles an event that has a place on the timeline.
func (r *reader) timed() error {
	f := &r.event
	start, ok := jsonstream.Fixed(r.text(f.ts), 3)
	if !ok {
		return r.json.Errorf("event %.60q has the time %.30q, which is not a number of microseconds; the file is damaged", f.name, r.text(f.ts))
	}
	end := start
	if f.phase == 'X' && f.dur != nil {
		dur, ok := jsonstream.Fixed(r.text(f.dur), 3)
		if end += dur; !ok || (end < start) != (dur < 0) {
			return r.json.Errorf("event %.60q has the duration %.30q, which is not a number of microseconds; the file is damaged", f.name, r.text(f.dur))
		}
	}
	switch {
	case f.phase == 'C':
		return r.counter(start)
	case f.phase == 'B' || f.phase == 'E':
		return r.beginOrEnd(start)
	case len(f.category) > 0:
		if handled, err := r.kinetoEvent(start, end); handled {
			return err
		}
	case f.args.Exists("BeginNs"):
		if r.rocprofEvent() {
			return r.Emit()
		}
	case f.args.Exists("desc"):
		return r.rpdEvent(start, end)
	}
	return r.plain(start, end)
}

func (r *reader) text(v *fastjson.Value) []byte { return jsonstream.Text(r.scratch[:0], v) }

func (r *reader) integer(v *fastjson.Value) (int64, bool) { return jsonstream.Fixed(r.text(v), 0) }

// id reads a pid or a tid. One that is a text gives the number at its end, as
// in "stream 7", or else a hash.
func (r *reader) id(v *fastjson.Value) int64 {
	text := r.text(v)
	if n, ok := jsonstream.Fixed(text, 0); ok || len(text) == 0 {
		return n
	}
	if rest, ok := strings.CutPrefix(string(text), "stream "); ok {
		if n, ok := jsonstream.Fixed([]byte(rest), 0); ok {
			return n
		}
	}
	h := fnv.New32a()
	h.Write(text)
	return int64(h.Sum32()>>2 | 1<<30)
}

// thread returns the track that the current event's tid names in p.
func (r *reader) thread(p *record.Process) *record.Track {
	tid := r.id(r.event.tid)
	track := record.Track{Kind: record.ThreadTrack, Process: p, ID: tid}
	if len(r.threadNames) > 0 {
		track.Name = r.threadNames[threadKey{int64(p.PID), tid}]
	}
	return r.Track(track)
}

// process returns the host process that the current event's pid names.
func (r *reader) process() *record.Process {
	pid := r.id(r.event.pid)
	if r.host != nil && int64(r.host.PID) == pid {
		return r.host
	}
	return r.Process(int(pid))
}

// value converts an argument. Arrays and objects stay JSON text.
func (r *reader) value(v *fastjson.Value) record.Value {
	switch v.Type() {
	case fastjson.TypeNumber:
		if n, err := v.Int64(); err == nil {
			return record.Int(n)
		}
		if n, err := v.Uint64(); err == nil {
			return record.Uint(n)
		}
		return record.Float(v.GetFloat64())
	case fastjson.TypeTrue, fastjson.TypeFalse:
		return record.Bool(v.GetBool())
	}
	return record.String(r.Intern(r.text(v)))
}

func (r *reader) copyArg(key []byte, v *fastjson.Value) { r.Arg(r.Intern(key), r.value(v)) }
