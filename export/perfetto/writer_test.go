package perfetto_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"gotrace/export/perfetto"
	"gotrace/importer/pftrace"
	pb "gotrace/internal/perfettopb"
	"gotrace/internal/perfettotest"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	app    = &record.Process{PID: 7, Name: "app", Rank: record.NoRank}
	gpu    = &record.Device{Model: "MI300X"}
	thread = &record.Track{Process: app, ID: 7, Name: "main", Nested: true}
	stream = &record.Track{Kind: record.StreamTrack, Process: app, Device: gpu, ID: 1}
)

func encode(t testing.TB, c perfetto.Compression, events tracetest.Events, run *record.Run) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := events.Store(perfetto.NewWriter(&file, perfetto.Options{Compression: c}), run); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func save(t testing.TB, trace []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.pftrace")
	if err := os.WriteFile(path, trace, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expect(t *testing.T, got []perfettotest.Table, want ...string) {
	t.Helper()
	for i := range want {
		if diff := gocmp.Diff(want[i], got[i].String()); diff != "" {
			t.Errorf("query %d (-want +got):\n%s", i, diff)
		}
	}
}

func TestAnyEventsComeBack(t *testing.T) {
	tracetest.Check(t, func(r *rapid.T) {
		events := tracetest.Any().Draw(r, "events")
		want := &record.Run{Recorder: "gotrace", Command: []string{"a b"}, Dropped: map[string]int64{"ring": 2}}
		trace := encode(t, perfetto.Compression(rapid.IntRange(0, 2).Draw(r, "compression")), events, want)
		var got tracetest.Events
		run, err := pftrace.Read(bytes.NewReader(trace), &got)
		if err != nil {
			r.Fatal(err)
		}
		if diff := tracetest.Diff(events, got) + gocmp.Diff(want, run); diff != "" {
			r.Fatal(diff)
		}
	})
}

func TestPerfettoLoadsAnyEvents(t *testing.T) {
	var events tracetest.Events
	want := 0
	for seed := range 40 {
		for _, e := range tracetest.Any().Example(seed) {
			if events = append(events, e); e.Kind != record.Counter {
				want++
			}
		}
	}
	got := perfettotest.Query(t, save(t, encode(t, perfetto.Deflate, events, nil)), "select count(*) from slice", "select count(*) from counter")
	expect(t, got, fmt.Sprint(want), fmt.Sprint(len(events)-want))
}

func TestPerfettoShowsLaunches(t *testing.T) {
	var events tracetest.Events
	if err := tracetest.Launches(3000, &events); err != nil {
		t.Fatal(err)
	}
	var total int64
	for _, e := range events {
		total += int64(e.Duration())
	}
	got := perfettotest.Query(t, save(t, encode(t, perfetto.Zstd, events, &record.Run{})),
		"select count(*), sum(dur), max(depth) from slice where category != 'gotrace'",
		`select count(*) from flow join slice a on a.id = slice_out join slice b on b.id = slice_in where a.name = 'hipLaunchKernel'
			and extract_arg(a.arg_set_id, 'debug.numBlocks') = extract_arg(b.arg_set_id, 'debug.grid')`,
		"select distinct extract_arg(arg_set_id, 'debug.block'), extract_arg(arg_set_id, 'debug.wavefront') from slice where category = 'kernel'",
		"select pid, name from process where pid > 0",
		"select distinct t.name, p.name from slice join track t on t.id = track_id join track p on p.id = t.parent_id where category = 'kernel'")
	expect(t, got, fmt.Sprintf("12000|%d|0", total), "3000", "256,1,1|64", "4242|app", "GPU 0 Stream 1|GPU 0 (MI300X)")
}

// Spans that overlap, touch, tie and come in any order keep their times, and
// GPU work never nests.
func TestPerfettoShowsExactTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	loose := &record.Track{Process: app, ID: 8}
	var events tracetest.Events
	add := func(track *record.Track, c record.Category, start, length int) {
		events = append(events, record.Event{Category: c, Track: track, Name: fmt.Sprintf("%05d", len(events)),
			Start: record.Time(start), End: record.Time(start + length)})
	}
	for i := range 1000 {
		add(loose, record.Marker, i/2+random.IntN(4), random.IntN(6))
		add(stream, record.Kernel, 1000*i-random.IntN(2)*random.IntN(600)+600, 1000)
		add(stream, record.Kernel, 5e6-i, 2) // backwards: more lanes than are kept
		add(thread, record.HSA, 10*i+1, 9)   // children come before their parents
		add(thread, record.HIP, 10*i, 10)
	}
	for i := range 600 {
		add(loose, record.Marker, 1e4+i, 2000-2*i) // deeper than Perfetto nests
	}
	var want []string
	for _, e := range events {
		want = append(want, fmt.Sprintf("%s|%d|%d", e.Name, e.Start, e.Duration()))
	}
	got := perfettotest.Query(t, save(t, encode(t, perfetto.None, events, nil)),
		"select name, ts, dur from slice order by name",
		"select category, min(depth), max(depth) from slice where category != 'marker' group by 1")
	expect(t, got, strings.Join(want, "\n"), "hip|0|0\nhsa|1|1\nkernel|0|0")
}

func TestPerfettoShowsTrouble(t *testing.T) {
	events := tracetest.Events{
		{Category: record.HIP, Track: thread, Name: "hipGraphLaunch", Start: 10, End: 20, Correlation: 1, Caused: 302},
		{Category: record.HIP, Track: thread, Name: "hipDeviceSynchronize", Start: 30, End: 90, Flags: record.Unfinished},
		{Category: record.Kernel, Track: stream, Name: "bad\xff\x00", Start: 20, End: 30, Correlation: 1, Flags: record.Repaired, RawStart: 5, RawEnd: 3},
	}
	for i := range uint32(301) {
		events = append(events, record.Event{Category: record.Kernel, Track: stream, Name: "stuck", Start: 30, End: 90, Correlation: 1, Ordinal: i + 1, Flags: record.Unfinished})
	}
	got := perfettotest.QueryLossy(t, save(t, encode(t, perfetto.None, events, &record.Run{Dropped: map[string]int64{"ring": 12}})),
		"select name, dur, count(*), extract_arg(arg_set_id, 'debug.unfinished'), extract_arg(arg_set_id, 'debug.raw_end_ns') from slice group by 1",
		"select count(*) from flow",
		"select value from stats where value > 0 and severity = 'data_loss'")
	expect(t, got, "bad\uFFFD\uFFFD|10|1|<nil>|3\nhipDeviceSynchronize|-1|1|1|<nil>\nhipGraphLaunch|10|1|<nil>|<nil>\nstuck|-1|301|1|<nil>", "302", "12")
}

func TestRanksAndManyStreams(t *testing.T) {
	var events tracetest.Events
	for rank, host := range []string{"a", "b"} {
		p := &record.Process{PID: 7, Name: "app", Host: host, Rank: rank}
		events = append(events, record.Event{Category: record.HIP, Name: host, Track: &record.Track{Process: p, ID: 7}, End: 5})
		for id := range record.Time(500) {
			track := &record.Track{Kind: record.StreamTrack, Process: p, Device: gpu, ID: int64(id)}
			events = append(events, record.Event{Category: record.Kernel, Name: "k", Track: track, Start: 10 * id, End: 10*id + 15})
		}
	}
	trace := encode(t, perfetto.None, events, nil)
	got := perfettotest.Query(t, save(t, trace),
		"select s.name, p.name, pid from slice s join thread_track t on t.id = track_id join thread using (utid) join process p using (upid) order by 1",
		"select count(*), count(distinct track_id) from slice where category = 'kernel' and dur = 15")
	expect(t, got, "a|Rank 0: app on a|7\nb|Rank 1: app on b|10000007", "1000|68")
	var back tracetest.Events
	if _, err := pftrace.Read(bytes.NewReader(trace), &back); err != nil || tracetest.Diff(events, back) != "" {
		t.Errorf("shared rows do not read back: %v\n%s", err, tracetest.Diff(events, back))
	}
}

func TestOldViewerSeesNotice(t *testing.T) {
	trace := encode(t, perfetto.Zstd, tracetest.Events{{Track: thread, Name: "a", Start: 1, End: 2}}, nil)
	var file pb.Trace
	if err := proto.Unmarshal(trace, &file); err != nil {
		t.Fatal(err)
	}
	file.Packet = slices.DeleteFunc(file.Packet, func(p *pb.TracePacket) bool { return p.ZstdCompressedPackets != nil })
	seen, err := proto.Marshal(&file)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, perfettotest.Query(t, save(t, seen), "select count(*) from process where name like '%needs Perfetto v58+%'"), "1")
}

