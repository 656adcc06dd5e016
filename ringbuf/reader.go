//go:build linux

package ringbuf

import (
	"container/heap"
	"errors"
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gotrace/record/wire"
)

// A Consumer receives what a Reader drains.
type Consumer interface {
	// Record gets one record, which is valid until it returns. The producer
	// can still write to it, so each field must be checked as it is read.
	Record(ring *Ring, record []byte)
	// Dropped says that the producer had to drop n records; ring may be nil.
	Dropped(ring *Ring, n uint64)
	// Damaged says that something in the segment was overwritten.
	Damaged()
	// Closed says that a ring's thread has ended and its records are drained.
	Closed(ring *Ring)
}

// A Ring is the reader's view of one thread's ring.
type Ring struct {
	Thread int
	Name   string
	State  any // for the Consumer's own use

	shared     *wire.Ring
	tail, head uint64
	next       uint64 // the Time of the record at tail
	dropped    uint64
	closed     bool
	broken     bool
}

// A Reader drains one process's segment, from one goroutine.
type Reader struct {
	segment
	settings    uint32
	startedOpen bool
	open        []*Ring // by slot; nil where unused
	ready       ringHeap
	dropped     uint64
	chunksGiven uint32
	cellsGiven  uint32
	touched     byte           // keeps the compiler from dropping take's loads
	cellsDone   map[uint32]int // by chunk
}

// NewReader maps the segment in the file that a producer handed over.
func NewReader(fd int) (*Reader, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &stat) != nil {
		return nil, errors.New("it sent a file that is not sealed memory")
	}
	chunks := (stat.Size - wire.ChunksOffset) / wire.ChunkBytes
	if chunks < 1 || chunks > wire.MaxChunks {
		return nil, errors.New("it sent memory of the wrong size")
	}
	s, err := mapSegment(fd, uint32(chunks))
	if err != nil {
		return nil, err
	}
	if s.control.Magic != wire.Magic {
		_ = unix.Munmap(s.memory)
		return nil, errors.New("its rings were overwritten, or it has the agent or marker package of another gotrace release")
	}
	return &Reader{
		segment: s, settings: s.control.Settings, startedOpen: s.control.StartedOpen != 0,
		cellsDone: map[uint32]int{},
	}, nil
}

// Close unmaps the segment, after telling a producer that still runs to stop.
func (r *Reader) Close() error {
	atomic.StoreUint32(&r.control.Gate, 0)
	atomic.StoreUint64(&r.control.Heartbeat, 0)
	return unix.Munmap(r.memory)
}

// UsesTSC reports whether the records' times are rdtsc ticks.
func (r *Reader) UsesTSC() bool { return r.settings&wire.SettingTSC != 0 }

// FromAgent reports whether the producer is the agent, and not a Go package.
func (r *Reader) FromAgent() bool { return r.settings&wire.SettingFromGo == 0 }

// StartedOpen reports whether the process found the window open at its start.
func (r *Reader) StartedOpen() bool { return r.startedOpen }

// Used returns how many chunks the process has ever needed.
func (r *Reader) Used() int { return int(min(atomic.LoadUint32(&r.control.ChunksUsed), r.chunks)) }

// Allow tells the process that the recorder is alive at time now, and that it
// may use that many chunks.
func (r *Reader) Allow(chunks int, now uint64) {
	if used := r.Used(); chunks <= used && !r.canFree() {
		chunks = used + 1 // threads and cells hold them all, so waiting would bring nothing back
	}
	atomic.StoreUint32(&r.control.Budget, uint32(chunks))
	atomic.StoreUint64(&r.control.Heartbeat, now)
}

// canFree reports whether a chunk is free, or will be once the rings are drained.
func (r *Reader) canFree() bool {
	for ring := range r.Rings {
		if !ring.broken && chunkOf(atomic.LoadUint64(&ring.shared.Head)) != chunkOf(ring.tail) {
			return true
		}
	}
	return atomic.LoadUint32(&r.control.FreeChunks.Taken) != r.chunksGiven
}

// Drain delivers records in the order of their Time, up to cut, which the
// caller must have read from the process's clock just before. It stops early
// after limit records. It returns how many it took, and the time up to which
// the rings are now drained.
func (r *Reader) Drain(cut uint64, limit int, c Consumer) (taken int, upTo uint64) {
	r.snapshot(cut, c)
	heap.Init(&r.ready)
	upTo = cut
	for len(r.ready) > 0 {
		ring, until := r.ready[0], cut
		if taken >= limit {
			upTo = ring.next
			break
		}
		for _, other := range r.ready[1:min(3, len(r.ready))] {
			until = min(until, other.next)
		}
		more := true
		for ; more && ring.next <= until && taken < limit; taken++ {
			r.take(ring, c)
			more = r.peek(ring, cut, c)
		}
		if more {
			heap.Fix(&r.ready, 0)
		} else {
			heap.Pop(&r.ready)
		}
	}
	for slot, ring := range r.open {
		if ring != nil && ring.closed && ring.tail == ring.head {
			r.retire(slot, c)
		}
	}
	return taken, upTo
}

