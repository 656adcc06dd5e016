// Package build holds what every importer needs to turn a foreign trace into
// events: one object for each process, device and track, shared strings, and
// the names that the event model uses.
package build

import (
	"errors"
	"fmt"
	"io"

	"gotrace/record"
)

// MaxTracks bounds the memory that a file's threads and streams can take.
const MaxTracks = 1 << 18

// maxInterned is how many bytes of text are shared before starting afresh.
const maxInterned = 4 << 20

type deviceKey struct {
	process *record.Process
	index   int
}

type trackKey struct {
	kind    record.TrackKind
	process *record.Process
	device  *record.Device
	id      int64
	name    string
}

// A Builder passes one file's events to a sink and describes its run.
type Builder struct {
	Run record.Run
	// Event is the event being built.
	Event record.Event
	// Describe, if set, gives what is known so far of a device.
	Describe func(index int) record.Device

	sink      record.Sink
	sinkErr   error
	written   int64
	processes map[int]*record.Process
	order     []*record.Process
	devices   map[deviceKey]*record.Device
	used      []*record.Device
	tracks    map[trackKey]*record.Track
	lastKey   trackKey
	lastTrack *record.Track
	strings   map[string]string
	interned  int
}

// New returns a Builder for a trace of the named recorder.
func New(recorder string, sink record.Sink) *Builder {
	return &Builder{
		Run:       record.Run{Recorder: recorder},
		sink:      sink,
		processes: map[int]*record.Process{},
		devices:   map[deviceKey]*record.Device{},
		tracks:    map[trackKey]*record.Track{},
		strings:   map[string]string{},
	}
}

// Intern returns text as a string, the same one each time if it is recent.
func (b *Builder) Intern(text []byte) string {
	if s, ok := b.strings[string(text)]; ok {
		return s
	}
	const entrySize = 64
	if b.interned += len(text) + entrySize; b.interned > maxInterned {
		clear(b.strings)
		b.interned = 0
	}
	s := string(text)
	b.strings[s] = s
	return s
}

// Process returns the process with the given id. The caller may fill it in
// until it has written an event of that process.
func (b *Builder) Process(pid int) *record.Process {
	p := b.processes[pid]
	if p == nil {
		p = &record.Process{PID: pid, Host: b.Run.Host, Rank: record.NoRank}
		b.processes[pid] = p
		b.order = append(b.order, p)
	}
	return p
}

// Device returns a process's view of a GPU.
func (b *Builder) Device(p *record.Process, index int) *record.Device {
	key := deviceKey{p, index}
	d := b.devices[key]
	if d == nil {
		d = new(b.describe(index))
		b.devices[key] = d
		b.used = append(b.used, d)
	}
	return d
}

func (b *Builder) describe(index int) (d record.Device) {
	if b.Describe != nil {
		d = b.Describe(index)
	}
	d.Index = index
	return d
}

// Track returns the one track that has want's kind, process, device and id,
// and for a counter its name.
func (b *Builder) Track(want record.Track) *record.Track {
	key := trackKey{want.Kind, want.Process, want.Device, want.ID, ""}
	if want.Kind == record.CounterTrack {
		key.name = want.Name
	}
	if key != b.lastKey {
		t := b.tracks[key]
		if t == nil {
			t = new(want)
			b.tracks[key] = t
		}
		b.lastKey, b.lastTrack = key, t
	}
	return b.lastTrack
}

// Thread returns the track of a host thread.
func (b *Builder) Thread(p *record.Process, tid int64) *record.Track {
	return b.Track(record.Track{Kind: record.ThreadTrack, Process: p, ID: tid})
}

// Stream returns the track of a stream on a GPU.
func (b *Builder) Stream(p *record.Process, device int, stream int64) *record.Track {
	return b.Track(record.Track{Kind: record.StreamTrack, Process: p, Device: b.Device(p, device), ID: stream})
}