func TestCheckpointLeavesReadableFile(t *testing.T) {
	var file bytes.Buffer
	w := perfetto.NewWriter(&file, perfetto.Options{})
	for round := 1; round <= 3; round++ {
		if err := cmp.Or(w.Write(&record.Event{Track: thread, Start: record.Time(round), End: 9}), w.Checkpoint(&record.Run{Launches: int64(round)})); err != nil {
			t.Fatal(err)
		}
		var got tracetest.Events
		run, err := pftrace.Read(bytes.NewReader(file.Bytes()), &got)
		if err != nil || len(got) != round || !run.Truncated || run.Launches != int64(round) {
			t.Fatalf("after checkpoint %d: %d events, run %+v, error %v", round, len(got), run, err)
		}
	}
}

type fullDisk struct{}

var errFull = errors.New("no space left")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestErrors(t *testing.T) {
	w := perfetto.NewWriter(fullDisk{}, perfetto.Options{})
	if err := w.Write(&record.Event{Name: "lost"}); err == nil {
		t.Error("an event without a track was taken")
	}
	if err := tracetest.Launches(50_000, w); !errors.Is(err, errFull) || !errors.Is(w.Finish(nil), errFull) {
		t.Errorf("on a full disk: %v", err)
	}
	w = perfetto.NewWriter(io.Discard, perfetto.Options{})
	if w.Finish(nil) != nil || w.Write(&record.Event{Track: thread}) == nil {
		t.Error("a finished trace took an event")
	}
	if _, err := perfetto.ParseCompression("lz4"); err == nil || !strings.Contains(err.Error(), "zstd, deflate or none") {
		t.Errorf("an unknown compression: %v", err)
	}
}

