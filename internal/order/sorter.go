package order

import (
	"cmp"
	"container/heap"
	"slices"
	"unsafe"

	"gotrace/record"
)

const (
	// fanIn is how many runs are merged at once. Each needs a decoded block.
	fanIn = 64
	// Events and arguments are held in pages, so that growing copies nothing.
	pageSize = 1024
)

type key [2]int64

func (k key) compare(o key) int {
	if k[0] != o[0] {
		return cmp.Compare(k[0], o[0])
	}
	return cmp.Compare(k[1], o[1])
}

// A sorter is a stable external merge sort.
type sorter struct {
	key   func(*record.Event) key
	limit int

	entries []entry
	events  []*[pageSize]record.Event
	args    [][]record.Arg
	argPage int
	held    int

	spill *spill
	runs  []run // oldest first; their levels never rise
}

type entry struct {
	key
	index int
}

func (s *sorter) Write(e *record.Event) error {
	n := len(s.entries)
	if n/pageSize == len(s.events) {
		s.events = append(s.events, new([pageSize]record.Event))
	}
	kept := &s.events[n/pageSize][n%pageSize]
	*kept = *e
	kept.Args = s.keep(e.Args)
	s.entries = append(s.entries, entry{s.key(e), n})
	// Most texts are shared, but there is no telling which.
	s.held += int(unsafe.Sizeof(*e)+unsafe.Sizeof(entry{})) + len(e.Args)*int(unsafe.Sizeof(record.Arg{})) + len(e.Name)
	for i := range e.Args {
		if v := &e.Args[i].Value; v.Type() == record.TypeString {
			s.held += len(v.String())
		}
	}
	if s.held < s.limit {
		return nil
	}
	return s.spillHeld()
}

func (s *sorter) keep(args []record.Arg) []record.Arg {
	if len(args) == 0 || len(args) > pageSize/8 {
		return slices.Concat(args)
	}
	if s.argPage < len(s.args) && len(s.args[s.argPage])+len(args) > pageSize {
		s.argPage++
	}
	if s.argPage == len(s.args) {
		s.args = append(s.args, make([]record.Arg, 0, pageSize))
	}
	page := append(s.args[s.argPage], args...)
	s.args[s.argPage] = page
	return slices.Clip(page[len(page)-len(args):])
}

// sendHeld writes the events in memory to sink, in order, and lets go of them.
func (s *sorter) sendHeld(sink record.Sink) error {
	entries := s.entries
	slices.SortFunc(entries, func(a, b entry) int {
		if c := a.compare(b.key); c != 0 {
			return c
		}
		return a.index - b.index
	})
	s.entries, s.argPage, s.held = entries[:0], 0, 0
	for i := range s.args {
		s.args[i] = s.args[i][:0]
	}
	for _, entry := range entries {
		if err := sink.Write(&s.events[entry.index/pageSize][entry.index%pageSize]); err != nil {
			return err
		}
	}
	return nil
}

// spillHeld makes a run of the events in memory. Whenever fanIn runs of one
// level have gathered, they become one of the next.
func (s *sorter) spillHeld() (err error) {
	if s.spill == nil {
		if s.spill, err = newSpill(); err != nil {
			return err
		}
	}
	r, err := s.spill.add(0, s.sendHeld)
	for n := len(s.runs) + 1 - fanIn; err == nil && n >= 0 && s.runs[n].level == r.level; n = len(s.runs) + 1 - fanIn {
		full := append(s.runs[n:], r)
		r, err = s.spill.add(r.level+1, func(sink record.Sink) error { return s.merge(full, sink) })
		s.runs = s.runs[:n]
	}
	s.runs = append(s.runs, r)
	return err
}

// drain writes all events to sink, in order, and leaves the sorter empty.
func (s *sorter) drain(sink record.Sink) error {
	if s.spill == nil {
		return s.sendHeld(sink)
	}
	defer s.close()
	if err := s.spillHeld(); err != nil {
		return err
	}
	return s.merge(s.runs, sink)
}

func (s *sorter) close() {
	if s.spill != nil {
		s.spill.close()
	}
	s.spill, s.runs = nil, nil
}

func (s *sorter) merge(runs []run, sink record.Sink) error {
	var h cursors
	for i, r := range runs {
		c := &cursor{rest: r, age: i}
		if err := s.spill.next(c); err != nil {
			return err
		}
		if c.event != nil {
			c.key = s.key(c.event)
			h = append(h, c)
		}
	}
	for heap.Init(&h); len(h) > 0; {
		c := h[0]
		if err := sink.Write(c.event); err != nil {
			return err
		}
		if err := s.spill.next(c); err != nil {
			return err
		}
		if c.event == nil {
			heap.Pop(&h)
		} else {
			c.key = s.key(c.event)
			heap.Fix(&h, 0)
		}
	}
	return nil
}

// cursors is a heap, with the cursor whose event comes first on top.
type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)   { *h = append(*h, c.(*cursor)) }

func (h cursors) Less(i, j int) bool {
	c := h[i].key.compare(h[j].key)
	return c < 0 || c == 0 && h[i].age < h[j].age
}

func (h *cursors) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}
