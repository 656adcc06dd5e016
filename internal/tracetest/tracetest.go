// Package tracetest makes events for the tests and benchmarks of whatever
// writes, reads or reorders traces.
package tracetest

import (
	"flag"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"gotrace/record"
)

// Events is a Sink that keeps what it is given.
type Events []record.Event

// Write appends a copy of e.
func (s *Events) Write(e *record.Event) error {
	*s = append(*s, e.Clone())
	return nil
}

// Send writes the events to sink.
func (s Events) Send(sink record.Sink) error {
	for i := range s {
		if err := sink.Write(&s[i]); err != nil {
			return err
		}
	}
	return nil
}

// Store writes the events and run to w, and finishes it.
func (s Events) Store(w record.Writer, run *record.Run) error {
	if err := s.Send(w); err != nil {
		return err
	}
	return w.Finish(run)
}

// Diff describes how two lists of events differ, or is empty.
func Diff(want, got Events) string {
	return cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(record.Value{}),
		cmp.Comparer(func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }))
}

// Check is rapid.Check with a fixed seed, unless the command line gives one.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// Text generates names, awkward ones among them.
func Text() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.SampledFrom([]string{"", "a", "b", "grid", "stream", "1,2,3", "0x10", "=1+1", "q\"\\\n\t", "\xff\xfe", "nul\x00", "\u2028é"}),
		rapid.StringN(0, 8, -1),
	)
}

// Value generates values of every type.
func Value() *rapid.Generator[record.Value] {
	return rapid.OneOf(
		rapid.Just(record.Value{}),
		rapid.Map(rapid.Int64(), record.Int), rapid.Map(rapid.Uint64(), record.Uint), rapid.Map(rapid.Uint64(), record.Pointer),
		rapid.Map(rapid.Float64(), record.Float), rapid.Map(rapid.Bool(), record.Bool), rapid.Map(Text(), record.String),
		rapid.Map(rapid.Uint32(), func(x uint32) record.Value { return record.Dim3(x, x/2, 3) }),
	)
}

// Any generates events that use all of the model, with no regard for sense:
// spans overlap, end before they start, and lie before time zero.
func Any() *rapid.Generator[Events] {
	return rapid.Custom(func(t *rapid.T) Events {
		processes := []*record.Process{{PID: 7, Name: "app", Host: "a", Rank: record.NoRank}, {PID: 7, Name: "\xff", Host: "b", Rank: 1}, {}}
		devices := []*record.Device{nil, {}, {Index: 1, Model: "MI300X", Arch: "gfx942", PCI: "0000:c1:00.0", ComputeUnits: 304, ClockMHz: 2100, MemoryBytes: 1 << 37}}
		tracks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *record.Track {
			return &record.Track{
				Kind: record.TrackKind(rapid.IntRange(0, 3).Draw(t, "kind")), ID: rapid.Int64().Draw(t, "id"),
				Process: rapid.SampledFrom(processes).Draw(t, "process"), Device: rapid.SampledFrom(devices).Draw(t, "device"),
				Name: Text().Draw(t, "name"), Unit: rapid.SampledFrom([]string{"", "bytes", "W"}).Draw(t, "unit"), Nested: rapid.Bool().Draw(t, "nested"),
			}
		}), 1, 5).Draw(t, "tracks")
		time := rapid.Map(rapid.OneOf(rapid.Int64Range(0, 50), rapid.Int64()), func(n int64) record.Time { return record.Time(n) })
		small := rapid.SampledFrom([]uint32{0, 0, 0, 1, 3, math.MaxUint32})
		arg := rapid.Custom(func(t *rapid.T) record.Arg {
			return record.Arg{Name: Text().Draw(t, "name"), Value: Value().Draw(t, "value")}
		})
		return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) record.Event {
			e := record.Event{
				Kind: record.Kind(rapid.IntRange(0, 2).Draw(t, "kind")), Category: record.Category(rapid.IntRange(0, int(record.Telemetry)).Draw(t, "category")),
				Flags: record.Flags(rapid.IntRange(0, 31).Draw(t, "flags")), Name: Text().Draw(t, "name"),
				Track: rapid.SampledFrom(tracks).Draw(t, "track"), Start: time.Draw(t, "start"),
				Correlation: record.CorrelationID(rapid.Uint64().Draw(t, "correlation")), Caused: small.Draw(t, "caused"), Ordinal: small.Draw(t, "ordinal"),
				Args: rapid.SliceOfN(arg, 0, 3).Draw(t, "args"),
			}
			if e.End = e.Start; e.Kind == record.Span {
				e.End = time.Draw(t, "end")
			}
			if e.Kind == record.Counter {
				e.Value = rapid.Float64().Draw(t, "value")
			}
			if e.Flags&record.Repaired != 0 {
				e.RawStart, e.RawEnd = time.Draw(t, "raw start"), time.Draw(t, "raw end")
			}
			return e
		}), 0, 40).Draw(t, "events")
	})
}