func TestNoAllocationAndSmallFile(t *testing.T) {
	const launches = 100_000
	var size counter
	w := perfetto.NewWriter(&size, perfetto.Options{})
	allocations := testing.AllocsPerRun(1, func() {
		size, w = 0, perfetto.NewWriter(&size, perfetto.Options{})
		if err := cmp.Or(tracetest.Launches(launches, w), w.Finish(nil)); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > launches/20 || size > 30*launches {
		t.Errorf("%d launches took %.0f allocations and %d bytes", launches, allocations, size)
	}
}

// Short-lived threads and endless distinct names neither grow the writer nor
// spoil the trace.
func TestMemoryStaysFlat(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	event := func(i int) *record.Event {
		e := &record.Event{Track: thread, Name: fmt.Sprint("step ", i), Start: record.Time(i), End: record.Time(i + 1),
			Args: []record.Arg{{Name: "text", Value: record.String(fmt.Sprintf("%0200d", i))}}}
		if i%4 == 0 {
			e.Track = &record.Track{Process: &record.Process{PID: 100 + i%1000}, ID: int64(i + 2000), Nested: true}
		}
		return e
	}
	const events = 80_000
	var file bytes.Buffer
	file.Grow(8 << 20)
	before := heap()
	w := perfetto.NewWriter(&file, perfetto.Options{})
	for i := range events {
		if err := w.Write(event(i)); err != nil {
			t.Fatal(err)
		}
	}
	if grown := heap() - before; grown > 24<<20 {
		t.Errorf("the writer holds %d MiB", grown>>20)
	}
	if err := w.Finish(nil); err != nil {
		t.Fatal(err)
	}
	read, main := 0, map[*record.Track]bool{}
	_, err := pftrace.Read(&file, record.SinkFunc(func(e *record.Event) error {
		if want := event(read); e.Name != want.Name || e.Args[0] != want.Args[0] || e.Track.ID != want.Track.ID {
			return fmt.Errorf("event %d came back as %+v", read, e)
		}
		if read++; e.Track.ID == thread.ID {
			main[e.Track] = true
		}
		return nil
	}))
	if err != nil || read != events || len(main) != 1 {
		t.Errorf("read %d events, with %d tracks for one thread: %v", read, len(main), err)
	}
}
