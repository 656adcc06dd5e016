package perfetto

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// maxTime keeps the sum of a timestamp and a duration from overflowing in a
// viewer. It is in the year 2116.
const maxTime = 1 << 62

// event encodes e: one packet, or for a finished span a begin and an end.
//
// Nearly all of a packet repeats an earlier one, and the compressor pays for
// each match. Its search looks at a match's first six bytes, so the fields are
// ordered to put the name and first argument right after what changes: the
// previous packet's timestamp, or the flow id. Of seven orders tried on
// BenchmarkLaunch this gave the smallest file, and the worst a fifth more.
func (w *Writer) event(t *track, e *record.Event) {
	start := min(max(e.Start, 0), maxTime)
	end, closed := start, e.Kind == record.Span && e.Flags&record.Unfinished == 0
	if closed {
		end = min(max(e.End, start), maxTime)
	}
	l := w.lane(t.row, e, start, end)
	if l.sequence == nil {
		w.startSequence(l, t, start)
	}
	s := l.sequence
	shape := w.shape(s, e)

	kind, lead := byte(pb.TypeBegin), w.scratch[:0]
	switch e.Kind {
	case record.Instant:
		kind = pb.TypeInstant
	case record.Counter:
		kind, lead = pb.TypeCounter, appendValue(lead, e.Value)
	}
	if e.Flags != 0 {
		lead = appendFlags(lead, e)
	}
	linked := true
	if e.Correlation != 0 || e.Caused != 0 || e.Ordinal != 0 {
		lead, linked = appendFlows(lead, e)
	}
	w.scratch = lead

	detail := w.detail[:0]
	if !linked || e.Flags != 0 || s.track != t.id || start != e.Start || end != e.End {
		detail = appendDetail(detail, e, start, end, linked)
		if s.track != t.id {
			detail = appendUint(detail, pb.DetailTrack, t.id)
		}
		w.detail = detail
	}

	var clock [16]byte
	stamp := s.appendTime(clock[:0], start)
	body := 2 + len(shape) + len(lead)
	size := len(s.header) + 1 + protowire.SizeBytes(body) + len(stamp)
	if len(detail) > 0 {
		size += protowire.SizeTag(pb.PacketDetail) + protowire.SizeBytes(len(detail))
	}
	b := appendLength(appendLength(w.buf, pb.TracePacketField, size), pb.PacketTrackEvent, body)
	b = append(append(append(b, lead...), shape...), pb.EventType<<3, kind)
	if len(detail) > 0 {
		b = append(appendLength(b, pb.PacketDetail, len(detail)), detail...)
	}
	b = append(append(b, s.header...), stamp...)
	if closed {
		at := len(b) + 2
		b = append(appendLength(b, pb.TracePacketField, 0), s.header...)
		b = s.appendTime(append(b, pb.PacketTrackEvent<<3|byte(protowire.BytesType), 2, pb.EventType<<3, pb.TypeEnd), end)
		b[at-1] = byte(len(b) - at)
	}
	w.buf = b
}

// appendTime encodes a packet's timestamp: relative to the sequence's latest
// if it is no earlier, and otherwise in full.
func (s *sequence) appendTime(b []byte, t record.Time) []byte {
	if t < s.now {
		return appendUint(appendUint(b, pb.PacketClock, pb.ClockBoottime), pb.PacketTimestamp, uint64(t))
	}
	b = appendVarint(append(b, pb.PacketTimestamp<<3), uint64(t-s.now))
	s.now = t
	return b
}

func appendValue(b []byte, v float64) []byte {
	if v == math.Trunc(v) && v < 1<<53 && !math.Signbit(v) {
		return appendUint(b, pb.EventInt, uint64(v))
	}
	return appendFixed(b, pb.EventDouble, math.Float64bits(v))
}

// appendFlows encodes e's ends of its arrows, and reports whether they alone
// give back its Correlation, Caused and Ordinal.
func appendFlows(b []byte, e *record.Event) (_ []byte, exact bool) {
	switch {
	case e.Correlation == 0 || e.Kind == record.Counter:
	case e.Category.IsGPUWork():
		if e.Ordinal < pb.MaxOrdinal {
			return appendFixed(b, pb.EventFlowEnd, pb.FlowID(e.Correlation, e.Ordinal)), e.Caused == 0 && e.Correlation < pb.MaxCorrelation
		}
	case e.Caused > 0 && e.Caused <= pb.MaxOrdinal:
		for i := range e.Caused {
			b = appendFixed(b, pb.EventFlow, pb.FlowID(e.Correlation, i))
		}
		return b, e.Ordinal == 0 && e.Correlation < pb.MaxCorrelation
	}
	return b, false
}

// appendFlags shows e's flags and raw times among its arguments. Their names
// are not interned, which tells the reader that they are not the event's own.
func appendFlags(b []byte, e *record.Event) []byte {
	show := func(name string, field protowire.Number, v uint64) {
		b = appendLength(b, pb.EventAnnotation, 2+len(name)+1+protowire.SizeVarint(v))
		b = appendUint(append(appendLength(b, pb.AnnotationName, len(name)), name...), field, v)
	}
	for i, name := range layout.FlagNames {
		if e.Flags&(1<<i) != 0 {
			show(name, pb.AnnotationBool, 1)
		}
	}
	if e.Flags&record.Repaired != 0 {
		show("raw_start_ns", pb.AnnotationInt, uint64(e.RawStart))
		show("raw_end_ns", pb.AnnotationInt, uint64(e.RawEnd))
	}
	return b
}

// appendDetail encodes what e has beyond a TrackEvent shown from start to end.
func appendDetail(b []byte, e *record.Event, start, end record.Time, linked bool) []byte {
	time := func(field protowire.Number, t record.Time) {
		b = appendUint(b, field, protowire.EncodeZigZag(int64(t-start)))
	}
	if e.Flags != 0 {
		b = appendUint(b, pb.DetailFlags, uint64(e.Flags))
	}
	if e.Start != start {
		time(pb.DetailStart, e.Start)
	}
	if e.End != end {
		time(pb.DetailEnd, e.End)
	}
	if e.Flags&record.Repaired != 0 {
		time(pb.DetailRawStart, e.RawStart)
		time(pb.DetailRawEnd, e.RawEnd)
	}
	if !linked {
		if e.Caused != 0 {
			b = appendUint(b, pb.DetailCaused, uint64(e.Caused))
		}
		if e.Ordinal != 0 {
			b = appendUint(b, pb.DetailOrdinal, uint64(e.Ordinal))
		}
		b = appendUint(b, pb.DetailCorrelation, uint64(e.Correlation))
	}
	return b
}
