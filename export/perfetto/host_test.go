package perfetto_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gotrace/export/perfetto"
	"gotrace/importer/pftrace"
	"gotrace/internal/perfettotest"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

func onCPU(p *record.Process, tid int64) *record.Track {
	return &record.Track{Kind: record.CPUTrack, Process: p, ID: tid, Name: "worker", Nested: true}
}

func state(track *record.Track, name string, start, end record.Time, args ...record.Arg) record.Event {
	return record.Event{Category: record.Sched, Name: name, Track: track, Start: start, End: end, Args: args}
}

func sample(track *record.Track, at record.Time, stack string) record.Event {
	return record.Event{Kind: record.Instant, Category: record.Sample, Track: track, Start: at, End: at, Args: []record.Arg{{Name: record.ArgStack, Value: record.String(stack)}}}
}

func TestAnyHostEventsComeBack(t *testing.T) {
	tracetest.Check(t, func(r *rapid.T) {
		events := tracetest.Any().Draw(r, "events")
		tracks := []*record.Track{onCPU(app, 7), onCPU(app, 8), onCPU(app, -1), onCPU(&record.Process{PID: 7, Host: "b"}, 7)}
		for i := range events {
			e := &events[i]
			if rapid.IntRange(0, 3).Draw(r, "kept") == 0 {
				continue
			}
			e.Track, e.Category = rapid.SampledFrom(tracks).Draw(r, "track"), record.Sample
			e.Flags, e.RawStart, e.RawEnd, e.Correlation, e.Caused, e.Ordinal = e.Flags&record.Clipped, 0, 0, 0, 0, 0
			if e.Kind == record.Span {
				e.Category, e.Name = record.Sched, rapid.SampledFrom([]string{record.StateRunning, record.StateRunnable, e.Name}).Draw(r, "state")
			}
			for j := range e.Args {
				e.Args[j].Name = rapid.SampledFrom([]string{record.ArgCPU, record.ArgStack, record.ArgWaker, record.ArgWokenBy, record.ArgThen}).Draw(r, "argument")
			}
		}
		var got tracetest.Events
		if _, err := pftrace.Read(bytes.NewReader(encode(t, perfetto.Zstd, events, nil)), &got); err != nil {
			r.Fatal(err)
		}
		if diff := tracetest.Diff(events, got); diff != "" {
			r.Fatal(diff)
		}
	})
}

func TestPerfettoShowsHostEvents(t *testing.T) {
	// The scheduler knows process 7 under the name of its parent first.
	early, other, far := onCPU(&record.Process{PID: 7, Name: "sh", Rank: record.NoRank}, 7), onCPU(app, 8), onCPU(&record.Process{PID: 9, Host: "b"}, 9)
	then := func(name string) record.Arg { return record.Arg{Name: record.ArgThen, Value: record.String(name)} }
	woken := []record.Arg{{Name: record.ArgWokenBy, Value: record.String(record.WakerThread)}, {Name: record.ArgWaker, Value: record.Int(8)}}
	events := tracetest.Events{
		state(early, record.StateRunning, 100, 200, then(record.StateSleeping)),
		{Category: record.HIP, Name: "hipFree", Track: thread, Start: 110, End: 120},
		state(other, record.StateRunning, 190, 400, then(record.StateExited)), // as another rank's recorder saw the switch
		state(early, record.StateSleeping, 200, 300),
		state(early, record.StateRunnable, 300, 400, woken...),
		state(early, record.StateRunning, 400, 500, then(record.StateRunnable)),
		state(far, record.StateRunning, 150, 450),
		sample(other, 250, "leaf in libm.so\nmain in app"),
	}
	// Enough new stacks for the writer to forget what it has interned.
	for i := range 300 {
		events = append(events, sample(far, 600+record.Time(i), fmt.Sprint(strings.Repeat("f", 20_000), i, " in app\nmain in app")))
	}
	expect(t, perfettotest.Query(t, save(t, encode(t, perfetto.Zstd, events, nil)),
		"select pid, tid, ts, state, (select tid from thread where utid = waker_utid) from thread_state join thread using (utid) join process using (upid) order by tid, ts",
		"select ts, name from slice where category != 'gotrace' order by ts",
		`select pid, tid, count(*), count(distinct c.frame_id), min(f.name) from perf_sample s join thread using (utid) join process using (upid)
			join stack_profile_callsite c on callsite_id = c.id join stack_profile_callsite p on c.parent_id = p.id
			join stack_profile_frame f on p.frame_id = f.id group by tid`),
		"7|7|100|Running|<nil>\n7|7|199|S|<nil>\n7|7|300|R|8\n7|7|400|Running|<nil>\n7|7|499|R|<nil>\n7|8|200|Running|<nil>\n7|8|399|X|<nil>",
		"110|hipFree\n150|Running",
		"7|8|1|1|main\n9|9|300|300|main")
}
