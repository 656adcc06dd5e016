package order

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"

	"gotrace/internal/eventcodec"
	"gotrace/record"
)

const (
	blockSize  = 64 << 10
	headerSize = 8
)

// A spill is a temporary file of sorted runs. A run is a series of blocks, each
// the lengths of its two parts, its data, and the numbers of its tracks.
type spill struct {
	file    *os.File
	size    int64
	encoder eventcodec.Encoder
	buf     []byte
	tracks  []*record.Track
	numbers map[*record.Track]uint32
}

type run struct {
	from, to int64
	level    int // how many merges it has been through
}

// A cursor is a place in a run.
type cursor struct {
	event   *record.Event // nil at the end
	key     key
	age     int
	rest    run
	decoder eventcodec.Decoder
}

func spillError(err error) error {
	return fmt.Errorf("cannot keep events in a temporary file: %w; set TMPDIR to a folder with free space", err)
}

func newSpill() (*spill, error) {
	file, err := os.CreateTemp("", "gotrace-order-*")
	if err != nil {
		return nil, spillError(err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	os.Remove(file.Name())
	return &spill{file: file, numbers: map[*record.Track]uint32{}}, nil
}

func (s *spill) close() {
	s.file.Close()
	os.Remove(s.file.Name())
}

// add appends a run of the events that source gives.
func (s *spill) add(level int, source func(record.Sink) error) (run, error) {
	from := s.size
	err := source(record.SinkFunc(func(e *record.Event) error {
		if err := s.encoder.Write(e); err != nil || s.encoder.Size() < blockSize {
			return err
		}
		return s.writeBlock()
	}))
	if err == nil && s.encoder.Len() > 0 {
		err = s.writeBlock()
	}
	return run{from, s.size, level}, err
}

func (s *spill) writeBlock() error {
	block, le := s.encoder.Block(), binary.LittleEndian
	b := le.AppendUint32(le.AppendUint32(s.buf[:0], uint32(len(block.Data))), uint32(4*len(block.Tracks)))
	b = append(b, block.Data...)
	for _, t := range block.Tracks {
		number, ok := s.numbers[t]
		if !ok {
			number = uint32(len(s.tracks))
			s.numbers[t], s.tracks = number, append(s.tracks, t)
		}
		b = le.AppendUint32(b, number)
	}
	if _, err := s.file.WriteAt(b, s.size); err != nil {
		return spillError(err)
	}
	s.buf, s.size = b, s.size+int64(len(b))
	return nil
}

// next moves c to its run's next event.
func (s *spill) next(c *cursor) error {
	if c.event = c.decoder.Next(); c.event != nil || c.decoder.Err() != nil || c.rest.from == c.rest.to {
		return c.decoder.Err()
	}
	var header [headerSize]byte
	if _, err := s.file.ReadAt(header[:], c.rest.from); err != nil {
		return spillError(err)
	}
	le := binary.LittleEndian
	data := int(le.Uint32(header[:]))
	size := data + int(le.Uint32(header[4:]))
	s.buf = slices.Grow(s.buf[:0], size)[:size]
	if _, err := s.file.ReadAt(s.buf, c.rest.from+headerSize); err != nil {
		return spillError(err)
	}
	c.rest.from += int64(headerSize + size)
	block := eventcodec.Block{Data: s.buf[:data]}
	for number := range slices.Chunk(s.buf[data:], 4) {
		block.Tracks = append(block.Tracks, s.tracks[le.Uint32(number)])
	}
	c.decoder.Reset(block)
	c.event = c.decoder.Next()
	return c.decoder.Err()
}
