// Package pftrace reads traces in Perfetto's protobuf format.
//
// A file that gotrace wrote gives back exactly the events and the run that went
// into it, in the same order. Of other tools' files it reads the track events:
// slices, instants and counters, with rocprofv3's categories understood.
//
// The reader streams. It refuses a packet or an expanded chunk over 64 MiB,
// more than 512 MiB of interned text, tracks and open slices at once, and
// chunks within chunks.
package pftrace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

const (
	maxPacket = 64 << 20
	maxHeld   = 512 << 20
	entryCost = 64 // roughly what an entry of a table takes, besides its text
)

var errMalformed = errors.New("a packet is malformed")

// A refusal is an error that is passed on as it is: the sink's, or one that
// does not mean that the file is damaged.
type refusal struct{ error }

type reader struct {
	sink  record.Sink
	run   *record.Run
	own   *ownTrace     // set if gotrace wrote the file,
	alien *foreignTrace // and otherwise this

	sequences map[uint32]*sequence
	latest    *sequence
	held      int // roughly how many bytes the tables take

	zstd     *zstd.Decoder
	expanded bytes.Buffer
	event    record.Event
}

// Read passes the events of a trace to sink, and returns the description of
// its run. A file that was cut short gives the events that are whole, and a run
// with Truncated set. An error from sink ends the reading and is returned.
func Read(r io.Reader, sink record.Sink) (*record.Run, error) {
	d := &reader{sink: sink, run: &record.Run{}, sequences: map[uint32]*sequence{}}
	defer func() {
		if d.zstd != nil {
			d.zstd.Close()
		}
	}()
	in := bufio.NewReaderSize(r, 64<<10)
	var packet []byte
	var offset int64
	var err error
	for err == nil {
		var size int
		if packet, size, err = nextPacket(in, packet); err == nil {
			if err = d.packet(packet, false); err == nil {
				offset += int64(size)
			}
		}
	}
	cut := errors.Is(err, io.ErrUnexpectedEOF)
	if refused, ok := errors.AsType[refusal](err); ok {
		return nil, refused.error
	}
	switch {
	case offset == 0:
		return nil, errors.New("not a Perfetto trace: it does not start with a whole packet")
	case !cut && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("the trace is damaged at byte %d: %w; cut the file there to read what comes before", offset, err)
	case d.own != nil:
		d.run.Truncated = d.run.Truncated || !d.own.ended
	case d.alien != nil:
		d.run.Truncated = cut
		if err := d.alien.finish(); err != nil {
			if refused, ok := errors.AsType[refusal](err); ok {
				err = refused.error
			}
			return nil, err
		}
	}
	return d.run, nil
}

// nextPacket reads a packet into buf, and returns how many bytes it took.
func nextPacket(in *bufio.Reader, buf []byte) (packet []byte, size int, err error) {
	failed := func(err error) error {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return io.ErrUnexpectedEOF
		}
		return refusal{err}
	}
	head, err := in.Peek(1 + binary.MaxVarintLen64)
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return nil, 0, io.EOF
	}
	if len(head) > 0 && uint64(head[0]) != protowire.EncodeTag(pb.TracePacketField, protowire.BytesType) {
		return nil, 0, errors.New("no packet starts here")
	}
	length, n := binary.Uvarint(head[min(1, len(head)):])
	switch {
	case n == 0 && err != nil:
		return nil, 0, failed(err)
	case n <= 0 || length > maxPacket:
		return nil, 0, fmt.Errorf("a packet is over the limit of %d MiB", maxPacket>>20)
	}
	if _, err := in.Discard(1 + n); err != nil {
		return nil, 0, failed(err)
	}
	// Growing in steps keeps a false length from costing memory.
	for buf = buf[:0]; len(buf) < int(length); {
		at, step := len(buf), min(int(length)-len(buf), 1<<20)
		buf = slices.Grow(buf, step)[:at+step]
		if _, err := io.ReadFull(in, buf[at:]); err != nil {
			return nil, 0, failed(err)
		}
	}
	return buf, 1 + n + len(buf), nil
}

