package pftrace

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// maxNesting bounds the depth of annotations and of the tree of tracks.
const maxNesting = 32

// A foreignTrace is the state of reading another tool's file. Its slices are
// paired by track, in the order of the file.
type foreignTrace struct {
	*reader
	offsets  map[uint32]int64 // by clock: what gives the trace's time
	rows     map[uint64]*row
	distinct layout.Tracks
	// processes numbers them, to keep their correlation ids apart.
	processes    map[*record.Process]uint64
	processNames map[int]string // by pid
	devices      map[int]bool

	// waiting holds the events of tracks that are not described yet.
	waiting    []slice
	seen       bool
	strayEnds  int
	rocprofv3  bool
	start, end record.Time
}

// A row is one of the file's tracks.
type row struct {
	uuid       uint64
	descriptor *pb.TrackDescriptor // all that was said of it; nil if nothing
	track      *record.Track       // set at first use
	open       []slice
	total      float64 // of an incremental counter
}

// A slice is an event with what the file said of it.
type slice struct {
	record.Event
	row      *row
	category string
	flow     uint64
}

func (s *slice) cost() int {
	n := 3*entryCost + len(s.Name) + len(s.category)
	for _, a := range s.Args {
		n += entryCost + len(a.Name)
		if a.Value.Type() == record.TypeString {
			n += len(a.Value.String())
		}
	}
	return n
}

func newForeignTrace(d *reader) *foreignTrace {
	return &foreignTrace{
		reader: d, offsets: map[uint32]int64{}, rows: map[uint64]*row{},
		processes: map[*record.Process]uint64{}, processNames: map[int]string{}, devices: map[int]bool{},
	}
}

func (d *foreignTrace) row(uuid uint64) *row {
	r := d.rows[uuid]
	if r == nil {
		r = &row{uuid: uuid}
		d.rows[uuid] = r
		d.held += 8 * entryCost
	}
	return r
}

func (d *foreignTrace) packet(s *sequence, p *packet) error {
	var now record.Time
	if p.timed {
		now = d.time(s, p)
	}
	if p.descriptor != nil {
		var m pb.TrackDescriptor
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(p.descriptor, &m) != nil {
			return errMalformed
		}
		if name := m.GetProcess().GetProcessName(); name != "" && d.processNames[int(m.Process.GetPid())] == "" {
			d.processNames[int(m.Process.GetPid())] = name
			d.held += entryCost + len(name)
		}
		if r := d.row(m.GetUuid()); r.descriptor == nil {
			r.descriptor = &m
			d.held += len(p.descriptor)
		} else if r.track == nil {
			before := proto.Size(r.descriptor)
			proto.Merge(r.descriptor, &m)
			d.held += proto.Size(r.descriptor) - before
		}
	}
	if p.stats != nil {
		var m pb.TraceStats
		if proto.Unmarshal(p.stats, &m) != nil {
			return errMalformed
		}
		for _, b := range m.BufferStats {
			if b.GetChunksDiscarded()|b.GetChunksOverwritten()|b.GetTraceWriterPacketLoss() != 0 {
				d.run.Gaps = []string{"The tool that recorded this trace lost events when its buffer was full; record again with a larger one."}
			}
		}
	}
	if p.event == nil || !p.timed {
		return nil
	}
	return d.trackEvent(s, p.event, now)
}

func (d *foreignTrace) trackEvent(s *sequence, data []byte, now record.Time) error {
	e := slice{Event: record.Event{Start: now, End: now}}
	uuid, kind := s.defaultTrack, uint64(0)
	f := fields{rest: data}
	for f.next() {
		switch f.number {
		case pb.EventType:
			kind = f.value
		case pb.EventTrack:
			uuid = f.value
		case pb.EventNameID:
			e.Name = s.names.get(f.value)
		case pb.EventName:
			e.Name = string(f.bytes)
		case pb.EventCategoryID:
			if f.bytes != nil { // packed
				f.value, _ = binary.Uvarint(f.bytes)
			}
			e.category = cmp.Or(e.category, s.categories.get(f.value))
		case pb.EventCategory:
			e.category = cmp.Or(e.category, string(f.bytes))
		case pb.EventInt:
			e.Value = float64(int64(f.value))
		case pb.EventDouble:
			e.Value = math.Float64frombits(f.value)
		case pb.EventFlow, pb.EventFlowEnd:
			if len(f.bytes) >= 8 { // packed
				f.value = binary.LittleEndian.Uint64(f.bytes)
			}
			e.flow = cmp.Or(e.flow, f.value)
		case pb.EventAnnotation:
			var err error
			if e.Args, err = s.flatten(e.Args, f.bytes, "", 0); err != nil {
				return err
			}
		}
	}
	if f.bad || kind < pb.TypeBegin || kind > pb.TypeCounter {
		return f.err()
	}
	if !d.seen {
		d.seen, d.start, d.end = true, now, now
	}
	d.start, d.end = min(d.start, now), max(d.end, now)
	r := d.row(uuid)
	e.row = r
	switch kind {
	case pb.TypeBegin:
		r.open = append(r.open, e)
		d.held += e.cost()
		return nil
	case pb.TypeEnd:
		if len(r.open) == 0 {
			d.strayEnds++
			return nil
		}
		begun := r.open[len(r.open)-1]
		r.open = slices.Delete(r.open, len(r.open)-1, len(r.open))
		d.held -= begun.cost()
		begun.End, begun.Args = max(now, begun.Start), append(begun.Args, e.Args...)
		e = begun
	case pb.TypeInstant:
		e.Kind = record.Instant
	case pb.TypeCounter:
		e.Kind = record.Counter
	}
	if r.track == nil && !d.described(r) && d.held < maxHeld/4 {
		d.waiting = append(d.waiting, e)
		d.held += e.cost()
		return nil
	}
	return d.deliver(&e)
}

