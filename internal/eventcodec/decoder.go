package eventcodec

import (
	"encoding/binary"
	"errors"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"

	"gotrace/record"
)

// ErrDamaged reports a block that no Encoder made.
var ErrDamaged = errors.New("a block of events is damaged")

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	z, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for bad options
	return z
})

// A Decoder gives back the events of blocks. The zero value is ready to use.
type Decoder struct {
	raw, rest []byte
	tracks    []*record.Track
	now       record.Time
	texts     []string
	latest    []record.Event
	event     record.Event
	damaged   bool
}

// Decode writes a block's events to sink, in the order in which they came.
func (d *Decoder) Decode(b Block, sink record.Sink) error {
	d.Reset(b)
	for e := d.Next(); e != nil; e = d.Next() {
		if err := sink.Write(e); err != nil {
			return err
		}
	}
	return d.Err()
}

// Reset starts on a block.
func (d *Decoder) Reset(b Block) {
	raw, err := decompressor().DecodeAll(b.Data, d.raw[:0])
	*d = Decoder{raw: raw, rest: raw, tracks: b.Tracks, texts: d.texts[:0], latest: d.latest[:0], event: d.event, damaged: err != nil}
}

// Err returns ErrDamaged if Next stopped before the end of the block.
func (d *Decoder) Err() error {
	if d.damaged {
		return ErrDamaged
	}
	return nil
}

// Next returns the block's next event, valid until the next call, or nil.
func (d *Decoder) Next() *record.Event {
	if len(d.rest) == 0 || d.damaged {
		return nil
	}
	text, name := d.text()
	d.latest = extend(d.latest, name)
	e := &d.latest[name]
	e.Name = text
	changes := d.byte()
	if changes&newClass != 0 {
		e.Kind, e.Category, e.Flags = record.Kind(d.byte()), record.Category(d.byte()), record.Flags(d.byte())
	}
	if changes&newTrack != 0 {
		if i := d.below(len(d.tracks)); !d.damaged {
			e.Track = d.tracks[i]
		}
	}
	if changes&newCorrelation != 0 {
		e.Correlation += record.CorrelationID(d.signed())
	}
	if changes&newLinks != 0 {
		e.Caused, e.Ordinal = uint32(d.unsigned()), uint32(d.unsigned())
	}
	if changes&newValue != 0 {
		e.Value = d.float()
	}
	if changes&newArgCount != 0 {
		// Only an argument with neither name nor value takes no bytes.
		e.Args = resize(e.Args, int(d.below(len(e.Args)+len(d.rest)+1<<16)))
	}
	e.Start = d.now + d.signed()
	e.End = e.Start + d.signed()
	if d.now, e.RawStart, e.RawEnd = e.End, 0, 0; e.Flags&record.Repaired != 0 {
		e.RawStart, e.RawEnd = e.Start+d.signed(), e.End+d.signed()
	}
	for place := d.below(2*len(e.Args) + 2); place >= 2; place = d.below(2*len(e.Args) + 2) {
		arg := &e.Args[place/2-1]
		if place%2 == 1 {
			arg.Name, _ = d.text()
		}
		arg.Value = d.value()
	}
	if d.damaged {
		return nil
	}
	// The caller gets a copy, which it may change.
	args := append(d.event.Args[:0], e.Args...)
	d.event = *e
	d.event.Args = args
	return &d.event
}

func (d *Decoder) value() record.Value {
	switch typ := record.Type(d.byte()); typ {
	case record.TypeString:
		text, _ := d.text()
		return record.String(text)
	case record.TypeDim3:
		return record.Dim3(uint32(d.unsigned()), uint32(d.unsigned()), uint32(d.unsigned()))
	case record.TypeFloat:
		return record.Float(d.float())
	case record.TypeInt:
		return record.Int(int64(d.unsigned()))
	case record.TypeUint:
		return record.Uint(d.unsigned())
	case record.TypePointer:
		return record.Pointer(d.unsigned())
	case record.TypeBool:
		return record.Bool(d.unsigned() != 0)
	}
	d.unsigned()
	return record.Value{}
}

func (d *Decoder) text() (string, uint64) {
	number := d.below(len(d.texts) + 1)
	if number == uint64(len(d.texts)) {
		d.texts = append(d.texts, string(d.take(d.unsigned())))
	}
	return d.texts[number], number
}

// The readers below give zeros at damage.

func (d *Decoder) take(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.rest, d.damaged = nil, true
		return nil
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *Decoder) byte() byte {
	if b := d.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (d *Decoder) float() float64 {
	if b := d.take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

func (d *Decoder) unsigned() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.damaged = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *Decoder) signed() record.Time {
	v := d.unsigned()
	return record.Time(v>>1) ^ -record.Time(v&1)
}

func (d *Decoder) below(limit int) uint64 {
	if v := d.unsigned(); v < uint64(limit) {
		return v
	}
	d.rest, d.damaged = nil, true
	return 0
}
