//go:build linux

package correlate

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gotrace/analysis/summary"
	"gotrace/export/perfetto"
	"gotrace/internal/tracetest"
	"gotrace/record"
	"gotrace/record/wire"
)

func TestEachKernelComesOnceFromItsCallInAnyInterleaving(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		const threads = 3
		kernels, calls := map[uint32][]record.Event{}, map[uint32]record.Event{}
		w := newWorld(threads, record.SinkFunc(func(e *record.Event) error {
			if grid, _, _ := e.Arg(record.ArgGrid).Dim3(); e.Category == record.Kernel {
				kernels[grid] = append(kernels[grid], e.Clone())
			} else if grid, _, _ := e.Arg("numBlocks").Dim3(); e.Category == record.HIP {
				calls[grid] = e.Clone()
			}
			return nil
		}))
		defer w.close()
		var (
			all                 []*launch
			open                [threads]*launch
			reserved, submitted [worldQueues][]*launch
			thread, queue       = rapid.IntRange(0, threads-1), rapid.IntRange(0, worldQueues-1)
		)
		submit := func(q, by int) {
			w.submit(reserved[q][0], by)
			submitted[q], reserved[q] = append(submitted[q], reserved[q][0]), reserved[q][1:]
		}
		t.Repeat(map[string]func(*rapid.T){
			"enter or leave": func(t *rapid.T) {
				i := thread.Draw(t, "thread")
				if l := open[i]; l != nil {
					w.leave(l)
					open[i] = nil
					return
				}
				stream := rapid.Uint32Range(0, 4).Draw(t, "stream")
				l := &launch{thread: i, grid: uint32(len(all) + 1), stream: uint64(stream+1) << 12, queue: stream % worldQueues}
				w.enter(l)
				all, open[i], reserved[l.queue] = append(all, l), l, append(reserved[l.queue], l)
			},
			"submit": func(t *rapid.T) {
				if q := queue.Draw(t, "queue"); len(reserved[q]) > 0 {
					submit(q, thread.Draw(t, "thread"))
				}
			},
			"execute": func(t *rapid.T) {
				if q := queue.Draw(t, "queue"); len(submitted[q]) > 0 {
					w.execute(submitted[q][0])
					submitted[q] = submitted[q][1:]
				}
			},
			"drain":  func(t *rapid.T) { w.drain(rapid.IntRange(1, 20).Draw(t, "records")) },
			"tidy":   func(*rapid.T) { w.process.Tidy() },
			"anchor": func(*rapid.T) { w.anchor() },
		})
		for q := range reserved {
			for len(reserved[q]) > 0 {
				submit(q, 0)
			}
		}
		for _, l := range open {
			if l != nil {
				w.leave(l)
			}
		}
		if run := w.finish(); !run.Complete() || run.Launches != int64(len(all)) || len(run.Repairs) > 0 {
			t.Fatalf("after %d launches the run is %+v", len(all), run)
		}
		streams := map[uint64]int64{}
		for _, l := range all {
			if len(kernels[l.grid]) != 1 {
				t.Fatalf("launch %d has %d kernels", l.grid, len(kernels[l.grid]))
			}
			k, call := kernels[l.grid][0], calls[l.grid]
			if streams[l.stream] == 0 {
				streams[l.stream] = int64(len(streams) + 1)
			}
			finished := k.Flags&record.Unfinished == 0
			if k.Correlation == 0 || k.Correlation != call.Correlation || call.Caused != 1 || k.Track.ID != streams[l.stream] ||
				finished != (l.ended != 0) || finished && (k.Start != record.Time(l.began) || k.End != record.Time(l.ended)) {
				t.Fatalf("launch %+v became %+v from %+v", l, k, call)
			}
		}
	})
}