// chunk reads the packets inside a compressed one.
func (d *reader) chunk(field protowire.Number, data []byte) error {
	packets, err := d.expand(field, data)
	if err != nil {
		// Not wrapped: a chunk that ends early is damage, not a file cut short.
		return errors.New("a compressed chunk does not expand within the limit of 64 MiB: " + err.Error())
	}
	f := fields{rest: packets}
	for f.next() {
		if f.number == pb.TracePacketField {
			if err := d.packet(f.bytes, true); err != nil {
				return err
			}
		}
	}
	return f.err()
}

func (d *reader) expand(field protowire.Number, data []byte) (packets []byte, err error) {
	d.expanded.Reset()
	if field == pb.PacketZstd {
		if d.zstd == nil {
			if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPacket)); err != nil {
				return nil, err
			}
		}
		packets, err = d.zstd.DecodeAll(data, d.expanded.AvailableBuffer())
		d.expanded = *bytes.NewBuffer(packets)
		return packets, err
	}
	z, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if n, err := d.expanded.ReadFrom(io.LimitReader(z, maxPacket+1)); err != nil {
		return nil, err
	} else if n > maxPacket {
		return nil, errors.New("it is larger")
	}
	return d.expanded.Bytes(), nil
}

// A packet is the fields of a TracePacket that the reader uses. Those that are
// absent are nil or zero.
type packet struct {
	timestamp                  uint64
	timed, cleared, hidden     bool
	sequence, clock            uint32
	event, detail, control     []byte
	interned, defaults, clocks []byte
	descriptor, stats          []byte
}

func (d *reader) packet(b []byte, inChunk bool) error {
	var p packet
	f := fields{rest: b}
	for f.next() {
		switch f.number {
		case pb.PacketTimestamp:
			p.timestamp, p.timed = f.value, true
		case pb.PacketSequence:
			p.sequence = uint32(f.value)
		case pb.PacketFlags, pb.PacketStateCleared:
			p.cleared = p.cleared || f.value&pb.StateCleared != 0
		case pb.PacketTrackEvent:
			p.event = f.bytes
		case pb.PacketHidden:
			if d.own != nil {
				p.event, p.hidden = f.bytes, true
			}
		case pb.PacketClock:
			p.clock = uint32(f.value)
		case pb.PacketDetail:
			p.detail = f.bytes
		case pb.PacketControl:
			p.control = f.bytes
		case pb.PacketInterned:
			p.interned = f.bytes
		case pb.PacketDefaults:
			p.defaults = f.bytes
		case pb.PacketClockSnapshot:
			p.clocks = f.bytes
		case pb.PacketDescriptor:
			p.descriptor = f.bytes
		case pb.PacketStats:
			p.stats = f.bytes
		case pb.PacketZstd, pb.PacketDeflate:
			if inChunk {
				return errors.New("a compressed chunk holds another")
			}
			return d.chunk(f.number, f.bytes)
		}
	}
	if f.bad {
		return errMalformed
	}
	if d.own == nil && d.alien == nil {
		if isHeader(p.control) {
			d.own = &ownTrace{reader: d, tracks: map[uint64]*record.Track{}}
		} else {
			d.alien = newForeignTrace(d)
		}
	}
	s, err := d.sequence(&p)
	switch {
	case err != nil:
		return err
	case d.held > maxHeld:
		return refusal{fmt.Errorf("the trace's interned text, tracks and open slices are over the limit of %d MiB", maxHeld>>20)}
	case d.own != nil:
		return d.own.packet(s, &p)
	}
	return d.alien.packet(s, &p)
}

func (d *reader) emit(e *record.Event) error {
	if err := d.sink.Write(e); err != nil {
		return refusal{err}
	}
	return nil
}
