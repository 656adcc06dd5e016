package eventcodec

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gotrace/internal/tracetest"
	"gotrace/record"
)

func TestBlocksStandAlone(t *testing.T) {
	var encoder Encoder
	var decoder Decoder
	tracetest.Check(t, func(r *rapid.T) {
		lists := rapid.SliceOfN(tracetest.Any(), 1, 3).Draw(r, "lists")
		var blocks []Block
		for _, events := range lists {
			if err := events.Send(&encoder); err != nil {
				r.Fatal(err)
			}
			blocks = append(blocks, encoder.Block())
		}
		for i, b := range slices.Backward(blocks) {
			var got tracetest.Events
			err := decoder.Decode(b, &got)
			if diff := tracetest.Diff(lists[i], got); err != nil || diff != "" || b.Events != len(got) {
				r.Fatalf("block %d of %d events: %v\n%s", i, b.Events, err, diff)
			}
			for _, e := range got {
				if e.Start < b.Start || e.End > b.End {
					r.Fatalf("%+v is outside its block's %d to %d", e, b.Start, b.End)
				}
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	var encoder Encoder
	if err := tracetest.Launches(2, &encoder); err != nil {
		f.Fatal(err)
	}
	f.Add(slices.Clone(encoder.raw))
	f.Add(slices.Clone(encoder.raw[:100]))
	tracks := encoder.Block().Tracks
	f.Fuzz(func(t *testing.T, raw []byte) {
		block := Block{Data: compressor().EncodeAll(raw, nil), Tracks: tracks}
		err := new(Decoder).Decode(block, record.SinkFunc(func(*record.Event) error { return nil }))
		if err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	var encoder Encoder
	size, before := 0, tracetest.CPUTime()
	err := tracetest.Launches(b.N, record.SinkFunc(func(e *record.Event) error {
		if encoder.Size() >= 128<<10 {
			size += len(encoder.Block().Data)
		}
		return encoder.Write(e)
	}))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(size+len(encoder.Block().Data))/float64(b.N), "bytes/launch")
	b.ReportMetric(float64(tracetest.CPUTime()-before)/float64(b.N*tracetest.EventsPerLaunch), "cpu-ns/event")
}
