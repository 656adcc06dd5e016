//go:build linux && amd64

package nvidia

import (
	"compress/gzip"
	"encoding/gob"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gotrace/export/perfetto"
	"gotrace/internal/correlate"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// captures returns the rings of each scene under each CUPTI, as TestCaptureRings read them on a GPU.
func captures(t testing.TB) (all map[string]*capture) {
	file, err := os.Open("testdata/rings.gob.gz")
	if os.IsNotExist(err) && *gotrace != "" {
		t.Skip("replays run in the source tree")
	}
	check(t, err)
	defer file.Close()
	zipped, err := gzip.NewReader(file)
	check(t, err)
	check(t, gob.NewDecoder(zipped).Decode(&all))
	return all
}

func (r captured) header() *wire.Header { return wire.View[wire.Header](r.Bytes) }

func (c *capture) without(unwanted func(*wire.Header) bool) *capture {
	return &capture{slices.DeleteFunc(slices.Clone(c.Records), func(r captured) bool { return unwanted(r.header()) }), c.Open}
}

type boottime struct{}

func (boottime) Time(ticks uint64) record.Time { return record.Time(ticks) }

// A replay is a capture in real rings, with a session that reads them.
type replay struct {
	*correlate.Process
	session *correlate.Session
	trace   rocmtest.Trace
	end     record.Time // of the records
}

func (c *capture) load(t testing.TB, paused bool) *replay {
	producer, err := ringbuf.NewProducer(0, 64, !paused)
	check(t, err)
	defer unix.Close(producer.File)
	defer producer.Close()
	var threads []int // in the order of their rings
	var writers []*ringbuf.Writer
	for _, r := range c.Records {
		if !slices.Contains(threads, r.Thread) {
			threads, writers = append(threads, r.Thread), append(writers, producer.NewWriter(r.Thread, "calls"))
		}
		w := writers[slices.Index(threads, r.Thread)]
		b := w.Reserve(len(r.Bytes))
		slots := wire.View[wire.Header](b).Slots
		copy(b, r.Bytes)
		wire.View[wire.Header](b).Slots = slots
		w.Commit(b)
	}
	for _, r := range c.Open {
		ring := wire.RingsOffset + slices.Index(threads, r.Thread)*wire.RingBytes
		_, err := unix.Pwrite(producer.File, r.Bytes, int64(ring)+int64(unsafe.Offsetof(wire.Ring{}.Frames)))
		check(t, err)
	}
	reader, err := ringbuf.NewReader(producer.File)
	check(t, err)
	t.Cleanup(func() { reader.Close() })

	r := &replay{end: record.Time(c.Records[len(c.Records)-1].header().Time) + 1}
	start := record.Time(c.Records[0].header().Time) - 1_000_000
	r.session = correlate.NewSession(record.SinkFunc(func(e *record.Event) error {
		r.trace.Events = append(r.trace.Events, new(e.Clone()))
		return nil
	}), correlate.Options{Layers: map[string]bool{"cuda": true, "gpu": true, "marker": true}}, !paused, start)
	r.Process = r.session.NewProcess(reader, boottime{}, 1, start, start)
	return r
}

// after drains the rings as if that long had passed since the last record.
func (r *replay) after(d time.Duration) *replay {
	r.end += record.Time(d)
	r.Drain(uint64(r.end), r.end, math.MaxInt)
	r.Tidy()
	return r
}

func (r *replay) finish() *rocmtest.Trace {
	r.Drain(uint64(r.end), r.end, math.MaxInt)
	r.Finish(r.end)
	r.trace.Run = &record.Run{Recorder: "gotrace"}
	r.session.Describe(r.trace.Run, r.end, func(int) bool { return true })
	slices.SortStableFunc(r.trace.Events, func(a, b *record.Event) int { return int(a.Start - b.Start) })
	return &r.trace
}

func TestReplayedScenes(t *testing.T) {
	all := captures(t)
	for _, s := range scenes {
		for _, name := range []string{s.name + "-12", s.name + "-13"} {
			t.Run(name, func(t *testing.T) {
				s.check(t, all[name].load(t, s.paused).after(300*time.Millisecond).finish())
				s.check(t, all[name].load(t, s.paused).after(time.Minute).after(time.Minute).finish())
			})
		}
	}
}

func TestPerfettoDrawsEveryArrow(t *testing.T) {
	trace, path := captures(t)["tour-13"].load(t, false).finish(), filepath.Join(t.TempDir(), "tour.pftrace")
	file, err := os.Create(path)
	check(t, err)
	defer file.Close()
	w := perfetto.NewWriter(file, perfetto.Options{})
	for _, e := range trace.Events {
		check(t, w.Write(e))
	}
	check(t, w.Finish(trace.Run))
	equal(t, "arrows", perfettotest.Query(t, path, `select a.category, b.category, count(*) from flow
		join slice a on a.id = slice_out join slice b on b.id = slice_in group by 1, 2 order by 2`)[0],
		perfettotest.Table{{"cuda", "copy", int64(5)}, {"cuda", "fill", int64(1)}, {"cuda", "kernel", int64(8)}})
}

// A graph's launch is held back for its arrows, but not until the process ends.
func TestGraphLaunchesAreWrittenWhileTheProcessRuns(t *testing.T) {
	r := captures(t)["tour-13"].load(t, false).after(time.Second)
	equal(t, "launches", len(r.trace.Of(record.CUDA, "cudaGraphLaunch")), 3)
}

// CUPTI may report a blocking copy before its call has returned.
func TestWorkMayComeBeforeItsCall(t *testing.T) {
	c := captures(t)["tour-13"]
	var work uint32
	for _, r := range c.Records {
		if h := r.header(); h.Kind == wire.KindCUDACopy && work == 0 {
			work = h.ID
			i := slices.IndexFunc(c.Records, func(r captured) bool {
				return r.header().Kind == wire.KindCall && wire.View[wire.Call](r.Bytes).Cause == uint64(work)
			})
			h.Time, r.Thread = c.Records[i].header().Time-1, 1
			c.Records = slices.Insert(c.without(func(other *wire.Header) bool { return other == h }).Records, i, r)
			break
		}
	}
	checkTour(t, c.load(t, false).finish())
}

// Wherever a process is killed, each launch is timed, unfinished or counted as lost.
func TestNothingIsLostSilently(t *testing.T) {
	all, lost := captures(t), false
	for _, name := range []string{"tour-12", "tour-13"} {
		for n := 1; n <= len(all[name].Records); n++ {
			trace := (&capture{Records: all[name].Records[:n]}).load(t, false).finish()
			workByCall(t, trace)
			fulfilled := map[record.CorrelationID]bool{}
			for _, e := range trace.Events {
				fulfilled[e.Correlation] = fulfilled[e.Correlation] || e.Category.IsGPUWork()
			}
			var missing int64
			for _, call := range trace.Of(record.CUDA) {
				if call.Name == "cudaGraphLaunch" && call.Caused == 0 || call.Caused > 0 && !fulfilled[call.Correlation] {
					missing++
				}
			}
			if lost = lost || missing > 0; trace.TotalDropped() != missing {
				t.Fatalf("%s, killed after %d records: %d calls lack their work, and the losses are %v", name, n, missing, trace.Dropped)
			}
		}
	}
	if !lost {
		t.Error("no kill came between a synchronisation and CUPTI's report")
	}
}

func TestKernelsThatCUPTINeverReportsMakeTheTraceIncomplete(t *testing.T) {
	trace := captures(t)["tour-13"].without(func(h *wire.Header) bool { return h.Kind == wire.KindCUDAKernel }).load(t, false).finish()
	equal(t, "launches, and those with a kernel", []int64{trace.Launches, trace.Launched}, []int64{5, 0})
}

func TestImpossibleTimesAreRepaired(t *testing.T) {
	for fault, spoil := range map[string]func(*wire.CUDAWork){
		"times not collected":       func(w *wire.CUDAWork) { w.Start, w.End = 0, 0 },
		"ended before it started":   func(w *wire.CUDAWork) { w.End = w.Start - 1 },
		"impossibly long":           func(w *wire.CUDAWork) { w.End += 1 << 50 },
		"started before its launch": func(w *wire.CUDAWork) { w.Start, w.End = w.Start-50_000_000, w.End-50_000_000 },
	} {
		c := captures(t)["tour-13"]
		i := slices.IndexFunc(c.Records, func(r captured) bool { return r.header().Kind == wire.KindCUDAFill })
		spoil(wire.View[wire.CUDAWork](c.Records[i].Bytes))
		trace := c.load(t, false).finish()
		workByCall(t, trace)
		equal(t, "repairs", trace.Repairs, map[string]int64{fault: 1})
		if e := trace.Of(record.Fill)[0]; e.Flags&record.Repaired == 0 || e.Duration() < 0 || e.Duration() > time.Second {
			t.Errorf("%s: the fill is %+v", fault, e)
		}
	}
}

// FuzzRecords overwrites part of a record, as a program with a stray pointer might.
func FuzzRecords(f *testing.F) {
	all := captures(f)["tour-13"].Records
	for i := range all {
		f.Add(uint8(i), uint8(i*7), []byte{0xff, 0xff, 0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, which, at uint8, data []byte) {
		c := &capture{Records: slices.Clone(all)}
		r := &c.Records[1+int(which)%(len(all)-2)]
		r.Bytes = slices.Clone(r.Bytes)
		copy(r.Bytes[int(at)%len(r.Bytes):], data)
		for _, e := range c.load(t, false).after(time.Second).finish().Events {
			if e.End < e.Start || e.Track == nil {
				t.Fatalf("%+v", e)
			}
		}
	})
}
