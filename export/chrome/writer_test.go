package chrome_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gotrace/export/chrome"
	"gotrace/internal/chromekeys"
	"gotrace/internal/perfettotest"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	app    = &record.Process{PID: 7, Name: "app", Rank: 3}
	thread = &record.Track{Process: app, ID: 7, Nested: true}
	stream = &record.Track{Kind: record.StreamTrack, Process: app, Device: &record.Device{Index: 1}, ID: 2}
)

func encode(t testing.TB, events tracetest.Events) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := events.Store(chrome.NewWriter(&file, chrome.Options{}), &record.Run{Recorder: "gotrace"}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func query(t *testing.T, trace []byte, sql ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.json")
	if err := os.WriteFile(path, trace, 0o600); err != nil {
		t.Fatal(err)
	}
	var answers []string
	for _, table := range perfettotest.Query(t, path, sql...) {
		answers = append(answers, table.String())
	}
	return strings.Join(answers, "\n")
}

// decode reads a trace with the standard library, as docs/trace-format.md says.
func decode(trace []byte) (events tracetest.Events, err error) {
	var file struct {
		BaseTimeNanoseconds record.Time
		TraceEvents         []struct {
			Ph, Name string
			Pid, Tid int64
			Ts, Dur  json.Number
			Args     json.RawMessage
			Gotrace  *chromekeys.Extra
		}
	}
	err = json.Unmarshal(trace, &file)
	nanoseconds := func(n json.Number) record.Time {
		whole, decimals, _ := strings.Cut(string(n), ".")
		ns, _ := strconv.ParseInt(whole+(decimals + "000")[:3], 10, 64)
		return record.Time(ns)
	}
	tracks := map[[2]int64]*record.Track{}
	for _, j := range file.TraceEvents {
		if j.Ph == "M" && j.Name == chromekeys.TrackEvent {
			var track chromekeys.Track
			err = errors.Join(err, json.Unmarshal(j.Args, &track))
			tracks[[2]int64{j.Pid, j.Tid}] = new(track.Model())
		}
		if j.Gotrace == nil {
			continue
		}
		e := record.Event{Kind: map[string]record.Kind{"i": record.Instant, "C": record.Counter}[j.Ph], Name: j.Name, Track: tracks[[2]int64{j.Pid, j.Tid}]}
		e.Start = file.BaseTimeNanoseconds + nanoseconds(j.Ts)
		e.End = e.Start + nanoseconds(j.Dur)
		args := json.NewDecoder(bytes.NewReader(j.Args))
		for _, _ = args.Token(); args.More(); {
			key, _ := args.Token()
			var raw json.RawMessage
			err = errors.Join(err, args.Decode(&raw))
			text := string(raw)
			if raw[0] == '"' {
				err = errors.Join(err, json.Unmarshal(raw, &text))
			}
			e.Args = append(e.Args, record.Arg{Name: key.(string), Value: record.String(text)})
		}
		j.Gotrace.Apply(&e)
		events = append(events, e)
	}
	return events, err
}

func TestAnyEventsComeBack(t *testing.T) {
	tracetest.Check(t, func(r *rapid.T) {
		events := tracetest.Any().Draw(r, "events")
		trace := encode(t, events)
		got, err := decode(trace)
		if diff := tracetest.Diff(events, got); err != nil || diff != "" || !utf8.Valid(trace) {
			r.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestKinetoShape(t *testing.T) {
	trace := string(encode(t, tracetest.Events{
		{Category: record.HIP, Track: thread, Name: "hipMemcpyAsync", Start: 1.7e18, End: 1.7e18 + 1500, Correlation: 9, Caused: 1,
			Args: []record.Arg{{Name: "stream", Value: record.Pointer(16)}}},
		{Category: record.Copy, Track: stream, Name: record.CopyHtoD, Start: 1.7e18 + 2000, End: 1.7e18 + 2250, Correlation: 9,
			Args: []record.Arg{{Name: record.ArgBandwidth, Value: record.Float(2.5)}}},
	}))
	for _, want := range []string{
		`"baseTimeNanoseconds": 1699900000000000000,`,
		`{"ph":"X","cat":"cuda_runtime","name":"hipMemcpyAsync","pid":7,"tid":7,"ts":100000000000.000,"dur":1.500,"args":{"_stream":"0x10","correlation":9,"External id":9},`,
		`{"ph":"s","cat":"ac2g","name":"ac2g","id":9,"pid":7,"tid":7,"ts":100000000000.000}`,
		`{"ph":"X","cat":"gpu_memcpy","name":"Memcpy HtoD","pid":1,"tid":2,`, `"device":1,"stream":2,"memory bandwidth (GB/s)":2.5}`,
		`{"ph":"f","bp":"e","cat":"ac2g","name":"ac2g","id":9,"pid":1,"tid":2,"ts":100000000002.000}`,
		`"distributedInfo": {"rank": 3,`,
	} {
		if !strings.Contains(trace, want) {
			t.Errorf("no %s in\n%s", want, trace)
		}
	}
}

func TestPerfettoShowsExactTimesAndArrows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var events tracetest.Events
	var want []string
	now := record.Time(3e12)
	for i := range record.Time(1500) {
		call := record.Event{Category: record.HIP, Track: thread, Start: 3e12 + 7*i, End: 3e12 + 7*i + 7, Correlation: record.CorrelationID(i + 1), Caused: 2}
		events = append(events, call)
		for ordinal := range uint32(2) {
			start := now + 700 - record.Time(random.IntN(2)*random.IntN(600)) // touching, or overlapping
			now += record.Time(700 + random.IntN(900))
			events = append(events, record.Event{Category: record.Kernel, Track: stream, Start: start, End: now + 700, Correlation: call.Correlation, Ordinal: ordinal})
		}
	}
	for i := range events {
		e := &events[i]
		e.Name = fmt.Sprintf("%05d", i)
		want = append(want, fmt.Sprintf("%s|%d|%d|0", e.Name, e.Start, e.Duration()))
	}
	got := query(t, encode(t, events), "select name, ts, dur, depth from slice order by name",
		"select count(*) from flow join slice a on a.id = slice_out join slice b on b.id = slice_in where b.name - a.name in (1, 2)")
	if diff := cmp.Diff(strings.Join(want, "\n")+"\n3000", got); diff != "" {
		t.Error(diff[:min(len(diff), 2000)])
	}
}

func TestPerfettoLoadsAnyEvents(t *testing.T) {
	events := tracetest.Events{{Track: thread, Name: strings.Repeat("\"\n\xff", 22_000)}}
	for seed := range 40 {
		events = append(events, tracetest.Any().Example(seed)...)
	}
	want := 0
	for i := range events {
		if events[i].Track.Nested { // these do not keep their word
			events[i].Track = stream
		}
		if events[i].Kind != record.Counter {
			want++
		}
	}
	if got := query(t, encode(t, events), "select count(*) from slice"); got != fmt.Sprint(want) {
		t.Errorf("got %s slices, want %d", got, want)
	}
}

func TestCheckpointLeavesLoadableFile(t *testing.T) {
	var file bytes.Buffer
	w := chrome.NewWriter(&file, chrome.Options{})
	if err := errors.Join(tracetest.Launches(5, w), w.Checkpoint(&record.Run{})); err != nil {
		t.Fatal(err)
	}
	if got := query(t, file.Bytes(), "select count(*) from slice", "select count(*) from flow"); got != "20\n5" {
		t.Errorf("got %q", got)
	}
}

func TestManyThreadsComeBack(t *testing.T) {
	var events tracetest.Events
	for i := range int64(5000) {
		events = append(events, record.Event{Track: &record.Track{Process: app, ID: 100 + i, Nested: true}}, record.Event{Track: thread})
	}
	got, err := decode(encode(t, events))
	if err != nil || len(got) != len(events) {
		t.Fatalf("%d events: %v", len(got), err)
	}
	for i := range got {
		if got[i].Track.ID != events[i].Track.ID {
			t.Fatalf("event %d is on %+v", i, got[i].Track)
		}
	}
}

func BenchmarkLaunch(b *testing.B) {
	b.ReportAllocs()
	before := tracetest.CPUTime()
	if err := tracetest.Launches(b.N, chrome.NewWriter(io.Discard, chrome.Options{})); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(tracetest.CPUTime()-before)/float64(b.N*tracetest.EventsPerLaunch), "cpu-ns/event")
}