// snapshot notes new rings and every ring's head, and collects the rings that
// have something due.
func (r *Reader) snapshot(cut uint64, c Consumer) {
	r.ready = r.ready[:0]
	countDrops(&r.dropped, &r.control.Dropped, nil, c)
	used := int(min(atomic.LoadUint32(&r.control.RingsUsed), wire.MaxRings))
	for len(r.open) < used {
		r.open = append(r.open, nil)
	}
	for slot, ring := range r.open {
		shared := &r.rings[slot]
		state := atomic.LoadUint32(&shared.State) // before Head, so that a closed ring's is final
		if ring == nil {
			if state != wire.RingOpen && state != wire.RingClosed {
				continue
			}
			name := shared.Name
			ring = &Ring{
				Thread: int(shared.Thread), Name: wire.CString(name[:]),
				shared: shared, tail: chunkStart(min(shared.First, r.chunks)),
			}
			r.open[slot] = ring
		}
		ring.closed = state == wire.RingClosed
		head := atomic.LoadUint64(&shared.Head) // pairs with gt_commit
		if !r.holds(head) || !r.holds(ring.tail) || !ring.closed && state != wire.RingOpen {
			if !ring.broken {
				c.Damaged()
			}
			ring.broken, ring.head = true, ring.tail
			continue
		}
		ring.head = head
		countDrops(&ring.dropped, &shared.Dropped, ring, c)
		if r.peek(ring, cut, c) {
			r.ready = append(r.ready, ring)
		}
	}
}

func countDrops(seen, shared *uint64, ring *Ring, c Consumer) {
	const plausible = 1 << 40
	now := atomic.LoadUint64(shared)
	switch n := now - *seen; {
	case n > plausible:
		c.Damaged()
	case n > 0:
		c.Dropped(ring, n)
	}
	*seen = now
}

// holds reports whether offset is that of a slot.
func (r *Reader) holds(offset uint64) bool {
	return offset >= wire.ChunksOffset && offset < uint64(len(r.memory)) && offset%wire.SlotBytes == 0
}

// peek reports whether the ring's next record is due by cut.
func (r *Reader) peek(ring *Ring, cut uint64, c Consumer) bool {
	// A record published while the heads are read is a little later than cut.
	// One later by this many ticks, seconds at any rate, would block its ring.
	const future = 1 << 35
	if ring.tail == ring.head {
		return false
	}
	ring.next = wire.View[wire.Header](r.memory[ring.tail:]).Time
	if ring.next > cut && ring.next-cut > future {
		r.skipDamage(ring, c)
	}
	return ring.next <= cut
}

func (r *Reader) skipDamage(ring *Ring, c Consumer) {
	c.Damaged()
	ring.tail, ring.next = ring.head, math.MaxUint64
}

// take consumes the record or link at the ring's tail.
func (r *Reader) take(ring *Ring, c Consumer) {
	header := *wire.View[wire.Header](r.memory[ring.tail:])
	chunk := chunkOf(ring.tail)
	end := ring.tail + uint64(header.Slots)*wire.SlotBytes
	switch {
	case header.Kind == wire.KindLink && header.ID < r.chunks:
		r.memory[ring.tail] = wire.KindNone // or a reader that damage has led astray could go round for ever
		give(&r.control.FreeChunks, &r.chunksGiven, chunk)
		ring.tail = chunkStart(header.ID)
	case header.Kind <= wire.KindLink || header.Slots == 0 || end >= chunkStart(chunk+1):
		r.skipDamage(ring, c)
	default:
		// Another core wrote these lines, so each is touched well before it is needed.
		const ahead = 12 * wire.SlotBytes
		for at := ring.tail + ahead; at < min(end+ahead, chunkStart(chunk+1)); at += wire.SlotBytes {
			r.touched += r.memory[at]
		}
		c.Record(ring, r.memory[ring.tail:end])
		ring.tail = end
	}
}

// give frees a chunk. The store of Given pairs with the load in gt_take_free.
func give(list *wire.FreeList, given *uint32, chunk uint32) {
	atomic.StoreUint32(&list.Items[*given%wire.MaxChunks], chunk)
	*given++
	atomic.StoreUint32(&list.Given, *given)
}

// retire makes a drained ring's slot and chunk available to another thread.
func (r *Reader) retire(slot int, c Consumer) {
	ring := r.open[slot]
	ring.takeFold(c)
	c.Closed(ring)
	if r.holds(ring.tail) {
		give(&r.control.FreeChunks, &r.chunksGiven, chunkOf(ring.tail))
	}
	ring.shared.Dropped = 0
	for i := range ring.shared.Frames {
		ring.shared.Frames[i][0] = wire.KindNone
	}
	atomic.StoreUint32(&ring.shared.State, wire.RingFree)
	r.open[slot] = nil
}

func (ring *Ring) takeFold(c Consumer) {
	if ring.shared.Fold[0] == wire.KindCall {
		c.Record(ring, ring.shared.Fold[:])
		ring.shared.Fold[0] = wire.KindNone
	}
}

// TakeFolds delivers the polling calls that the threads of a process that has
// ended were still holding back.
func (r *Reader) TakeFolds(c Consumer) {
	for ring := range r.Rings {
		ring.takeFold(c)
	}
}

// Rings yields the rings of the threads that have not ended.
func (r *Reader) Rings(yield func(*Ring) bool) {
	for _, ring := range r.open {
		if ring != nil && !yield(ring) {
			return
		}
	}
}

// OpenCalls returns copies of the thread's open calls, outermost first.
func (ring *Ring) OpenCalls() [][]byte {
	var calls [][]byte
	for i := range ring.shared.Frames {
		frame := append([]byte(nil), ring.shared.Frames[i][:]...)
		if frame[0] != wire.KindEnter {
			break
		}
		calls = append(calls, frame)
	}
	return calls
}

type ringHeap []*Ring

func (h ringHeap) Len() int           { return len(h) }
func (h ringHeap) Less(i, j int) bool { return h[i].next < h[j].next }
func (h ringHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *ringHeap) Push(x any)        { *h = append(*h, x.(*Ring)) }

func (h *ringHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
