package summary

import (
	"cmp"
	"slices"

	"gotrace/record"
)

// maxListed bounds the unfinished operations that are listed one by one. The
// head of each queue is kept regardless.
const maxListed = 1 << 16

// A queue follows one hardware queue, or a stream where the queue is unknown.
type queue struct {
	id       int64
	finished int64
	last     finished
	waiting  int64
	listed   []Operation
}

// finished is what is worth keeping of the latest work to end.
type finished struct {
	name       string
	category   record.Category
	track      *record.Track
	start, end record.Time
	details
}

func (s *stream) queueOf(id int64) *queue {
	if s.queue == nil || s.queue.id != id {
		if s.gpu.queues[id] == nil && len(s.gpu.queues) >= maxQueues {
			id = -1
		}
		if s.queue = s.gpu.queues[id]; s.queue == nil {
			s.queue = &queue{id: id}
			s.gpu.queues[id] = s.queue
		}
	}
	return s.queue
}

func (q *queue) finish(e *record.Event, d *details) {
	if q.finished++; q.finished == 1 || e.End >= q.last.end {
		q.last = finished{e.Name, e.Category, e.Track, e.Start, e.End, *d}
	}
}

func optional(v record.Value) *int64 {
	if v.Type() == record.TypeNone {
		return nil
	}
	return new(v.Int())
}

func (s *Summary) unfinished(e *record.Event) {
	if e.Category == record.GPUMarker || e.Category == record.Recorder {
		return
	}
	op := Operation{Name: e.Name, Category: e.Category.String(), Owner: OwnerOf(e.Track.Process), Start: e.Start, End: e.End}
	list, head := &s.open, false
	if e.Category.IsGPUWork() {
		state, id := s.stream(e.Track), e.Track.ID
		op.Device, op.Stream = &state.gpu.device.Index, &e.Track.ID
		if stream := optional(e.Arg(record.ArgStream)); stream != nil {
			op.Stream = stream
		}
		if op.Queue = optional(e.Arg(record.ArgQueue)); op.Queue != nil {
			id = *op.Queue
		}
		op.Position, op.Candidate = optional(e.Arg(record.ArgPosition)), e.Arg(argCandidate).Bool()
		op.Graph, op.Node = optional(e.Arg(record.ArgGraph)), optional(e.Arg(record.ArgNode))
		op.CapturedIn, op.Grid = e.Arg(record.ArgCapturedIn).String(), e.Arg(record.ArgGrid).String()
		q := state.queueOf(id)
		q.waiting++
		list = &q.listed
		head = len(q.listed) == 0 || op.Position != nil && *op.Position == 0 && s.listed < 2*maxListed
	} else if e.Track.Kind == record.ThreadTrack {
		op.Thread = &e.Track.ID
	}
	if s.listed >= maxListed && !head {
		s.omitted++
		return
	}
	s.listed++
	*list = append(*list, op)
}

func compareOptional[T cmp.Ordered](a, b *T) int {
	var x, y T
	if a != nil {
		x = *a
	}
	if b != nil {
		y = *b
	}
	return cmp.Compare(x, y)
}

func (s *Summary) openOnHost() []Operation {
	open := append([]Operation{}, s.open...)
	slices.SortStableFunc(open, func(a, b Operation) int {
		return cmp.Or(compareOptional(a.Rank, b.Rank), cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID),
			compareOptional(a.Thread, b.Thread), cmp.Compare(a.Start, b.Start))
	})
	return open
}

func (q *queue) describe(g *gpu, r *Result) {
	if q.waiting == 0 {
		return
	}
	slices.SortStableFunc(q.listed, func(a, b Operation) int {
		return cmp.Or(compareOptional(a.Position, b.Position), cmp.Compare(a.Start, b.Start))
	})
	r.InFlight = append(r.InFlight, q.listed...)
	out := Queue{Owner: OwnerOf(g.process), Device: g.device.Index, Queue: q.id, Finished: q.finished}
	if last := q.last; q.finished > 0 {
		out.LastFinished = &Operation{
			Name: last.name, Category: last.category.String(), Owner: out.Owner, Device: &g.device.Index,
			Stream: &last.track.ID, CapturedIn: last.capturedIn, Start: last.start, End: last.end,
		}
		if last.inGraph {
			out.LastFinished.Graph, out.LastFinished.Node = &last.graph, &last.node
		}
	}
	for _, op := range q.listed {
		if op.Candidate {
			out.Candidates = append(out.Candidates, op)
		}
	}
	out.Behind = q.waiting - int64(len(out.Candidates))
	if head := q.listed[0]; !head.Candidate {
		out.FirstUnfinished, out.Candidates, out.Behind = &head, nil, q.waiting-1
	}
	r.Queues = append(r.Queues, out)
}
