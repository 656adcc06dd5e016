package merge

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/export/perfetto"
	"gotrace/internal/runs"
	"gotrace/internal/tracefile"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// merged stores the ranks, after edit if it is not nil, and merges them.
func merged(t *testing.T, edit func(*record.Run), ranks ...tracetest.Rank) (tracetest.Events, *record.Run, Alignment) {
	t.Helper()
	dir := t.TempDir()
	for i, r := range ranks {
		file, err := tracefile.Create(filepath.Join(dir, fmt.Sprint(9-i, ".pftrace")), perfetto.None)
		if err != nil {
			t.Fatal(err)
		}
		run, err := r.Write(file)
		if edit != nil {
			edit(run)
		}
		if err != nil || file.Finish(run) != nil {
			t.Fatal("cannot store a rank:", err)
		}
	}
	parts, err := runs.Join(dir)
	if err != nil {
		t.Fatal(err)
	}
	timeline, err := New(parts, func(s record.Sink) record.Sink { return s })
	if err != nil {
		t.Fatal(err)
	}
	var events tracetest.Events
	run, err := timeline.Read(nil, &events)
	if err != nil {
		t.Fatal(err)
	}
	return events, run, timeline.Alignment(run)
}

// worstError returns how far a collective's end lies from its true time.
func worstError(events tracetest.Events, run *record.Run) (worst int64) {
	for _, e := range events {
		if truth := e.Arg("true_end").Int(); truth != 0 {
			off := int64(e.End) + run.UnixOffset - tracetest.JobStart - truth
			worst = max(worst, off, -off)
		}
	}
	return worst
}

func TestKnownClocksAreRecovered(t *testing.T) {
	for name, other := range map[string]tracetest.Rank{
		"offset":                       {Steps: 200, Offset: 350_000},
		"offset of many steps":         {Steps: 200, Offset: -3600e9},
		"drift":                        {Steps: 200, Offset: 5e6, Drift: 50e-6},
		"drift alone":                  {Steps: 200, Drift: -200e-6},
		"a later, shorter recording":   {First: 30, Steps: 100, Offset: 9e6, Drift: 50e-6},
		"a later recording, as long":   {First: 3, Steps: 200, Offset: -9e6},
		"regular steps":                {Steps: 200, Offset: 7e6, Regular: true},
		"booted after the job started": {First: 1, Steps: 199, Offset: -2000e9},
	} {
		t.Run(name, func(t *testing.T) {
			other.Rank, other.WorldSize, other.Kernels, other.Jitter = 2, 4, 2, 2000
			reference := tracetest.Rank{WorldSize: 4, Steps: 200, Kernels: 2, Jitter: 2000, Regular: other.Regular}
			events, run, a := merged(t, nil, other, reference)
			p := a.Parts[1]
			if worst := worstError(events, run); a.ErrorNS == nil || worst > *a.ErrorNS || *a.ErrorNS > 10_000 || p.Ambiguous {
				t.Fatalf("ends are out by %d ns; %v", worst, a)
			}
			if math.Abs(p.DriftPPM-other.Drift*1e6) > 10 || other.First == 0 && (record.Time(p.OffsetNS)-other.Offset).Sub(0).Abs().Nanoseconds() > *p.ErrorNS {
				t.Errorf("got %+v", p)
			}
			if a.MissingRanks != "1,3" || a.Hosts != 2 || !run.Complete() {
				t.Errorf("got %+v of run %+v", a, run)
			}
			owner := map[record.CorrelationID]int{}
			for _, e := range events {
				if rank, seen := owner[e.Correlation]; seen && e.Correlation != 0 && rank != e.Track.Process.Rank {
					t.Fatalf("two ranks use correlation id %d", e.Correlation)
				}
				owner[e.Correlation] = e.Track.Process.Rank
			}
		})
	}
}

// Over many short and noisy series, the truth is nearly always within the error.
func TestErrorIsABound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const trials = 2000
	missed := 0
	for range trials {
		truth := line{offset: record.Time(random.NormFloat64() * 1e6), drift: random.NormFloat64() * 50e-6}
		noise := math.Pow(10, 2+2*random.Float64())
		var a, b []collective
		var now record.Time
		for range 5 + random.IntN(1<<random.IntN(8)) {
			now += record.Time(1e6 + random.IntN(5e6))
			a = append(a, collective{start: now - 1e5, end: now + record.Time(noise*random.NormFloat64())})
			end := now + truth.ahead(now) + record.Time(noise*random.NormFloat64())
			b = append(b, collective{start: end - 1e5, end: end})
		}
		f, ok := match(a, b, record.Window{Start: truth.offset, End: now + truth.ahead(now)})
		off := func(t record.Time) float64 { return math.Abs(float64(f.ahead(t+truth.ahead(t)) - truth.ahead(t))) }
		if !ok || max(off(0), off(now)) > f.err {
			missed++
		}
	}
	if t.Logf("missed %d of %d", missed, trials); missed > trials/200 {
		t.Fail()
	}
}

func TestCollectivesMissingInTheMiddle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var a, b []collective
	var now record.Time
	for range 100 {
		if now += record.Time(1e6 + random.IntN(5e6)); random.IntN(5) > 0 {
			a = append(a, collective{start: now - 1e5, end: now})
		}
		if end := now + 1e9 + record.Time(random.IntN(2000)); random.IntN(5) > 0 {
			b = append(b, collective{start: end - 1e5, end: end})
		}
	}
	f, ok := match(a, b, record.Window{Start: 1e9, End: now + 1e9})
	if !ok || f.err > 5000 || math.Abs(float64(f.ahead(1e9)-1e9-1000)) > f.err {
		t.Errorf("got %+v", f)
	}
}

func TestSaysWhatIsUnknown(t *testing.T) {
	first, second := tracetest.Rank{Steps: 20}, tracetest.Rank{Rank: 1, Steps: 20}
	regular := func(r tracetest.Rank, steps int) tracetest.Rank { r.Regular, r.Steps = true, steps; return r }
	for want, c := range map[string]struct {
		edit  func(*record.Run)
		ranks []tracetest.Rank
	}{
		"share one clock":          {func(r *record.Run) { r.Host, r.UnixOffset = "one", 1e18 }, []tracetest.Rank{first, second}},
		"by wall clock alone":      {nil, []tracetest.Rank{first, {Rank: 1}}},
		"1 of 2 parts not aligned": {func(r *record.Run) { r.UnixOffset = 0 }, []tracetest.Rank{first, {Rank: 1}}},
		"holds only if":            {nil, []tracetest.Rank{regular(first, 20), regular(second, 15)}},
		"on 2 collective ends":     {nil, []tracetest.Rank{regular(first, 2), regular(second, 2)}},
	} {
		if _, run, a := merged(t, c.edit, c.ranks...); !strings.Contains(a.String(), want) || !strings.Contains(strings.Join(run.Notes, ""), want) {
			t.Errorf("got %q, want %q", a, want)
		}
	}
}

func TestEqualProcessesStayApart(t *testing.T) {
	events, run, _ := merged(t, nil, tracetest.Rank{Steps: 1}, tracetest.Rank{Steps: 1})
	if a, b := events[0].Track.Process, events[len(events)-1].Track.Process; a.Name != "train" || b.Name != "train (2)" || run.Processes[1] != *b {
		t.Errorf("got %v and %v in %v", a, b, run.Processes)
	}
}
