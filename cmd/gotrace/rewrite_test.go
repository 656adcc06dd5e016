package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/export/perfetto"
	"gotrace/importer"
	"gotrace/internal/perfettotest"
	"gotrace/internal/testenv"
	"gotrace/internal/tracefile"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// storeRanks writes ranks of a job into a new folder. Each host's clock is a
// millisecond ahead of the one before.
func storeRanks(t testing.TB, dir string, job tracetest.Rank, ranks ...int) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, job.Rank = range ranks {
		job.Offset, job.Drift = record.Time(job.Rank)*1e6, float64(job.Rank%8)*10e-6
		file, err := tracefile.Create(filepath.Join(dir, fmt.Sprint(job.Rank, ".pftrace")), perfetto.Zstd)
		if err != nil || job.Store(file) != nil {
			t.Fatal("cannot store a rank:", err)
		}
	}
}

// inProcess runs a command line, whose words have no spaces, and returns what
// it printed, or its error.
func inProcess(ctx context.Context, out io.Writer, line string) string {
	root, printed := newRoot(), &bytes.Buffer{}
	root.SetArgs(strings.Fields(line))
	root.SetOut(io.MultiWriter(printed, out))
	if err := root.ExecuteContext(ctx); err != nil {
		return "error: " + err.Error()
	}
	return printed.String()
}

func mustPrint(t *testing.T, line, pattern string) {
	t.Helper()
	if got := inProcess(t.Context(), io.Discard, line); !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
		t.Errorf("gotrace %s\ngot  %s\nwant %s", line, got, pattern)
	}
}

func inJobFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	storeRanks(t, "run", tracetest.Rank{WorldSize: 4, Steps: 200, Kernels: 2, Jitter: 1000}, 0, 2)
}

func eventsOf(t *testing.T, path string) (events tracetest.Events, run *record.Run) {
	t.Helper()
	run, err := importer.ReadFile(path, &events)
	if err != nil {
		t.Fatal(err)
	}
	return events, run
}

func TestMergeCommand(t *testing.T) {
	inJobFolder(t)
	mustPrint(t, "merge run -o all.pftrace", `^2 of 4 ranks in 2 files from 2 hosts; clocks aligned on 200 collective ends, error within [\d.]+[nµ]s\n`+
		`  missing ranks: 1,3\n  run.2.pftrace: clock ahead by (1\.99|2\.00)\d*ms, drift \+(19|20)\..*wrote all.pftrace: 2,800 events`)
	mustPrint(t, "merge run/2.pftrace run/0.pftrace -o all.json --json", `"missing_ranks": "1,3".*"method": "reference".*"method": "collectives"`)
	const arrows = `select count(*) from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
		join thread_track t on t.id = a.track_id join thread using (utid) join process_track p on p.id = b.track_id where p.upid = thread.upid`
	if got := perfettotest.Query(t, "all.pftrace", arrows, "select count(*) from flow"); got[0].Int() != 1200 || got[1].Int() != 1200 {
		t.Errorf("%v of %v arrows stay within a rank, not 1200", got[0], got[1])
	}
}

