package chrome

import (
	"encoding/json"

	"github.com/valyala/fastjson"

	"gotrace/importer/internal/build"
	"gotrace/importer/internal/jsonstream"
	"gotrace/internal/chromekeys"
	"gotrace/internal/layout"
	"gotrace/record"
)

// own is what has been learnt of a file that gotrace wrote.
type own struct {
	distinct layout.Tracks
	tracks   map[threadKey]*record.Track
	run      *record.Run
}

func (r *reader) ownHeader() error {
	v, err := r.json.Value()
	if err != nil {
		return err
	}
	if version := v.GetInt("version"); version > chromekeys.Version {
		return r.json.Errorf("the trace is in version %d of gotrace's format, and this release reads up to %d; upgrade gotrace", version, chromekeys.Version)
	}
	return nil
}

// ownMetadata reads the declaration of a track, or the run.
func (r *reader) ownMetadata() error {
	f := &r.event
	if r.own == nil {
		r.own = &own{tracks: map[threadKey]*record.Track{}}
	}
	text := appendJSON(nil, f.args)
	var err error
	if string(f.name) == chromekeys.RunEvent {
		r.own.run = new(record.Run)
		err = json.Unmarshal(text, r.own.run)
	} else {
		var track chromekeys.Track
		err = json.Unmarshal(text, &track)
		r.own.tracks[threadKey{r.id(f.pid), r.id(f.tid)}] = r.own.distinct.Get(track.Model())
	}
	if err != nil {
		return r.json.Errorf("%s is malformed: %w; the file is damaged", f.name, err)
	}
	if max(len(r.own.tracks), r.own.distinct.Len()) > build.MaxTracks {
		return r.json.Errorf("the trace has more tracks than the limit of %d; cut it with 'gotrace convert' from the .pftrace", build.MaxTracks)
	}
	return nil
}

func appendJSON(text []byte, v *fastjson.Value) []byte {
	if v == nil {
		return text
	}
	return v.MarshalTo(text)
}

// ownEvent reads an event that has the key "gotrace".
func (r *reader) ownEvent() error {
	f := &r.event
	track := r.own.tracks[threadKey{r.id(f.pid), r.id(f.tid)}]
	// A fourth decimal is only for viewers, and too small to round up.
	start, ok := jsonstream.Fixed(r.text(f.ts), 3)
	if track == nil || !ok {
		return r.json.Errorf("event %.60q has no declared track or no time; the file is damaged", f.name)
	}
	dur, _ := jsonstream.Fixed(r.text(f.dur), 3)
	start += r.Run.UnixOffset // baseTimeNanoseconds, which here is on the trace's own clock
	e := r.Span(record.Other, r.Intern(f.name), track, start, start+dur)
	switch f.phase {
	case 'i':
		e.Kind = record.Instant
	case 'C':
		e.Kind = record.Counter
	}
	extra := r.extra()
	f.args.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		if len(e.Args) < len(extra.Types) {
			r.Arg(r.Intern(key), record.String(r.Intern(r.text(v))))
		}
	})
	extra.Apply(e)
	return r.Emit()
}

func (r *reader) extra() (x chromekeys.Extra) {
	r.event.extra.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		switch string(key) {
		case "cat":
			x.Category = r.Intern(v.GetStringBytes())
		case "types":
			x.Types = r.Intern(v.GetStringBytes())
		case "name":
			x.Name = new(r.Intern(v.GetStringBytes()))
		case "flags":
			x.Flags = record.Flags(v.GetUint())
		case "start":
			x.Start = new(record.Time(v.GetInt64()))
		case "end":
			x.End = new(record.Time(v.GetInt64()))
		case "raw_start":
			x.RawStart = record.Time(v.GetInt64())
		case "raw_end":
			x.RawEnd = record.Time(v.GetInt64())
		case "caused":
			x.Caused = uint32(v.GetUint())
		case "ordinal":
			x.Ordinal = uint32(v.GetUint())
		case "correlation":
			x.Correlation = record.CorrelationID(v.GetUint64())
		case "value":
			x.Value = jsonstream.String(v)
		case "exact":
			for _, text := range v.GetArray() {
				x.Exact = append(x.Exact, jsonstream.String(text))
			}
		}
	})
	return x
}

// describe returns the stored run, or for a file cut before it, what is known.
func (o *own) describe(read *record.Run) *record.Run {
	if o.run == nil {
		return &record.Run{Recorder: "gotrace", Start: read.Start, End: read.End, Truncated: read.Truncated}
	}
	o.run.Truncated = o.run.Truncated || read.Truncated
	return o.run
}
