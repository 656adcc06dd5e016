package perfetto

import (
	"fmt"
	"hash/fnv"
	"math"
	"strings"

	"google.golang.org/protobuf/proto"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// A track of the model is drawn on a row, which it may share. A row is one or
// more lanes: Perfetto tracks of one name, which the UI draws as one. Each lane
// has a sequence of its own, so that its timestamps are small differences.

const (
	// ownRows is how many streams of a device have a row to themselves.
	ownRows = 32
	// pidStep separates processes that have the same pid. Linux's pids are
	// below 2^22, so the real one still shows in the last digits.
	pidStep = 10_000_000
	// Rows are ordered by rank: a process's ranges, its devices, its counters.
	counterRank = 1 << 30
)

type process struct {
	uuid    uint64
	pid     int32 // as shown: unique in the trace
	shift   int64 // added to thread ids
	rank    int
	devices map[int]*device
}

type processID struct {
	host string
	pid  int
}

type device struct {
	uuid    uint64
	streams map[int64]bool // those with a row of their own
}

type track struct {
	model *record.Track
	id    uint64
	row   *row
}

type rowKey struct {
	parent     uint64
	kind       record.TrackKind
	id         int64
	name, unit string
	nested     bool
}

type row struct {
	first  *pb.TrackDescriptor // of lane 0
	unit   string
	nested bool
	placer layout.Lanes
	lanes  []*lane // by the placer's slot
	// Unfinished spans are left open, and so must not share a lane with
	// others, whose ends would close them.
	open    *lane
	opened  int
	counter *lane
}

type lane struct {
	uuid     uint64
	number   int
	sequence *sequence // nil until used, and after forget
}

// uuid derives a track's id from what identifies it, so that a row which was
// forgotten comes back as itself.
func uuid(parts ...any) uint64 {
	h := fnv.New64a()
	fmt.Fprintf(h, "%#v", parts)
	return h.Sum64()>>1 | 1
}

func (w *Writer) declare(d *pb.TrackDescriptor) { w.packet(&pb.TracePacket{TrackDescriptor: d}) }

// track returns the state of e's track, and declares it if it is new.
func (w *Writer) track(e *record.Event) *track {
	t := w.tracks[e.Track]
	if t == nil {
		w.lastTrack++
		t = &track{model: e.Track, id: w.lastTrack, row: w.row(w.process(e), e.Track)}
		w.tracks[e.Track] = t
		w.held += 512 + len(e.Track.Name)
		w.packet(&pb.TracePacket{Control: &pb.Control{Track: pb.NewTrack(t.id, e.Track)}})
	}
	return t
}

func (w *Writer) process(e *record.Event) *process {
	model := e.Track.Process
	id := processID{model.Host, model.PID}
	p, earlier := w.processes[*model], w.unclaimed[id]
	switch {
	case p != nil:
	case earlier != nil && (earlier.rank == record.NoRank || earlier.rank == model.Rank):
		// The scheduler sees a process from its fork, before it has its final name.
		p, earlier.rank, w.processes[*model] = earlier, model.Rank, earlier
		w.declareProcess(p, layout.ProcessName(model))
	default:
		if p = w.newProcess(e); e.Track.Kind == record.CPUTrack {
			w.unclaimed[id] = p
		}
	}
	if p == earlier && e.Track.Kind != record.CPUTrack {
		delete(w.unclaimed, id)
	}
	return p
}

func (w *Writer) newProcess(e *record.Event) *process {
	model := e.Track.Process
	name := layout.ProcessName(model)
	pid := int64(model.PID)
	for pid > 0 && pid <= math.MaxInt32 && w.pids[int32(pid)] {
		pid += pidStep
	}
	p := &process{uuid: uuid(*model), shift: pid - int64(model.PID), rank: model.Rank}
	if p.shift != 0 && model.Rank == record.NoRank && model.Host != "" {
		name += " on " + layout.Shown(model.Host)
	}
	if pid <= 0 || pid > math.MaxInt32 {
		p.shift = 0
		for pid = pidStep/2 + int64(len(w.pids)); w.pids[int32(pid)]; {
			pid++
		}
	}
	p.pid = int32(pid)
	if len(w.processes) == 0 && w.out.compression == Zstd {
		w.notice(p, name, e.Start)
	}
	w.processes[*model], w.pids[p.pid] = p, true
	w.declareProcess(p, name)
	return p
}

func (w *Writer) declareProcess(p *process, name string) {
	d := &pb.TrackDescriptor{Uuid: &p.uuid, Process: &pb.ProcessDescriptor{Pid: &p.pid, ProcessName: &name}}
	if p.rank != record.NoRank {
		d.SiblingOrderRank = new(int32(p.rank))
	}
	w.declare(d)
}

func (w *Writer) device(p *process, model *record.Device) *device {
	if d := p.devices[model.Index]; d != nil {
		return d
	}
	if p.devices == nil {
		p.devices = map[int]*device{}
	}
	d := &device{uuid: uuid(p.uuid, model.Index), streams: map[int64]bool{}}
	p.devices[model.Index] = d
	w.declare(&pb.TrackDescriptor{
		Uuid: &d.uuid, ParentUuid: &p.uuid, Name: new(layout.DeviceName(model)),
		Description:   new(layout.Shown(strings.TrimSpace(model.Arch + " " + model.PCI))),
		ChildOrdering: new(uint32(pb.OrderExplicit)), SiblingOrderRank: new(int32(model.Index)),
	})
	return d
}

func (w *Writer) row(p *process, t *record.Track) *row {
	key := rowKey{p.uuid, t.Kind, t.ID, layout.TrackName(t), t.Unit, t.Nested && t.Kind != record.StreamTrack}
	rank := int32(-1)
	if t.Device != nil && t.Kind != record.ThreadTrack {
		d := w.device(p, t.Device)
		key.parent = d.uuid
		if t.Kind != record.CounterTrack {
			if len(d.streams) < ownRows {
				d.streams[t.ID] = true
			}
			if !d.streams[t.ID] {
				key.id, key.name, key.nested = math.MaxInt64, "Other streams", false
				if t.Kind == record.RangeTrack {
					key.name += "' ranges"
				}
			}
			// Ranges come just above their stream.
			if rank = 2 * int32(min(max(key.id, 0), counterRank/4)); t.Kind == record.StreamTrack {
				rank++
			}
		}
		// Releases before v49 show no group, and merge rows of one name.
		if !strings.HasPrefix(key.name, "GPU ") {
			key.name = fmt.Sprintf("GPU %d %s", t.Device.Index, key.name)
		}
	}
	if t.Kind == record.CounterTrack {
		rank = counterRank
	}
	if r := w.rows[key]; r != nil {
		return r
	}
	r := &row{unit: t.Unit, nested: key.nested, placer: layout.Lanes{Nest: t.Kind != record.StreamTrack}}
	r.first = &pb.TrackDescriptor{Uuid: new(uuid(key)), ParentUuid: new(key.parent)}
	switch tid := t.ID + p.shift; {
	case t.Kind == record.ThreadTrack && t.ID > 0 && tid > 0 && tid <= math.MaxInt32:
		r.first.Thread = &pb.ThreadDescriptor{Pid: &p.pid, Tid: &tid, ThreadName: new(key.name)}
	case t.Kind == record.ThreadTrack:
		r.first.Name = new(fmt.Sprintf("%s %d", key.name, t.ID))
	default:
		r.first.Name, r.first.SiblingOrderRank = new(key.name), &rank
	}
	w.rows[key] = r
	return r
}

// lane returns where an event goes, given its times as they are shown.
func (w *Writer) lane(r *row, e *record.Event, start, end record.Time) *lane {
	number, slot := 0, 0
	switch {
	case e.Kind == record.Counter:
		if r.counter == nil {
			r.counter = w.counterLane(r)
		}
		return r.counter
	case e.Kind == record.Instant:
	case e.Flags&record.Unfinished != 0:
		if r.opened%layout.MaxDepth == 0 {
			r.open = w.newLane(r, -int(w.lastSequence))
		}
		r.opened++
		return r.open
	case !r.nested:
		number, slot = r.placer.Place(start, end)
	}
	for slot >= len(r.lanes) {
		r.lanes = append(r.lanes, nil)
	}
	if l := r.lanes[slot]; l == nil || l.number != number {
		r.lanes[slot] = w.newLane(r, number)
	}
	return r.lanes[slot]
}

func (w *Writer) newLane(r *row, number int) *lane {
	d := r.first
	if number != 0 {
		d = proto.CloneOf(d)
		d.Uuid = new(uuid(d.GetUuid(), number))
		if d.Thread != nil {
			w.declare(r.first)
			d.Name, d.ParentUuid, d.Thread = d.Thread.ThreadName, r.first.Uuid, nil
		}
	}
	w.declare(d)
	return &lane{uuid: d.GetUuid(), number: number}
}

func (w *Writer) counterLane(r *row) *lane {
	d := proto.CloneOf(r.first)
	d.Uuid, d.Counter = new(uuid(d.GetUuid(), "counter")), &pb.CounterDescriptor{}
	if d.Thread != nil {
		d.Name, d.Thread = d.Thread.ThreadName, nil
	}
	switch r.unit {
	case "":
	case "ns":
		d.Counter.Unit = new(uint32(pb.UnitNanoseconds))
	case "count":
		d.Counter.Unit = new(uint32(pb.UnitCount))
	case "bytes":
		d.Counter.Unit = new(uint32(pb.UnitBytes))
	default:
		d.Counter.UnitName = new(layout.Shown(r.unit))
	}
	w.declare(d)
	return &lane{uuid: d.GetUuid()}
}