func TestConvertCommand(t *testing.T) {
	inJobFolder(t)
	mustPrint(t, "convert run/0.pftrace -o a.pftrace", "1,400 events")
	mustPrint(t, "convert a.pftrace -o b.json.gz", "1,400 events")
	mustPrint(t, "convert b.json.gz -o c.pftrace --compress deflate --json", `"events": 1400`)
	want, _ := eventsOf(t, "a.pftrace")
	if got, run := eventsOf(t, "c.pftrace"); tracetest.Diff(want, got) != "" || run.Host != "node0" {
		t.Errorf("through Chrome JSON, the run is %+v and\n%.2000s", run, tracetest.Diff(want, got))
	}
	mustPrint(t, "convert run -o k.csv", "1,200 events.*1,600 other events")
	mustPrint(t, "convert run -o k_hip_api_trace.csv", "1,200 events")
	mustPrint(t, "convert run -o k.parquet", "2,800 events")
	mustPrint(t, "convert a.pftrace --from 10ms --to 20ms -o cut.pftrace", "kept 10ms to 20ms")

	mustPrint(t, "convert a.pftrace --slowest step --around 1 --redact -o cut.json", "21 events.*removed host names")
	if text, _ := os.ReadFile("cut.json"); regexp.MustCompile("node0|secret|ada|c1:00|train").Match(text) || !bytes.Contains(text, []byte(`"step 7"`)) {
		t.Errorf("the redacted cut is\n%s", text)
	}
	if _, run := eventsOf(t, "cut.json"); !run.Complete() || run.Launches != 9 {
		t.Errorf("the cut's run is %+v", run)
	}

	if err := os.WriteFile("junk.json", []byte("junk"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"convert a.pftrace":                                  "needs -o OUT",
		"convert a.pftrace -o x.txt":                         "end it with one of",
		"convert a.pftrace -o a.pftrace":                     "also an input",
		"merge run -o run/0.pftrace":                         "also an input",
		"merge -o c.pftrace":                                 "takes the traces",
		"convert none.pftrace -o c.pftrace":                  "none.pftrace: no such file",
		"convert junk.json -o c.pftrace":                     "junk.json: not a trace",
		"convert a.pftrace -o c.pftrace --compress lz4":      "unknown compression",
		"convert a.pftrace -o c.pftrace --from 1h":           "past the end",
		"convert a.pftrace -o c.pftrace --from 2s --to 1s":   "must be the later",
		"convert a.pftrace -o c.pftrace --slowest epoch":     `no range named "epoch"; it has \["step"\]`,
		"convert a.pftrace -o c.pftrace --slowest a --to 1s": "neither --from nor --to",
		"convert a.pftrace -o c.pftrace --around 1":          "needs --slowest",
	} {
		mustPrint(t, line, "^error: .*"+want)
	}
	left, _ := filepath.Glob(".gotrace*")
	if got, _ := eventsOf(t, "c.pftrace"); len(got) != len(want) || len(left) > 0 {
		t.Errorf("after the failures, the older file has %d events, and %v is left", len(got), left)
	}
}

// A fetcher downloads the trace whose address is printed to it, then ends the
// command.
type fetcher struct {
	stop   func()
	events tracetest.Events
	err    error
}

var pageAddress = regexp.MustCompile(`Serving (?:\S*/)?(\S+) .*\n +(http://127\.0\.0\.1:\d+/\w+/)`)

func (f *fetcher) Write(printed []byte) (int, error) {
	if m := pageAddress.FindStringSubmatch(string(printed)); m != nil {
		defer f.stop()
		var response *http.Response
		if response, f.err = http.Get(m[2] + m[1]); f.err == nil {
			defer response.Body.Close()
			_, f.err = importer.Read(response.Body, &f.events)
		}
	}
	return len(printed), nil
}

func TestOpenCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	mustPrint(t, "open", "there is no trace in this folder")
	inJobFolder(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("SSH_CONNECTION", "set")
	if err := os.WriteFile("newer.json", []byte(`{"not": "a trace"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]struct {
		least, most int
		printed     string
	}{
		"":                                   {2800, 2800, `Serving run .*ssh -N -L \d+:127.0.0.1:\d+ `},
		"run/2.pftrace --at 5ms":             {1400, 1400, "Serving run/2.pftrace"},
		"run --max-events 500 --at 100ms":    {100, 500, "Showing 90ms to 110"},
		"run --max-events 99 --slowest step": {14, 20, "of 2,800 events"},
	} {
		ctx, stop := context.WithCancel(t.Context())
		f := &fetcher{stop: stop}
		printed := inProcess(ctx, f, "open --no-browser --port 0 "+args)
		left, err := os.ReadDir(temporary)
		if n := len(f.events); errors.Join(f.err, err) != nil || n < want.least || n > want.most || len(left) > 0 || !regexp.MustCompile("(?s)"+want.printed).MatchString(printed) {
			t.Errorf("open %s served %d events (%v), left %v and printed\n%s", args, n, f.err, left, printed)
		}
	}
	mustPrint(t, "open run --max-events 500", "2,800 events will not fit.*\n  gotrace open run --from 0s --to 20ms\n  gotrace open run --slowest step$")
	mustPrint(t, "open run --max-events 500 --from 1ms", "will not fit.*\n  gotrace open run --from 1ms --to 21ms$")
	mustPrint(t, "open run --at 1h", "outside the trace")
	mustPrint(t, "open run --ui perfetto", "not the address")
	mustPrint(t, "open a b", "takes one TRACE")
}

// Perfetto's engine is slow on the largest files and on JSON, so those are
// checked only with GOTRACE_LONG set.
func TestOtherToolsTracesConvert(t *testing.T) {
	dir := testenv.Outside(t, "traces/other-tools")
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	var expected map[string]struct {
		Kernels  int64
		KernelNS int64 `json:"kernel_ns"`
		RawBytes int64 `json:"raw_bytes"`
		Quirks   struct {
			Unlaunched *int64 `json:"kernels_without_launch_call"`
			Early      int64  `json:"kernels_starting_before_launch"`
		}
	}
	if err := errors.Join(err, json.Unmarshal(text, &expected)); err != nil {
		t.Fatal(err)
	}
	long := os.Getenv("GOTRACE_LONG") != ""
	for name, want := range expected {
		for _, format := range []string{".pftrace", ".json"} {
			if !long && (want.RawBytes > 5e6 || want.Kernels == 0 || format == ".json" && !strings.Contains(name, "decode-graph")) {
				continue
			}
			t.Run(name+format, func(t *testing.T) {
				out := filepath.Join(t.TempDir(), "t"+format)
				mustPrint(t, "convert "+filepath.Join(dir, name)+" -o "+out, "^wrote")
				s := summary.New()
				run, err := importer.ReadFile(out, s)
				if err != nil {
					t.Fatal(err)
				}
				if got := s.Result(run).Kernels; got.Count != want.Kernels || got.TotalNS != want.KernelNS {
					t.Errorf("read back: %d kernels in %d ns, want %d in %d", got.Count, got.TotalNS, want.Kernels, want.KernelNS)
				}
				got := perfettotest.Query(t, out, "select count(*), ifnull(sum(dur), 0), ifnull(max(depth), 0) from slice where category = 'kernel'",
					"select count(*) from flow join slice on slice.id = slice_in where category = 'kernel'")
				if want := fmt.Sprintf("%d|%d|0", want.Kernels, want.KernelNS); got[0].String() != want {
					t.Errorf("Perfetto has %v as the kernels' count, time and depth, want %s", got[0], want)
				}
				if q := want.Quirks; q.Unlaunched != nil && got[1].Int() < want.Kernels-*q.Unlaunched-q.Early {
					t.Errorf("%v kernels have an arrow, want %d", got[1], want.Kernels-*q.Unlaunched-q.Early)
				}
			})
		}
	}
}

func TestRealRanksMerge(t *testing.T) {
	dir, out := testenv.Outside(t, "traces/other-tools"), filepath.Join(t.TempDir(), "t.pftrace")
	mustPrint(t, fmt.Sprintf("merge %s/kineto-nvidia-128ranks-rank0.json.gz %[1]s/kineto-nvidia-128ranks-rank1.json.gz -o %s", dir, out),
		"^2 of 128 ranks in 2 files; clocks aligned on .*missing ranks: 2-127")
	if got := perfettotest.Query(t, out, "select count(*), sum(dur) from slice where category = 'kernel'")[0].String(); got != "2258|1257545000" {
		t.Errorf("the kernels' count and time are %s", got)
	}
	mustPrint(t, "merge "+dir+"/kineto-mi300-resnet-4ranks-merged.json.zst -o "+out, "^4 of 4 ranks")
}