// flatten appends an annotation to args, the members of a dictionary or an
// array under dotted names.
func (s *sequence) flatten(args []record.Arg, data []byte, name string, depth int) ([]record.Arg, error) {
	if depth > maxNesting {
		return nil, refusal{fmt.Errorf("an event's arguments are nested over the limit of %d deep", maxNesting)}
	}
	var value record.Value
	f := fields{rest: data}
	for f.next() {
		switch f.number {
		case pb.AnnotationNameID:
			name = prefix(name, depth) + s.argNames.get(f.value)
		case pb.AnnotationName:
			name = prefix(name, depth) + string(f.bytes)
		default:
			value = cmp.Or(s.value(&f), value)
		}
	}
	if value.Type() != record.TypeNone {
		if len(args) >= maxArgs {
			return nil, errTooManyArgs
		}
		return append(args, record.Arg{Name: name, Value: value}), f.err()
	}
	f = fields{rest: data}
	var err error
	for index := 0; err == nil && f.next(); {
		switch f.number {
		case pb.AnnotationDict:
			args, err = s.flatten(args, f.bytes, prefix(name, 1)+".", depth+1)
		case pb.AnnotationArray:
			args, err = s.flatten(args, f.bytes, prefix(name, 1)+"."+strconv.Itoa(index), depth+1)
			index++
		}
	}
	return args, cmp.Or(err, f.err())
}

// prefix returns what a member's name starts with, of bounded length because
// every member repeats it.
func prefix(name string, depth int) string {
	if depth == 0 {
		return ""
	}
	return name[:min(len(name), 256)]
}

// described reports whether r and the tracks above it have their descriptors.
func (d *foreignTrace) described(r *row) bool {
	for range maxNesting {
		if r == nil || r.descriptor == nil {
			return r != nil && r.uuid == 0
		}
		if r.descriptor.GetParentUuid() == 0 {
			break
		}
		r = d.rows[r.descriptor.GetParentUuid()]
	}
	return true
}

// resolve gives r its track in the model.
func (d *foreignTrace) resolve(r *row, counter bool) {
	m := r.descriptor
	process := record.Process{Rank: record.NoRank}
	t := record.Track{Kind: record.RangeTrack, Process: &process, ID: int64(r.uuid >> 1), Name: cmp.Or(m.GetName(), m.GetStaticName())}
	for above, depth := r, 0; above != nil && above.descriptor != nil && depth < maxNesting; depth++ {
		if thread := above.descriptor.Thread; thread != nil && t.Kind != record.ThreadTrack {
			t.Kind, t.ID, t.Name = record.ThreadTrack, thread.GetTid(), cmp.Or(t.Name, thread.GetThreadName())
			process.PID = int(thread.GetPid())
		}
		if p := above.descriptor.Process; p != nil {
			process.PID, process.Name = int(p.GetPid()), p.GetProcessName()
			if d.run.Command == nil && len(p.Cmdline) > 0 {
				d.run.Command = p.Cmdline
			}
			break
		}
		above = d.rows[above.descriptor.GetParentUuid()]
	}
	if process.Name == "" && process.PID != 0 { // a thread need not name its process as its parent
		process.Name = d.processNames[process.PID]
	}
	if tid, ok := threadInName(t.Name); ok && t.Kind == record.RangeTrack {
		t.Kind, t.ID = record.ThreadTrack, tid
	}
	if counter {
		t.Kind, t.ID = record.CounterTrack, 0
		t.Unit = cmp.Or(map[uint32]string{pb.UnitNanoseconds: "ns", pb.UnitCount: "count", pb.UnitBytes: "bytes"}[m.GetCounter().GetUnit()],
			m.GetCounter().GetUnitName())
	}
	r.track = d.distinct.Get(t)
	if p := r.track.Process; d.processes[p] == 0 {
		d.run.Processes = append(d.run.Processes, *p)
		d.processes[p] = uint64(len(d.run.Processes))
	}
}

func (d *foreignTrace) deliver(e *slice) error {
	r := e.row
	if r.track == nil {
		d.resolve(r, e.Kind == record.Counter)
	}
	e.Track = r.track
	if e.Kind == record.Counter {
		c := r.descriptor.GetCounter()
		if e.Value *= float64(cmp.Or(c.GetUnitMultiplier(), 1)); c.GetIsIncremental() {
			r.total += e.Value
			e.Value = r.total
		}
		e.Name = cmp.Or(e.Name, r.track.Name)
	} else {
		d.classify(e)
	}
	return d.emit(&e.Event)
}

// finish delivers what was held back, and completes the run.
func (d *foreignTrace) finish() error {
	for _, uuid := range slices.Sorted(maps.Keys(d.rows)) {
		for _, e := range d.rows[uuid].open {
			e.End, e.Flags = d.end, record.Unfinished
			d.waiting = append(d.waiting, e)
		}
	}
	for i := range d.waiting {
		if err := d.deliver(&d.waiting[i]); err != nil {
			return err
		}
	}
	run := d.run
	run.Recorder, run.Start, run.End = "perfetto", d.start, d.end
	if d.rocprofv3 {
		run.Recorder = "rocprofv3"
	}
	run.UnixOffset = -d.offsets[pb.ClockRealtime]
	if d.strayEnds > 0 {
		run.Notes = append(run.Notes, fmt.Sprintf("%d slices have an end but no beginning in the file, and were left out.", d.strayEnds))
	}
	if !d.seen {
		run.Notes = append(run.Notes, "The file holds no track events, which are all that gotrace reads of another tool's Perfetto trace.")
	}
	return nil
}
