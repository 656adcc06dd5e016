package pftrace

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// maxArgs bounds an event's arguments, each of which takes far more memory
// than file.
const maxArgs = 1 << 16

var errTooManyArgs = refusal{fmt.Errorf("an event is over the limit of %d arguments", maxArgs)}

// An ownTrace is the state of reading a file that gotrace wrote. There, the
// end of a span is the packet after its beginning, unless the span is hidden.
type ownTrace struct {
	*reader
	tracks   map[uint64]*record.Track
	distinct layout.Tracks
	kept     int // the part of held that outlives forgetting

	begun, endKnown bool // of reader.event
	ended           bool
}

func isHeader(control []byte) bool {
	var m pb.Control
	return proto.Unmarshal(control, &m) == nil && m.GetMagic() == pb.Magic
}

func (d *ownTrace) packet(s *sequence, p *packet) error {
	if d.ended {
		return refusal{errors.New("more follows the end of the trace; to join traces, use 'gotrace merge'")}
	}
	if p.control != nil {
		return d.control(s, p.control)
	}
	if p.event == nil || s.track == nil { // the notice for old viewers is on no track
		return nil
	}
	now, e := d.time(s, p), &d.event
	if d.begun {
		if len(p.event) != 2 || p.event[1] != pb.TypeEnd {
			return errors.New("a span has no end")
		}
		if d.begun = false; !d.endKnown {
			e.End = now
		}
		return d.emit(e)
	}
	*e = record.Event{Track: s.track, Start: now, End: now, Args: e.Args[:0]}
	d.endKnown = false
	if err := d.trackEvent(s, p.event); err != nil {
		return err
	}
	if p.detail != nil {
		if err := d.detail(p.detail); err != nil {
			return err
		}
	}
	if d.begun = e.Kind == record.Span && e.Flags&record.Unfinished == 0 && !p.hidden; d.begun {
		return nil
	}
	return d.emit(e)
}

func (d *ownTrace) control(s *sequence, data []byte) error {
	var m pb.Control
	if proto.Unmarshal(data, &m) != nil {
		return errMalformed
	}
	if m.GetVersion() > pb.Version {
		return refusal{fmt.Errorf("the trace has format version %d, from gotrace %q, and this gotrace reads up to version %d; use a newer one",
			m.GetVersion(), m.GetWriter(), pb.Version)}
	}
	if m.Run != nil {
		d.run = &record.Run{}
		if err := json.Unmarshal(m.Run, d.run); err != nil {
			return errors.New("the description of the run is malformed: " + err.Error())
		}
	}
	if m.GetForget() {
		clear(d.sequences)
		clear(d.tracks)
		d.latest, d.held = nil, d.kept
	}
	if m.Track != nil {
		before := d.distinct.Len()
		d.tracks[m.Track.GetId()] = d.distinct.Get(m.Track.Model())
		d.held += entryCost
		if d.distinct.Len() > before {
			d.kept += 2*entryCost + len(data)
			d.held += 2*entryCost + len(data)
		}
	}
	if m.SequenceTrack != nil {
		if s.track = d.tracks[m.GetSequenceTrack()]; s.track == nil {
			return errors.New("a sequence is on a track that was not declared")
		}
	}
	d.ended = m.GetEnd()
	return nil
}

func (d *ownTrace) trackEvent(s *sequence, data []byte) error {
	e := &d.event
	f := fields{rest: data}
	for f.next() {
		switch f.number {
		case pb.EventAnnotation:
			if err := d.annotation(s, f.bytes); err != nil {
				return err
			}
			f.rest = d.commonAnnotations(s, f.rest)
		case pb.EventType:
			switch f.value {
			case pb.TypeBegin:
			case pb.TypeInstant:
				e.Kind = record.Instant
			case pb.TypeCounter:
				e.Kind = record.Counter
			default:
				return errors.New("a span has no beginning")
			}
		case pb.EventCategoryID:
			e.Category = s.kinds.get(f.value)
		case pb.EventNameID:
			e.Name = s.names.get(f.value)
		case pb.EventInt:
			e.Value = float64(int64(f.value))
		case pb.EventDouble:
			e.Value = math.Float64frombits(f.value)
		case pb.EventFlow:
			e.Correlation, _ = pb.SplitFlowID(f.value)
			e.Caused++
		case pb.EventFlowEnd:
			e.Correlation, e.Ordinal = pb.SplitFlowID(f.value)
		}
	}
	return f.err()
}

