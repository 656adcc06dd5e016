//go:build linux

package ringbuf

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/internal/clock"
	"gotrace/record/wire"
)

// A Producer is the Go counterpart of the agent's side of a segment. Its
// records' times are CLOCK_BOOTTIME.
type Producer struct {
	segment
	File int // to hand over, and then to close
	drop bool
}

// NewProducer creates a segment in which rings may take up to budget chunks.
func NewProducer(settings uint32, budget int, open bool) (*Producer, error) {
	chunks := uint32(min(budget+wire.SpareChunks, wire.MaxChunks))
	fd, err := unix.MemfdCreate("gotrace", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("creating rings: %w", err)
	}
	p := &Producer{File: fd, drop: settings&wire.SettingDrop != 0}
	if err = unix.Ftruncate(fd, int64(segmentBytes(chunks))); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err == nil {
		p.segment, err = mapSegment(fd, chunks)
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("creating rings: %w", err)
	}
	c := p.control
	c.Magic, c.Chunks, c.Settings = wire.Magic, chunks, settings&^wire.SettingTSC|wire.SettingFromGo
	c.Budget, c.Heartbeat = uint32(budget/8), uint64(clock.Now())
	if open {
		c.Gate, c.StartedOpen = wire.GateOpen, wire.GateOpen
	}
	return p, nil
}

// Close unmaps the segment.
func (p *Producer) Close() error { return unix.Munmap(p.memory) }

// Open reports whether the window is open.
func (p *Producer) Open() bool { return atomic.LoadUint32(&p.control.Gate)&wire.GateOpen != 0 }

// TakeChunk returns a free chunk, or a fresh one while fewer than limit are in use.
func (p *Producer) TakeChunk(limit uint32) (chunk uint32, ok bool) {
	free := &p.control.FreeChunks
	for {
		taken := atomic.LoadUint32(&free.Taken)
		if taken == atomic.LoadUint32(&free.Given) {
			break
		}
		chunk = atomic.LoadUint32(&free.Items[taken%wire.MaxChunks])
		if atomic.CompareAndSwapUint32(&free.Taken, taken, taken+1) {
			return chunk, chunk < p.chunks
		}
	}
	for {
		chunk = atomic.LoadUint32(&p.control.ChunksUsed)
		if chunk >= min(limit, p.chunks) {
			return 0, false
		}
		if atomic.CompareAndSwapUint32(&p.control.ChunksUsed, chunk, chunk+1) {
			return chunk, true
		}
	}
}

// A Writer writes one ring, from one goroutine at a time.
type Writer struct {
	producer *Producer
	shared   *wire.Ring
	cursor   uint64
}

// NewWriter claims a ring for a thread. It returns nil if none is left.
func (p *Producer) NewWriter(thread int, name string) *Writer {
	for slot := range p.rings {
		shared := &p.rings[slot]
		if !atomic.CompareAndSwapUint32(&shared.State, wire.RingFree, wire.RingClaimed) {
			continue
		}
		chunk, ok := p.TakeChunk(p.chunks)
		if !ok {
			atomic.StoreUint32(&shared.State, wire.RingFree)
			return nil
		}
		shared.First, shared.Thread, shared.Name = chunk, uint32(thread), [16]byte{}
		copy(shared.Name[:], name)
		atomic.StoreUint64(&shared.Head, chunkStart(chunk))
		atomic.StoreUint32(&shared.State, wire.RingOpen)
		for used := uint32(0); used <= uint32(slot); used = atomic.LoadUint32(&p.control.RingsUsed) {
			atomic.CompareAndSwapUint32(&p.control.RingsUsed, used, uint32(slot)+1)
		}
		return &Writer{p, shared, chunkStart(chunk)}
	}
	return nil
}

// Reserve returns room for a record of that size, zeroed but for its Slots,
// or nil after counting the record as dropped.
func (w *Writer) Reserve(bytes int) []byte {
	slots := (bytes + wire.SlotBytes - 1) / wire.SlotBytes
	size := uint64(slots) * wire.SlotBytes
	if w.cursor+size >= chunkStart(chunkOf(w.cursor)+1) && (size >= wire.ChunkBytes || !w.grow()) {
		atomic.AddUint64(&w.shared.Dropped, 1)
		return nil
	}
	record := w.producer.memory[w.cursor : w.cursor+size]
	clear(record)
	wire.View[wire.Header](record).Slots = uint16(slots)
	return record
}

// Commit publishes the record that Reserve returned.
func (w *Writer) Commit(record []byte) {
	w.cursor += uint64(len(record))
	atomic.StoreUint64(&w.shared.Head, w.cursor)
}

// Close ends the ring.
func (w *Writer) Close() { atomic.StoreUint32(&w.shared.State, wire.RingClosed) }

func (w *Writer) grow() bool {
	p := w.producer
	for {
		if chunk, ok := p.TakeChunk(atomic.LoadUint32(&p.control.Budget)); ok {
			*wire.View[wire.Header](p.memory[w.cursor:]) = wire.Header{Kind: wire.KindLink, Slots: 1, ID: chunk}
			w.cursor = chunkStart(chunk)
			return true
		}
		if p.drop || int64(clock.Now())-int64(atomic.LoadUint64(&p.control.Heartbeat)) > wire.PatienceNS {
			return false
		}
		time.Sleep(200 * time.Microsecond)
	}
}