func TestTheListOfWindowsIsBounded(t *testing.T) {
	w := newWorld(1, record.SinkFunc(func(*record.Event) error { return nil }))
	defer w.close()
	for i := range uint32(4*maxListed + 1) {
		put(w, 0, wire.KindWindow, i%2, wire.Header{}, nil)
	}
	last := record.Time(w.now)
	if run := w.finish(); len(run.Windows) != maxListed || run.Windows[maxListed-1].End < last || len(run.Notes) != 1 {
		t.Errorf("%d windows, with notes %q", len(run.Windows), run.Notes)
	}
}

// FuzzRecords puts any bytes into a ring as records, after a real launch.
func FuzzRecords(f *testing.F) {
	for kind := range byte(80) {
		f.Add(slices.Concat([]byte{kind, 0, 3, 0, 1, 0, 0, 0}, make([]byte, 3*wire.SlotBytes-8)))
		f.Add(slices.Concat([]byte{kind, 0xff, 2, 0, 44, 1, 0, 0}, slices.Repeat([]byte{0xff}, 4*wire.SlotBytes)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		writer, totals := perfetto.NewWriter(io.Discard, perfetto.Options{Compression: perfetto.None}), summary.New()
		w := newWorld(1, record.SinkFunc(func(e *record.Event) error {
			if e.End < e.Start {
				t.Errorf("%+v ends before it starts", e)
			}
			_ = totals.Write(e)
			return writer.Write(e)
		}))
		defer w.close()
		l := &launch{grid: 1}
		w.enter(l)
		w.submit(l, 0)
		for len(data) >= 8 {
			size := min(len(data), max(int(data[2])%8, 1)*wire.SlotBytes)
			b := w.threads[0].Reserve(size)
			slots := wire.View[wire.Header](b).Slots
			copy(b, data[:size])
			// A possible length and possible times, or little would get past the first check.
			call := wire.View[wire.Call](b)
			if call.Header.Slots, call.Header.Time = slots, w.tick(); call.Header.Kind == wire.KindCall {
				call.Start = w.now - call.Start%1000
			}
			w.threads[0].Commit(b)
			data = data[size:]
		}
		run := w.finish()
		totals.Result(run)
		if err := w.session.Err(); err != nil {
			t.Error(err)
		}
	})
}

// BenchmarkRingToFile is the recorder's work for launches with varying grids and times.
func BenchmarkRingToFile(b *testing.B) {
	const batch, eventsEach = 2000, 4
	writer, totals := perfetto.NewWriter(io.Discard, perfetto.Options{}), summary.New()
	w := newWorld(1, record.SinkFunc(func(e *record.Event) error {
		_ = totals.Write(e)
		return writer.Write(e)
	}))
	defer w.close()
	random := rand.New(rand.NewPCG(1, 1))
	configure := func(name string, grid uint32) {
		id, f := hipFunction(name)
		args := make([]byte, f.Fixed)
		for _, p := range f.Params {
			if p.Target != 0 {
				binary.LittleEndian.PutUint64(args[p.Offset:], wire.Captured)
			}
		}
		binary.LittleEndian.PutUint32(args[f.Params[0].Target:], grid)
		w.now += random.Uint64N(30)
		put(w, 0, wire.KindCall, id, wire.Call{Start: w.now}, args)
	}
	var spent float64
	for b.Loop() {
		for range batch {
			l := &launch{grid: 1 + random.Uint32N(64)}
			configure("__hipPushCallConfiguration", l.grid)
			configure("__hipPopCallConfiguration", l.grid)
			w.enter(l)
			w.submit(l, 0)
			w.now += random.Uint64N(500)
			w.leave(l)
			w.execute(l)
		}
		w.anchor()
		before := tracetest.CPUTime()
		w.drain(1 << 20)
		if err := writer.Checkpoint(nil); err != nil {
			b.Fatal(err)
		}
		spent += float64(tracetest.CPUTime() - before)
	}
	b.ReportMetric(spent/float64(b.N*batch*eventsEach), "cpu-ns/event")
}
