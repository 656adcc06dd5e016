package pftrace_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"gotrace/export/perfetto"
	"gotrace/importer/pftrace"
	pb "gotrace/internal/perfettopb"
	"gotrace/internal/testenv"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var discard = record.SinkFunc(func(*record.Event) error { return nil })

func launches(t testing.TB, n int, c perfetto.Compression) []byte {
	t.Helper()
	var file bytes.Buffer
	w := perfetto.NewWriter(&file, perfetto.Options{Compression: c})
	if err := errors.Join(tracetest.Launches(n, w), w.Finish(&record.Run{Recorder: "gotrace"})); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func packets(t testing.TB, list ...*pb.TracePacket) []byte {
	t.Helper()
	trace, err := proto.Marshal(&pb.Trace{Packet: list})
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestCutFileGivesWhatIsWhole(t *testing.T) {
	var all tracetest.Events
	if err := tracetest.Launches(3, &all); err != nil {
		t.Fatal(err)
	}
	for _, c := range []perfetto.Compression{perfetto.None, perfetto.Zstd} {
		trace, most := launches(t, 3, c), 0
		for size := int(trace[1]) + 2; size < len(trace); size += 3 {
			var got tracetest.Events
			run, err := pftrace.Read(bytes.NewReader(trace[:size]), &got)
			if err != nil || !run.Truncated || len(got) < most {
				t.Fatalf("%v cut at %d: %d events, run %+v, error %v", c, size, len(got), run, err)
			}
			if most = len(got); most > 0 && tracetest.Diff(all[most-1:most], got[most-1:]) != "" {
				t.Fatalf("%v cut at %d ends with %+v", c, size, got[most-1])
			}
		}
		if most != len(all) {
			t.Errorf("%v without its last bytes gave %d of %d events", c, most, len(all))
		}
	}
}

func TestRefusals(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	chunk := func(data []byte) []byte {
		return packets(t, &pb.TracePacket{ZstdCompressedPackets: encoder.EncodeAll(data, nil)})
	}
	header := string(packets(t, &pb.TracePacket{Control: &pb.Control{Magic: new(pb.Magic)}}))
	good := launches(t, 100, perfetto.Zstd)
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2] ^= 0xff
	deep := &pb.DebugAnnotation{}
	for range 40 {
		deep = &pb.DebugAnnotation{DictEntries: []*pb.DebugAnnotation{deep}}
	}
	for want, trace := range map[string]string{
		"not a Perfetto trace":                 "hello",
		`format version 2, from gotrace "9.0"`: string(packets(t, &pb.TracePacket{Control: &pb.Control{Magic: new(pb.Magic), Version: new(uint32(2)), Writer: new("9.0")}})),
		"a packet is over the limit":           header + "\n\xff\xff\xff\xff\x0f.......",
		"does not expand within the limit":     header + string(chunk(make([]byte, 65<<20))),
		"holds another":                        header + string(chunk(chunk(nil))),
		"damaged at byte":                      string(flipped),
		"to join traces, use 'gotrace merge'":  string(good) + string(good),
		"arguments are nested over the limit":  string(packets(t, &pb.TracePacket{Timestamp: new(uint64(1)), TrackEvent: &pb.TrackEvent{DebugAnnotations: []*pb.DebugAnnotation{deep}}})),
	} {
		if _, err := pftrace.Read(strings.NewReader(trace), discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := pftrace.Read(bytes.NewReader(good), record.SinkFunc(func(*record.Event) error { return io.EOF })); !errors.Is(err, io.EOF) {
		t.Errorf("the sink's error came back as %v", err)
	}
}

// foreign is a trace as Perfetto's SDK writes them: a clock of its own in
// microseconds, a descriptor after its events, and a slice left open.
func foreign(t testing.TB) []byte {
	event := func(delta uint64, kind uint32, track uint64, name string) *pb.TracePacket {
		return &pb.TracePacket{Timestamp: &delta, TrackEvent: &pb.TrackEvent{Type: &kind, TrackUuid: &track, Name: &name, CounterValue: new(int64(2))}}
	}
	end := event(3, pb.TypeEnd, 2, "")
	end.TrackEvent.DebugAnnotations = []*pb.DebugAnnotation{{Name: new("size"), DictEntries: []*pb.DebugAnnotation{
		{Name: new("xs"), ArrayValues: []*pb.DebugAnnotation{{IntValue: new(int64(-4))}, {StringValue: new("five")}}},
	}}}
	return packets(t,
		&pb.TracePacket{SequenceFlags: new(uint32(pb.StateCleared)), TracePacketDefaults: &pb.TracePacketDefaults{TimestampClockId: new(uint32(64))},
			ClockSnapshot: &pb.ClockSnapshot{Clocks: []*pb.Clock{
				{ClockId: new(uint32(6)), Timestamp: new(uint64(50_000))}, {ClockId: new(uint32(1)), Timestamp: new(uint64(950_000))},
				{ClockId: new(uint32(64)), Timestamp: new(uint64(7)), IsIncremental: new(true), UnitMultiplierNs: new(uint64(1000))},
			}}},
		event(1, pb.TypeBegin, 2, "outer"), event(1, pb.TypeBegin, 2, "inner"), end,
		&pb.TracePacket{TrackDescriptor: &pb.TrackDescriptor{Uuid: new(uint64(1)), Process: &pb.ProcessDescriptor{Pid: new(int32(5)), ProcessName: new("app")}}},
		&pb.TracePacket{TrackDescriptor: &pb.TrackDescriptor{Uuid: new(uint64(2)), Thread: &pb.ThreadDescriptor{Pid: new(int32(5)), Tid: new(int64(6))}}},
		&pb.TracePacket{TrackDescriptor: &pb.TrackDescriptor{Uuid: new(uint64(3)), ParentUuid: new(uint64(1)), Name: new("heap"),
			Counter: &pb.CounterDescriptor{UnitMultiplier: new(int64(1024)), IsIncremental: new(true)}}},
		event(1, pb.TypeCounter, 3, ""), event(1, pb.TypeCounter, 3, ""),
	)
}

func TestOtherToolsTrackEvents(t *testing.T) {
	var events tracetest.Events
	run, err := pftrace.Read(bytes.NewReader(foreign(t)), &events)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range events {
		if e.Kind != record.Counter {
			e.Value = 0
		}
		got = append(got, fmt.Sprint(e.Name, " ", e.Track.Process.Name, " ", e.Track.ID, e.Start, e.End, e.Flags, e.Value, e.Args))
	}
	want := []string{
		"heap app 0 56000 56000 0 2048 []", "heap app 0 57000 57000 0 4096 []",
		"inner app 6 52000 55000 0 0 [{size.xs.0 -4} {size.xs.1 five}]", "outer app 6 51000 57000 1 0 []",
	}
	if diff := cmp.Diff(want, got); diff != "" || run.UnixOffset != 900_000 || run.Truncated {
		t.Errorf("run %+v\n%s", run, diff)
	}
}

func TestRocprofv3(t *testing.T) {
	file, err := os.Open(testenv.Outside(t, "traces/other-tools/rocprofv3-gfx1035-matmul.pftrace.zst"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	plain, err := zstd.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	count, total, calls := map[record.Category]int{}, map[record.Category]int64{}, map[record.CorrelationID]string{}
	var kernel record.Event
	run, err := pftrace.Read(plain, record.SinkFunc(func(e *record.Event) error {
		count[e.Category]++
		total[e.Category] += int64(e.Duration())
		if e.Category.IsCall() {
			calls[e.Correlation] = e.Name
		} else if e.Category == record.Kernel {
			kernel = e.Clone()
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(run.Recorder, count[record.Kernel], total[record.Kernel], count[record.Copy], total[record.Copy],
		count[record.HIP], count[record.HSA], kernel.Arg(record.ArgGrid), kernel.Track.Process.PID)
	if want := "rocprofv3 1 4513902 3 222218 48 681 8385,1,1 11789\n"; got != want || calls[kernel.Correlation] == "" {
		t.Errorf("got %swant %sthe kernel's call is %q", got, want, calls[kernel.Correlation])
	}
}

// FuzzRead checks that whatever is read can be written again.
func FuzzRead(f *testing.F) {
	f.Add(foreign(f))
	for c := range perfetto.None + 1 {
		f.Add(launches(f, 2, c))
	}
	f.Fuzz(func(t *testing.T, trace []byte) {
		w := perfetto.NewWriter(io.Discard, perfetto.Options{Compression: perfetto.None})
		run, err := pftrace.Read(bytes.NewReader(trace), record.SinkFunc(func(e *record.Event) error {
			if err := w.Write(e); err != nil {
				t.Fatal(err)
			}
			return nil
		}))
		if (run == nil) == (err == nil) {
			t.Fatalf("run %v with error %v", run, err)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const n = 100_000
	trace := launches(b, n, perfetto.Zstd)
	before := tracetest.CPUTime()
	for b.Loop() {
		if _, err := pftrace.Read(bytes.NewReader(trace), discard); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(tracetest.CPUTime()-before)/float64(b.N*n*tracetest.EventsPerLaunch), "cpu-ns/event")
}