func (d *ownTrace) annotation(s *sequence, data []byte) error {
	f := fields{rest: data}
	if !f.next() || f.number != pb.AnnotationNameID { // one that only shows a flag
		return f.err()
	}
	arg := record.Arg{Name: s.argNames.get(f.value)}
	if f.next() {
		arg.Value = s.value(&f)
	}
	if len(d.event.Args) == maxArgs {
		return errTooManyArgs
	}
	d.event.Args = append(d.event.Args, arg)
	return f.err()
}

// commonAnnotations reads annotations for as long as they have a one-byte name
// and a whole number or an interned text, and returns what follows. Most of a
// trace is such annotations.
func (d *ownTrace) commonAnnotations(s *sequence, b []byte) []byte {
	const (
		annotationTag = pb.EventAnnotation<<3 | byte(protowire.BytesType)
		head          = 5 // that tag, the length, the name's tag and id, the value's tag
	)
	args, names := d.event.Args, s.argNames.dense
	for len(b) > head && b[0] == annotationTag && b[2] == pb.AnnotationNameID<<3 && b[1]|b[3] < 0x80 && int(b[3]) < len(names) && len(args) < min(cap(args), maxArgs) {
		at, tag := head, b[head-1]
		if tag == pb.AnnotationStringID<<3 && b[head] == 1 { // a tag of two bytes
			at++
		}
		v, n := binary.Uvarint(b[at:])
		if n <= 0 || at+n != 2+int(b[1]) {
			break
		}
		arg := &args[:len(args)+1][len(args)]
		switch {
		case at > head:
			arg.Value = s.values.get(v)
		case tag == pb.AnnotationUint<<3:
			arg.Value = record.Uint(v)
		case tag == pb.AnnotationInt<<3:
			arg.Value = record.Int(int64(v))
		case tag == pb.AnnotationPointer<<3:
			arg.Value = record.Pointer(v)
		default:
			d.event.Args = args
			return b
		}
		arg.Name, args, b = names[b[3]], args[:len(args)+1], b[at+n:]
	}
	d.event.Args = args
	return b
}

// value returns the value in a field of an annotation, if it is a simple one.
func (s *sequence) value(f *fields) record.Value {
	switch f.number {
	case pb.AnnotationStringID:
		return s.values.get(f.value)
	case pb.AnnotationUint:
		return record.Uint(f.value)
	case pb.AnnotationInt:
		return record.Int(int64(f.value))
	case pb.AnnotationPointer:
		return record.Pointer(f.value)
	case pb.AnnotationBool:
		return record.Bool(f.value != 0)
	case pb.AnnotationDouble:
		return record.Float(math.Float64frombits(f.value))
	case pb.AnnotationString, pb.AnnotationJSON:
		return record.String(string(f.bytes))
	}
	return record.Value{}
}

func (d *ownTrace) detail(data []byte) error {
	e := &d.event
	shown := e.Start
	var caused, ordinal uint32
	f := fields{rest: data}
	for f.next() {
		time := shown + record.Time(protowire.DecodeZigZag(f.value))
		switch f.number {
		case pb.DetailTrack:
			if e.Track = d.tracks[f.value]; e.Track == nil {
				return errors.New("an event is on a track that was not declared")
			}
		case pb.DetailFlags:
			e.Flags = record.Flags(f.value)
		case pb.DetailStart:
			e.Start = time
		case pb.DetailEnd:
			e.End, d.endKnown = time, true
		case pb.DetailRawStart:
			e.RawStart = time
		case pb.DetailRawEnd:
			e.RawEnd = time
		case pb.DetailCaused:
			caused = uint32(f.value)
		case pb.DetailOrdinal:
			ordinal = uint32(f.value)
		case pb.DetailCorrelation: // written after the other two
			e.Correlation, e.Caused, e.Ordinal = record.CorrelationID(f.value), caused, ordinal
		}
	}
	return f.err()
}
