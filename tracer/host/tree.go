//go:build linux && amd64

package host

import (
	"gotrace/internal/bpf"
	"gotrace/internal/symbols"
	"gotrace/record"
)

// A tree is the living threads and processes, by the ids that gotrace sees.
type tree struct {
	threads   map[uint32]*thread
	processes map[uint32]*process
	shownIDs  map[uint32]bool
}

func newTree() tree { return tree{map[uint32]*thread{}, map[uint32]*process{}, map[uint32]bool{}} }

type process struct {
	pid     int
	info    *record.Process // nil if it is left out
	asked   record.Time     // when Known last was
	threads int

	mappings symbols.Mappings
	mapped   record.Time // when those were read
}

type thread struct {
	process *process
	id      uint32 // as shown
	name    [16]int8
	born    record.Time // or when it last started a program

	track     *record.Track
	trackName [16]int8
}

func (t *Tracer) threadOf(seen *probesThread, now record.Time) *thread {
	th := t.threads[seen.OuterTid]
	if th != nil && th.process.pid != int(seen.Pid) { // its exit was lost, and its id reused
		t.forget(seen.OuterTid)
		th = nil
	}
	if th == nil {
		p := t.processes[seen.Pid]
		if p == nil {
			p = &process{pid: int(seen.Pid), info: t.options.Guess(int(seen.Pid), bpf.Name(seen.Name))}
			t.processes[seen.Pid] = p
		}
		p.threads++
		// Calls are recorded under the id that the thread knows, which in a pid
		// namespace of its own another thread may have too.
		if th = (&thread{process: p, id: seen.Tid, born: now}); t.shownIDs[th.id] {
			th.id = seen.OuterTid
		}
		t.threads[seen.OuterTid], t.shownIDs[th.id] = th, true
	}
	th.name = seen.Name
	return th
}

func (t *Tracer) executed(seen *probesThread, now record.Time) {
	_, known := t.processes[seen.Pid]
	th := t.threadOf(seen, now)
	if p := th.process; known {
		p.info, p.mappings, p.mapped = t.options.Guess(p.pid, bpf.Name(seen.Name)), nil, 0
	}
	th.born = now
}

func (t *tree) forget(outerID uint32) {
	th := t.threads[outerID]
	delete(t.threads, outerID)
	delete(t.shownIDs, th.id)
	if th.process.threads--; th.process.threads == 0 {
		delete(t.processes, uint32(th.process.pid))
	}
}

// refresh adopts the name that the rest of the trace has for a process.
func (t *Tracer) refresh(p *process, now record.Time) {
	if p.asked == now || p.info == nil {
		return
	}
	p.asked = now
	if info, ok := t.options.Known(p.pid); ok && info != *p.info {
		p.info = new(info)
	}
}

func (th *thread) currentTrack() *record.Track {
	if th.track == nil || th.track.Process != th.process.info || th.trackName != th.name {
		th.trackName = th.name
		th.track = &record.Track{Kind: record.CPUTrack, Process: th.process.info, ID: int64(th.id), Name: bpf.Name(th.name), Nested: true}
	}
	return th.track
}
