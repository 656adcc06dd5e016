// Package perfetto writes traces in Perfetto's protobuf format, the form in
// which gotrace stores them. Package gotrace/importer/pftrace reads the same
// events back.
//
// The writer streams: events may come in any order, memory does not grow with
// their number, and the file can be loaded as of the last Checkpoint. It is
// smallest and fastest when each track's events come together and by time.
// docs/trace-format.md describes the file.
package perfetto

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/internal/version"
	"gotrace/record"
)

// Options configure a Writer. The zero value gives the defaults.
type Options struct {
	Compression Compression
}

// controlSequence carries the packets that need no interned state.
const controlSequence = 1

var errFinished = errors.New("the trace is already finished")

// A Writer encodes events as a Perfetto trace. It is not safe for concurrent
// use. After an error from the underlying writer, every method returns it.
type Writer struct {
	out chunks
	buf []byte // packets not yet handed to out

	// What follows is dropped by forget, which keeps memory flat.
	tracks    map[*record.Track]*track
	last      *track
	sequences []*sequence
	shapes    [1 << cacheBits]cachedShape
	dims      [1 << cacheBits]cachedDims
	held      int // roughly how many bytes the above hold

	processes    map[record.Process]*process
	unclaimed    map[processID]*process // those that have only CPUTracks so far
	pids         map[int32]bool
	rows         map[rowKey]*row
	lastSequence uint32
	lastTrack    uint64
	host         hostWriter

	run             []byte // as last stored
	scratch, detail []byte
}

var _ record.Writer = (*Writer)(nil)

// NewWriter returns a Writer that writes to w, which needs no buffering. Only
// the Writer's own methods touch w.
func NewWriter(w io.Writer, opts Options) *Writer {
	return &Writer{
		out: chunks{w: w, compression: opts.Compression, plain: appendPacket(nil, &pb.TracePacket{Control: &pb.Control{
			Magic: new(pb.Magic), Version: new(uint32(pb.Version)), Writer: new(version.Version),
		}})},
		tracks:       map[*record.Track]*track{},
		processes:    map[record.Process]*process{},
		unclaimed:    map[processID]*process{},
		pids:         map[int32]bool{},
		rows:         map[rowKey]*row{},
		lastSequence: controlSequence,
	}
}

// Write adds an event to the trace.
func (w *Writer) Write(e *record.Event) error {
	if w.out.err != nil || e.Kind > record.Counter {
		return w.out.err
	}
	if w.held > maxHeld {
		w.forget()
	}
	if w.last == nil || w.last.model != e.Track {
		if e.Track == nil || e.Track.Process == nil {
			return fmt.Errorf("event %q has no track, or its track has no process", e.Name)
		}
		w.last = w.track(e)
	}
	if e.Track.Kind != record.CPUTrack || !w.host.write(w, w.last, e) {
		w.event(w.last, e)
	}
	if len(w.buf) >= chunkSize {
		w.buf = w.out.add(w.buf)
	}
	return w.out.err
}

// Checkpoint writes out all events so far, and run unless it is nil. A file
// that ends here loads, and reads back as truncated.
func (w *Writer) Checkpoint(run *record.Run) error {
	if err := w.storeRun(run); err != nil {
		return err
	}
	w.buf = w.out.add(w.buf)
	return w.out.flush()
}

// Finish stores run, unless it is nil, and ends the trace.
func (w *Writer) Finish(run *record.Run) error {
	if run != nil {
		w.packet(&pb.TracePacket{TraceAttributes: attributes(run)})
	}
	if err := w.Checkpoint(run); err != nil {
		return err
	}
	w.out.plain = appendPacket(nil, &pb.TracePacket{Control: &pb.Control{End: new(true)}})
	if err := w.out.flush(); err != nil {
		return err
	}
	w.out.err = errFinished
	return nil
}

