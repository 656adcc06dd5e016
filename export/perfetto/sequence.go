package perfetto

import (
	"maps"
	"math"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"gotrace/internal/argbits"
	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

const (
	// maxHeld is how much interned state the writer keeps before it starts
	// afresh. A model's few hundred long kernel names take a tenth of it.
	maxHeld = 8 << 20
	// entryCost is roughly what an entry of a map takes, besides its text.
	entryCost = 96

	cacheBits = 10
)

// A sequence is Perfetto's scope for interned text and for a running clock.
type sequence struct {
	lane   *lane
	id     uint32
	track  uint64      // the id of the track that its events are on by default
	now    record.Time // what the next timestamp is relative to
	header []byte      // the fields that each of its packets has

	categories [256]bool
	argNames   map[string]uint64
	strings    map[string]uint64
	dims       map[[3]uint32]uint64
	shapes     map[string]*shape
}

// A shape is the latest event of one name, with its encoding. The next one
// mostly differs in few arguments or none, and only those are encoded again.
type shape struct {
	nameID   uint64
	category record.Category
	args     []record.Arg
	slots    []slot
	encoded  []byte // the TrackEvent's category, name and annotations
}

// A slot is where an argument lies in shape.encoded.
type slot struct {
	at, size int32
	nameID   uint64
}

// A cachedShape finds a shape by the address of its name, which spares hashing
// a long one. Holding the name keeps that address from being reused.
type cachedShape struct {
	name     string
	sequence *sequence
	shape    *shape
}

// A cachedDims spares a look in sequence.dims, which grids would need for
// nearly every event.
type cachedDims struct {
	dims     [3]uint32
	sequence uint32
	id       uint64
}

// cacheSlot is Fibonacci hashing.
func cacheSlot(key uint64) uint64 { return key * 0x9e3779b97f4a7c15 >> (64 - cacheBits) }

// forget drops all interned state, and tells the reader to do the same.
// Sequences start again under new ids, since Perfetto does not let the clock of
// an old one step back.
func (w *Writer) forget() {
	for _, s := range w.sequences {
		s.lane.sequence = nil
	}
	clear(w.tracks)
	clear(w.shapes[:])
	w.sequences, w.last, w.held = nil, nil, 0
	// Other rows must remember which of their lanes are taken.
	maps.DeleteFunc(w.rows, func(_ rowKey, r *row) bool { return r.nested })
	w.packet(&pb.TracePacket{Control: &pb.Control{Forget: new(true)}})
}

func (w *Writer) startSequence(l *lane, t *track, now record.Time) {
	w.lastSequence++
	s := &sequence{
		lane: l, id: w.lastSequence, track: t.id, now: now,
		argNames: map[string]uint64{}, strings: map[string]uint64{}, dims: map[[3]uint32]uint64{}, shapes: map[string]*shape{},
	}
	s.header = appendUint(appendUint(nil, pb.PacketSequence, uint64(s.id)), pb.PacketFlags, pb.StateNeeded)
	l.sequence, w.sequences = s, append(w.sequences, s)
	w.held += 2048
	w.packet(&pb.TracePacket{
		TrustedPacketSequenceId: &s.id, SequenceFlags: new(uint32(pb.StateCleared)), FirstPacketOnSequence: new(true),
		TracePacketDefaults: &pb.TracePacketDefaults{
			TimestampClockId: new(uint32(pb.ClockSequence)), TrackEventDefaults: &pb.TrackEventDefaults{TrackUuid: &l.uuid},
		},
		ClockSnapshot: &pb.ClockSnapshot{Clocks: []*pb.Clock{
			{ClockId: new(uint32(pb.ClockBoottime)), Timestamp: new(uint64(now))},
			{ClockId: new(uint32(pb.ClockSequence)), Timestamp: new(uint64(now)), IsIncremental: new(true)},
		}},
		Control: &pb.Control{SequenceTrack: &t.id},
	})
}

// intern writes the packet that gives text an id in one of a sequence's tables.
func (w *Writer) intern(s *sequence, table protowire.Number, id uint64, text string) {
	shown := layout.Shown(text)
	entry := 1 + protowire.SizeVarint(id) + 1 + protowire.SizeBytes(len(shown))
	if shown != text {
		entry += protowire.SizeTag(pb.TextExact) + protowire.SizeBytes(len(text))
	}
	data := protowire.SizeTag(table) + protowire.SizeBytes(entry)
	b := appendLength(w.buf, pb.TracePacketField, len(s.header)+1+protowire.SizeBytes(data))
	b = appendLength(appendLength(append(b, s.header...), pb.PacketInterned, data), table, entry)
	b = append(appendLength(appendUint(b, pb.TextID, id), pb.TextShown, len(shown)), shown...)
	if shown != text {
		b = append(appendLength(b, pb.TextExact, len(text)), text...)
	}
	w.buf = b
	w.held += entryCost + len(text)
}

// shape returns the encoding of e's category, name and arguments.
func (w *Writer) shape(s *sequence, e *record.Event) []byte {
	address := uint64(uintptr(unsafe.Pointer(unsafe.StringData(e.Name))))
	c := &w.shapes[cacheSlot(address+uint64(s.id)<<48)]
	if c.sequence != s || c.name != e.Name {
		h := s.shapes[e.Name]
		if h == nil {
			h = &shape{nameID: uint64(len(s.shapes) + 1)}
			s.shapes[e.Name] = h
			w.held += 2 * entryCost
			w.intern(s, pb.InternedNames, h.nameID, e.Name)
		}
		*c = cachedShape{e.Name, s, h}
	}
	h := c.shape
	if h.encoded == nil || h.category != e.Category || len(h.args) != len(e.Args) {
		w.reshape(s, h, e)
		return h.encoded
	}
	for i := range e.Args {
		arg, old := &e.Args[i], &h.args[i]
		if argbits.Identical(arg, old) {
			continue
		}
		slot := &h.slots[i]
		if arg.Name != old.Name {
			slot.nameID = w.argName(s, arg.Name)
		}
		*old = *arg
		w.scratch = w.appendArg(w.scratch[:0], s, slot.nameID, arg.Value)
		growth := int32(len(w.scratch)) - slot.size
		if growth == 0 {
			copy(h.encoded[slot.at:], w.scratch)
			continue
		}
		h.encoded = slices.Replace(h.encoded, int(slot.at), int(slot.at+slot.size), w.scratch...)
		slot.size += growth
		for j := i + 1; j < len(h.slots); j++ {
			h.slots[j].at += growth
		}
	}
	return h.encoded
}

// reshape encodes h anew from e.
func (w *Writer) reshape(s *sequence, h *shape, e *record.Event) {
	categoryID := uint64(e.Category) + 1
	if !s.categories[e.Category] {
		s.categories[e.Category] = true
		w.intern(s, pb.InternedCategories, categoryID, e.Category.String())
	}
	w.held += entryCost * max(len(e.Args)-cap(h.args), 0)
	h.category, h.args, h.slots = e.Category, append(h.args[:0], e.Args...), h.slots[:0]
	b := appendUint(appendUint(h.encoded[:0], pb.EventCategoryID, categoryID), pb.EventNameID, h.nameID)
	for i := range e.Args {
		at, nameID := len(b), w.argName(s, e.Args[i].Name)
		b = w.appendArg(b, s, nameID, e.Args[i].Value)
		h.slots = append(h.slots, slot{int32(at), int32(len(b) - at), nameID})
	}
	h.encoded = b
}

func (w *Writer) argName(s *sequence, name string) uint64 {
	id := s.argNames[name]
	if id == 0 {
		id = uint64(len(s.argNames) + 1)
		s.argNames[name] = id
		w.intern(s, pb.InternedArgNames, id, name)
	}
	return id
}

// appendArg encodes one annotation. Texts have even ids and dimensions odd
// ones, which is how the reader tells "1,1,1" from Dim3(1, 1, 1).
func (w *Writer) appendArg(b []byte, s *sequence, nameID uint64, v record.Value) []byte {
	b = appendLength(b, pb.EventAnnotation, 0)
	body := len(b)
	b = appendUint(b, pb.AnnotationNameID, nameID)
	switch v.Type() {
	case record.TypeInt:
		b = appendUint(b, pb.AnnotationInt, v.Uint())
	case record.TypeUint:
		b = appendUint(b, pb.AnnotationUint, v.Uint())
	case record.TypePointer:
		b = appendUint(b, pb.AnnotationPointer, v.Uint())
	case record.TypeBool:
		b = appendUint(b, pb.AnnotationBool, v.Uint())
	case record.TypeFloat:
		b = appendFixed(b, pb.AnnotationDouble, math.Float64bits(v.Float()))
	case record.TypeString:
		text := v.String()
		id := s.strings[text]
		if id == 0 {
			id = uint64(2*len(s.strings) + 2)
			s.strings[text] = id
			w.intern(s, pb.InternedStrings, id, text)
		}
		b = appendUint(b, pb.AnnotationStringID, id)
	case record.TypeDim3:
		b = appendUint(b, pb.AnnotationStringID, w.dimsID(s, v))
	}
	b[body-1] = byte(len(b) - body) // two varint fields are under 128 bytes
	return b
}

func (w *Writer) dimsID(s *sequence, v record.Value) uint64 {
	x, y, z := v.Dim3()
	dims := [3]uint32{x, y, z}
	c := &w.dims[cacheSlot(uint64(x)^uint64(y)<<20^uint64(z)<<40^uint64(s.id)<<50)]
	if c.sequence != s.id || c.dims != dims {
		id := s.dims[dims]
		if id == 0 {
			id = uint64(2*len(s.dims) + 1)
			s.dims[dims] = id
			w.intern(s, pb.InternedStrings, id, v.String())
		}
		*c = cachedDims{dims, s.id, id}
	}
	return c.id
}
