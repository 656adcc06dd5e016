package chrome

import (
	"fmt"
	"maps"

	"gotrace/internal/chromekeys"
	"gotrace/internal/layout"
	"gotrace/record"
)

const (
	// Ids from spareIDs up are for pids and tids whose own is taken or unfit.
	spareIDs = 1 << 30
	// maxNested is how many threads are remembered, since they can come and go
	// without end.
	maxNested = 4096
)

// A group is what Chrome JSON calls a process: a real one, or a GPU of one.
type groupKey struct {
	process record.Process
	device  int
	onGPU   bool
}

// A row is a track's lanes, each of which has a tid.
type row struct {
	track  *record.Track
	pid    int64
	nested bool
	placer layout.Lanes
	lanes  []lane // by the placer's slot
	// Unfinished spans are left open, on a lane of their own.
	open   int64
	opened int
}

type lane struct {
	number int
	tid    int64
}

func (w *Writer) row(t *record.Track) *row {
	if r := w.rows[t]; r != nil {
		return r
	}
	if w.nested >= maxNested || len(w.rows) >= len(w.byValue)+maxNested {
		w.forget()
	}
	key := layout.KeyOf(t)
	r := w.byValue[key]
	if r == nil {
		r = &row{track: t, pid: w.group(t), nested: t.Nested && t.Kind != record.StreamTrack, placer: layout.Lanes{Nest: t.Kind != record.StreamTrack}}
		tid := t.ID
		if t.Kind > record.StreamTrack || tid < 0 || tid >= spareIDs || w.tids[[2]int64{r.pid, tid}] {
			tid = w.spare()
		}
		w.tids[[2]int64{r.pid, tid}] = true
		r.lanes = []lane{{0, w.declare(r, tid)}}
		if w.byValue[key] = r; r.nested {
			w.nested++
		}
	}
	w.rows[t] = r
	return r
}

// forget drops the rows that need no memory of which lanes are taken.
func (w *Writer) forget() {
	clear(w.rows)
	w.nested = 0
	maps.DeleteFunc(w.byValue, func(_ layout.TrackKey, r *row) bool {
		if r.nested {
			delete(w.tids, [2]int64{r.pid, r.lanes[0].tid})
		}
		return r.nested
	})
}

func (w *Writer) spare() int64 {
	w.spareID++
	return spareIDs + w.spareID
}

// group returns the pid of t's group: as in Kineto, a GPU's is its index.
func (w *Writer) group(t *record.Track) int64 {
	key, pid, name := groupKey{process: *t.Process}, int64(t.Process.PID), layout.ProcessName(t.Process)
	if t.Device != nil {
		key.device, key.onGPU = t.Device.Index, true
		pid, name = int64(t.Device.Index), name+": "+layout.DeviceName(t.Device)
	}
	if known, ok := w.groups[key]; ok {
		return known
	}
	if len(w.groups) == 0 {
		w.rank = t.Process.Rank
	}
	if rank := t.Process.Rank; rank != record.NoRank {
		w.mixed = w.mixed || w.rank != record.NoRank && w.rank != rank
		w.rank = rank
	}
	if pid < 0 || pid >= spareIDs || w.pids[pid] {
		pid = w.spare()
	}
	w.groups[key], w.pids[pid] = pid, true
	order := 2 * (t.Process.Rank + 1)
	if key.onGPU {
		order++
	}
	w.metadata("process_name", pid, 0, map[string]any{"name": name})
	w.metadata("process_sort_index", pid, 0, map[string]any{"sort_index": order})
	return pid
}

func (w *Writer) declare(r *row, tid int64) int64 {
	t := r.track
	w.metadata(chromekeys.TrackEvent, r.pid, tid, chromekeys.NewTrack(t))
	if t.Kind == record.CounterTrack {
		return tid
	}
	name := layout.TrackName(t)
	if t.Kind == record.ThreadTrack && tid != t.ID {
		name = fmt.Sprintf("%s %d", name, t.ID)
	}
	w.metadata("thread_name", r.pid, tid, map[string]any{"name": name})
	if t.Device != nil || tid != t.ID { // lanes and ranges go beside their stream
		w.metadata("thread_sort_index", r.pid, tid, map[string]any{"sort_index": min(max(t.ID, 0), spareIDs)})
	}
	return tid
}

// lane returns the tid for an event, given its times as they are shown.
func (w *Writer) lane(r *row, e *record.Event, start, end record.Time) int64 {
	switch {
	case e.Kind == record.Span && e.Flags&record.Unfinished != 0:
		if r.opened%layout.MaxDepth == 0 {
			r.open = w.declare(r, w.spare())
		}
		r.opened++
		return r.open
	case e.Kind != record.Span || r.nested:
		return r.lanes[0].tid
	}
	number, slot := r.placer.Place(start, end)
	if slot == len(r.lanes) {
		r.lanes = append(r.lanes, lane{})
	}
	if r.lanes[slot].number != number {
		r.lanes[slot] = lane{number, w.declare(r, w.spare())}
	}
	return r.lanes[slot].tid
}
