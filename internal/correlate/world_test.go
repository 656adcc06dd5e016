//go:build linux

package correlate

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"gotrace/internal/api"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
	"gotrace/tracer/hip"
)

// A world plays the agent and the GPU of one process, through real rings.
type world struct {
	producer *ringbuf.Producer
	reader   *ringbuf.Reader
	threads  []*ringbuf.Writer
	session  *Session
	process  *Process
	now      uint64
	cell     uint32 // the next
	causes   uint64
}

const (
	worldQueues  = 2
	gpuOffset    = 7_000_000_000_000 // the GPU's ticks are nanoseconds, from another origin
	kernelObject = 0x1000
)

type nanoseconds struct{}

func (nanoseconds) Time(ticks uint64) record.Time { return record.Time(ticks) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newWorld(threads int, sink record.Sink) *world {
	w := &world{producer: must(ringbuf.NewProducer(wire.SettingDrop, 4096, true)), now: 1_000_000}
	w.reader = must(ringbuf.NewReader(w.producer.File))
	unix.Close(w.producer.File)
	for i := range threads {
		w.threads = append(w.threads, w.producer.NewWriter(100+i, "worker"))
	}
	layers := map[string]bool{"hip": true, "hsa": true, "rccl": true, "cuda": true, "gpu": true, "marker": true}
	w.session = NewSession(sink, Options{Layers: layers, Now: func() record.Time { return record.Time(w.now) }}, true, 1)
	w.process = w.session.NewProcess(w.reader, nanoseconds{}, 100, 1, 1)
	device := wire.Device{}
	copy(device.Arch[:], "gfx90a")
	put(w, 0, wire.KindDevice, 0, device, nil)
	put(w, 0, wire.KindNotice, wire.NoticeHooked, wire.Notice{}, nil)
	w.anchor()
	for q := range uint32(worldQueues) {
		put(w, 0, wire.KindQueue, q+1, wire.Queue{Size: 1024}, nil)
	}
	const symbol = "_Z4spinm"
	put(w, 0, wire.KindSymbol, 0, wire.Symbol{Object: kernelObject, Descriptor: [64]byte{8: 16, 48: 1}, Length: uint64(len(symbol))}, []byte(symbol))
	w.anchor()
	return w
}

func (w *world) close() {
	w.reader.Close()
	w.producer.Close()
}

func (w *world) tick() uint64 {
	w.now += 100
	return w.now
}

// put writes a record, which starts with a Header, and what follows it.
func put[T any](w *world, thread int, kind uint8, id uint32, body T, tail []byte) {
	size := int(unsafe.Sizeof(body))
	b := w.threads[thread].Reserve(size + len(tail))
	slots := wire.View[wire.Header](b).Slots
	*wire.View[T](b) = body
	copy(b[size:], tail)
	*wire.View[wire.Header](b) = wire.Header{Kind: kind, Slots: slots, ID: id, Time: w.tick()}
	w.threads[thread].Commit(b)
}

func (w *world) anchor() {
	put(w, 0, wire.KindAnchor, 0, wire.Anchor{GPU: w.now + gpuOffset, Host: w.now}, nil)
}

func (w *world) drain(limit int) (records int) {
	w.reader.Allow(4096, 0)
	records, _ = w.process.Drain(w.now, record.Time(w.tick()), limit)
	return records
}

func (w *world) finish() *record.Run {
	w.anchor()
	for w.drain(1<<14) > 0 {
	}
	w.process.Finish(record.Time(w.tick()))
	var run record.Run
	w.session.Describe(&run, record.Time(w.now), func(int) bool { return true })
	return &run
}

// A launch is one call of hipLaunchKernel, which a test takes through its steps.
type launch struct {
	thread       int
	queue, grid  uint32
	stream       uint64
	start, cause uint64
	cell         *wire.Cell
	began, ended uint64 // on the GPU; 0 until then
}

func hipFunction(name string) (uint32, *api.Func) {
	f := hip.API().Func(name)
	return uint32(slices.Index(hip.API().Funcs, f)), f
}

var launchID, launchFunc = hipFunction("hipLaunchKernel")

func (l *launch) args() []byte {
	b, le := make([]byte, launchFunc.Fixed), binary.LittleEndian
	le.PutUint32(b[launchFunc.Params[1].Offset:], l.grid)
	le.PutUint64(b[launchFunc.Params[5].Offset:], l.stream)
	return b
}

func (w *world) enter(l *launch) {
	w.causes++
	l.start, l.cause = w.now+100, w.causes<<wire.CauseShift
	put(w, l.thread, wire.KindEnter, launchID, wire.Call{Start: l.start, Cause: l.cause}, l.args())
}

// submit is the packet handler, on whichever thread rang the doorbell.
func (w *world) submit(l *launch, thread int) {
	if w.cell%wire.CellsPerChunk == 0 {
		chunk, _ := w.producer.TakeChunk(wire.MaxChunks)
		w.cell = chunk * wire.CellsPerChunk
	}
	l.cell = w.producer.Cell(w.cell)
	*l.cell = wire.Cell{Value: 1}
	packet := wire.Packet{Cause: l.cause, Queue: l.queue + 1, AQL: [64]byte{0: 2, 1: 1, 4: 1, 6: 1, 8: 1}}
	binary.LittleEndian.PutUint32(packet.AQL[12:], l.grid)
	binary.LittleEndian.PutUint64(packet.AQL[32:], kernelObject)
	put(w, thread, wire.KindPacket, w.cell, packet, nil)
	w.cell++
}

func (w *world) leave(l *launch) {
	put(w, l.thread, wire.KindCall, launchID, wire.Call{Start: l.start, Cause: l.cause + 1}, l.args())
}

func (w *world) execute(l *launch) {
	l.began, l.ended = w.tick(), w.tick()
	l.cell.Start, l.cell.End, l.cell.Value = l.began+gpuOffset, l.ended+gpuOffset, 0
}