// Span starts a new Event.
func (b *Builder) Span(category record.Category, name string, track *record.Track, start, end int64) *record.Event {
	b.Event = record.Event{
		Category: category, Name: name, Track: track,
		Start: record.Time(start), End: record.Time(end), Args: b.Event.Args[:0],
	}
	if category.IsGPUWork() {
		b.Int(record.ArgDevice, int64(track.Device.Index))
	}
	return &b.Event
}

// Instant starts a new Event that takes no time.
func (b *Builder) Instant(category record.Category, name string, track *record.Track, at int64) *record.Event {
	e := b.Span(category, name, track, at, at)
	e.Kind = record.Instant
	return e
}

// Arg adds an argument to the Event.
func (b *Builder) Arg(name string, v record.Value) {
	b.Event.Args = append(b.Event.Args, record.Arg{Name: name, Value: v})
}

// Int adds an integer argument to the Event.
func (b *Builder) Int(name string, v int64) { b.Arg(name, record.Int(v)) }

// Launch adds a kernel's block and grid to the Event, given both in threads.
func (b *Builder) Launch(grid, block [3]int64) {
	var blocks [3]uint32
	for i, size := range block {
		if size <= 0 {
			return
		}
		blocks[i] = uint32((grid[i] + size - 1) / size)
	}
	b.Arg(record.ArgGrid, record.Dim3(blocks[0], blocks[1], blocks[2]))
	b.Arg(record.ArgBlock, record.Dim3(uint32(block[0]), uint32(block[1]), uint32(block[2])))
}

// Bytes adds the size of a copy or a fill to the Event, and its bandwidth.
func (b *Builder) Bytes(n int64) {
	b.Int(record.ArgBytes, n)
	if d := b.Event.Duration(); d > 0 {
		b.Arg(record.ArgBandwidth, record.Float(float64(n)/float64(d)))
	}
}

// Emit writes the Event.
func (b *Builder) Emit() error { return b.Write(&b.Event) }

// Write passes e to the sink.
func (b *Builder) Write(e *record.Event) error {
	if max(len(b.tracks), len(b.processes)) > MaxTracks {
		return fmt.Errorf("the trace has more threads, streams and counters than the limit of %d; record a shorter run", MaxTracks)
	}
	if b.written++; b.written == 1 {
		b.Run.Start, b.Run.End = e.Start, e.End
	}
	b.Run.Start, b.Run.End = min(b.Run.Start, e.Start), max(b.Run.End, e.End)
	b.sinkErr = b.sink.Write(e)
	return b.sinkErr
}

// Written returns how many events have been written.
func (b *Builder) Written() int64 { return b.written }

// Finish returns the run, given how reading ended. Input that ends early
// after some events is not an error: the run says that it is truncated.
func (b *Builder) Finish(err error) (*record.Run, error) {
	if b.sinkErr != nil {
		return nil, b.sinkErr
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if b.written == 0 {
			return nil, errors.New("the file is truncated before its first whole event; copy or record it again")
		}
		b.Run.Truncated, err = true, nil
	}
	if err != nil {
		return nil, err
	}
	for _, p := range b.order {
		b.Run.Processes = append(b.Run.Processes, *p)
	}
	listed := map[int]bool{}
	for _, d := range b.used {
		if !listed[d.Index] {
			listed[d.Index] = true
			b.Run.Devices = append(b.Run.Devices, b.describe(d.Index))
		}
	}
	return &b.Run, nil
}

// Correlation makes a process's own id for a call unique in the trace.
// Process ids have at most 22 bits on Linux.
func Correlation(pid int, id int64) record.CorrelationID {
	if id <= 0 {
		return 0
	}
	return record.CorrelationID(uint64(pid)<<40 + uint64(id))
}

// Shared is Intern for a string, such as a piece of a longer one.
func (b *Builder) Shared(text string) string {
	if s, ok := b.strings[text]; ok {
		return s
	}
	return b.Intern([]byte(text))
}