func (w *Writer) storeRun(run *record.Run) error {
	if run == nil {
		return nil
	}
	text, err := json.Marshal(run)
	if err != nil || bytes.Equal(text, w.run) {
		return err
	}
	w.run = text
	w.packet(&pb.TracePacket{Control: &pb.Control{Run: text}})
	if !run.Complete() {
		// This is the statistic that lights the UI's warning of data loss.
		lost := uint64(max(run.TotalDropped(), run.Launches-run.Launched, 1))
		w.packet(&pb.TracePacket{TraceStats: &pb.TraceStats{BufferStats: []*pb.BufferStats{{TraceWriterPacketLoss: &lost}}}})
	}
	return nil
}

// attributes returns the facts that Perfetto lists with a trace's metadata.
func attributes(run *record.Run) *pb.TraceAttributes {
	var list pb.TraceAttributes
	add := func(key, value string) {
		if value = strings.TrimSpace(value); value != "" {
			list.Attribute = append(list.Attribute, &pb.Attribute{Key: new("gotrace." + key), StringValue: new(layout.Shown(value))})
		}
	}
	add("recorder", run.Recorder+" "+run.RecorderVersion)
	add("command", strings.Join(run.Command, " "))
	add("host", run.Host)
	add("complete", strconv.FormatBool(run.Complete()))
	add("dropped", strconv.FormatInt(run.TotalDropped(), 10))
	add("simulated", strconv.FormatBool(run.Simulated))
	add("gaps", strings.Join(run.Gaps, " "))
	add("notes", strings.Join(run.Notes, " "))
	var libraries []string
	for _, l := range run.Libraries {
		libraries = append(libraries, l.Name+" "+l.Version)
	}
	add("libraries", strings.Join(libraries, ", "))
	if run.Exit != nil {
		add("exit", fmt.Sprintf("%d %s", run.Exit.Status, run.Exit.Signal))
	}
	return &list
}

// notice writes, uncompressed, all that a Perfetto too old for zstd will see:
// a process whose name says so. The compressed part gives it its real name.
func (w *Writer) notice(p *process, name string, at record.Time) {
	text := name + pb.Notice
	w.out.plain = appendPacket(w.out.plain, &pb.TracePacket{TrackDescriptor: &pb.TrackDescriptor{
		Uuid: &p.uuid, Process: &pb.ProcessDescriptor{Pid: &p.pid, ProcessName: new(text)},
	}})
	w.out.plain = appendPacket(w.out.plain, &pb.TracePacket{Timestamp: new(uint64(max(at, 0))), TrackEvent: &pb.TrackEvent{
		Type: new(uint32(pb.TypeInstant)), TrackUuid: &p.uuid, Categories: []string{record.Recorder.String()}, Name: new("Written by gotrace for Perfetto v58+"),
	}})
}

func (w *Writer) packet(p *pb.TracePacket) { w.buf = appendPacket(w.buf, p) }

// appendPacket encodes one of the rare packets.
func appendPacket(b []byte, p *pb.TracePacket) []byte {
	if p.TrustedPacketSequenceId == nil {
		p.TrustedPacketSequenceId = new(uint32(controlSequence))
	}
	b = appendLength(b, pb.TracePacketField, proto.Size(p))
	b, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b, p) // cannot fail: proto2, with no required field
	return b
}

func appendLength(b []byte, field protowire.Number, n int) []byte {
	return appendVarint(appendVarint(b, protowire.EncodeTag(field, protowire.BytesType)), uint64(n))
}

func appendUint(b []byte, field protowire.Number, v uint64) []byte {
	return appendVarint(appendVarint(b, protowire.EncodeTag(field, protowire.VarintType)), v)
}

func appendFixed(b []byte, field protowire.Number, v uint64) []byte {
	return protowire.AppendFixed64(appendVarint(b, protowire.EncodeTag(field, protowire.Fixed64Type)), v)
}

// appendVarint is protowire.AppendVarint in a form that the compiler inlines.
func appendVarint(b []byte, v uint64) []byte {
	for ; v >= 0x80; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return append(b, byte(v))
}
