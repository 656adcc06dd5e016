// Package eventcodec packs events into small compressed blocks, without loss.
//
// A block stands alone but for its tracks, which stay pointers, so any block
// can be dropped or decoded in any order. The encoding is for one process's
// memory and temporary files; it is not a stored format.
//
// Each event is written as its differences from the block's previous event of
// the same name, and its start relative to the end of the event before it:
//
//	name       a text
//	changes    a byte of the bits below
//	           the fields that changed, in the order of the bits
//	times      start, duration and, if Repaired, the raw times
//	arguments  for each that changed: its place, [name,] type and value; then 0
//
// A text is its number in the block, followed at first use by its bytes.
package eventcodec

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"gotrace/internal/argbits"
	"gotrace/record"
)

// What differs from the previous event of the same name.
const (
	newClass = 1 << iota // Kind, Category or Flags
	newTrack
	newCorrelation
	newLinks // Caused or Ordinal
	newValue
	newArgCount
)

// A Block is a run of encoded events.
type Block struct {
	Data   []byte
	Tracks []*record.Track
	Events int
	// Start and End are the earliest start and the latest end among the events.
	Start, End record.Time
}

// Size returns roughly how many bytes of memory the block takes.
func (b *Block) Size() int { return cap(b.Data) + 8*cap(b.Tracks) + 72 }

// An Encoder gathers events into a block. The zero value is ready to use.
type Encoder struct {
	block  Block
	raw    []byte
	packed []byte
	now    record.Time
	tracks map[*record.Track]uint64
	texts  map[string]uint64
	latest []record.Event // by the number of its name
}

var compressor = sync.OnceValue(func() *zstd.Encoder {
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(256<<10)) // fails only for bad options
	return z
})

// Len returns the number of events gathered.
func (c *Encoder) Len() int { return c.block.Events }

// Size returns their size before compression. Blocks of 64 KiB or more, about
// 5,000 events, compress well.
func (c *Encoder) Size() int { return len(c.raw) }

// Block returns the events gathered, and starts a new block.
func (c *Encoder) Block() Block {
	b := c.block
	c.packed = compressor().EncodeAll(c.raw, c.packed[:0])
	b.Data = slices.Clone(c.packed)
	c.block, c.raw, c.now, c.latest = Block{}, c.raw[:0], 0, c.latest[:0]
	clear(c.tracks)
	clear(c.texts)
	return b
}

// Write adds an event. It never fails.
func (c *Encoder) Write(e *record.Event) error {
	if c.texts == nil {
		c.tracks, c.texts = map[*record.Track]uint64{}, map[string]uint64{}
	}
	if c.block.Events++; c.block.Events == 1 {
		c.block.Start, c.block.End = e.Start, e.End
	}
	c.block.Start, c.block.End = min(c.block.Start, e.Start), max(c.block.End, e.End)

	b, name := c.appendText(c.raw, e.Name)
	c.latest = extend(c.latest, name)
	old, changes := &c.latest[name], len(b)
	b = append(b, 0)
	if e.Kind != old.Kind || e.Category != old.Category || e.Flags != old.Flags {
		b[changes] |= newClass
		b = append(b, byte(e.Kind), byte(e.Category), byte(e.Flags))
		old.Kind, old.Category, old.Flags = e.Kind, e.Category, e.Flags
	}
	if e.Track != old.Track {
		number, ok := c.tracks[e.Track]
		if !ok {
			number = uint64(len(c.tracks))
			c.tracks[e.Track], c.block.Tracks = number, append(c.block.Tracks, e.Track)
		}
		b[changes] |= newTrack
		b, old.Track = binary.AppendUvarint(b, number), e.Track
	}
	if e.Correlation != old.Correlation {
		b[changes] |= newCorrelation
		b, old.Correlation = binary.AppendVarint(b, int64(e.Correlation-old.Correlation)), e.Correlation
	}
	if e.Caused != old.Caused || e.Ordinal != old.Ordinal {
		b[changes] |= newLinks
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(e.Caused)), uint64(e.Ordinal))
		old.Caused, old.Ordinal = e.Caused, e.Ordinal
	}
	if bits := math.Float64bits(e.Value); bits != math.Float64bits(old.Value) {
		b[changes] |= newValue
		b, old.Value = binary.LittleEndian.AppendUint64(b, bits), e.Value
	}
	if len(e.Args) != len(old.Args) {
		b[changes] |= newArgCount
		b, old.Args = binary.AppendUvarint(b, uint64(len(e.Args))), resize(old.Args, len(e.Args))
	}

	b = binary.AppendVarint(binary.AppendVarint(b, int64(e.Start-c.now)), int64(e.End-e.Start))
	if c.now = e.End; e.Flags&record.Repaired != 0 {
		b = binary.AppendVarint(binary.AppendVarint(b, int64(e.RawStart-e.Start)), int64(e.RawEnd-e.End))
	}
	for i := range e.Args {
		arg, was := &e.Args[i], &old.Args[i]
		if argbits.Identical(arg, was) {
			continue
		}
		if arg.Name != was.Name {
			b, _ = c.appendText(binary.AppendUvarint(b, uint64(2*i+3)), arg.Name)
			b = c.appendValue(b, arg.Value)
		} else if arg.Value != was.Value {
			b = c.appendValue(binary.AppendUvarint(b, uint64(2*i+2)), arg.Value)
		}
		*was = *arg
	}
	c.raw = append(b, 0)
	return nil
}

func (c *Encoder) appendText(b []byte, text string) (_ []byte, number uint64) {
	number, known := c.texts[text]
	if known {
		return binary.AppendUvarint(b, number), number
	}
	number = uint64(len(c.texts))
	c.texts[text] = number
	return append(binary.AppendUvarint(binary.AppendUvarint(b, number), uint64(len(text))), text...), number
}

func (c *Encoder) appendValue(b []byte, v record.Value) []byte {
	b = append(b, byte(v.Type()))
	switch v.Type() {
	case record.TypeString:
		b, _ = c.appendText(b, v.String())
	case record.TypeDim3:
		x, y, z := v.Dim3()
		b = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(b, uint64(x)), uint64(y)), uint64(z))
	case record.TypeFloat:
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v.Float()))
	default:
		b = binary.AppendUvarint(b, v.Uint())
	}
	return b
}

// extend makes latest[i] exist. New entries are zero but for spare room for
// arguments, which is kept from earlier blocks.
func extend(latest []record.Event, i uint64) []record.Event {
	for n := len(latest); uint64(n) <= i; n++ {
		latest = slices.Grow(latest, 1)[:n+1]
		latest[n] = record.Event{Args: latest[n].Args[:0]}
	}
	return latest
}

// resize cuts args to n, or pads it with zeros.
func resize(args []record.Arg, n int) []record.Arg {
	if n <= len(args) {
		return args[:n]
	}
	return append(args, make([]record.Arg, n-len(args))...)
}
