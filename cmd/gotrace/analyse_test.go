package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotrace/analysis/diff"
	"gotrace/analysis/idle"
	"gotrace/internal/report"
	"gotrace/internal/testenv"
	"gotrace/internal/tracetest"
)

// execute runs a reading command, and returns its output or error and its
// exit status.
func execute(args ...string) (string, int) {
	var out bytes.Buffer
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.Execute()
	if exit, ok := errors.AsType[exitError](err); ok {
		return out.String(), exit.status
	} else if err != nil {
		return err.Error(), statusError
	}
	return out.String(), 0
}

func executeJSON[T any](t *testing.T, args ...string) (result T, status int) {
	t.Helper()
	out, status := execute(append(args, "--json")...)
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		t.Fatalf("%q: %v in %.1000s", args, err, out)
	}
	return result, status
}

// linked returns a new folder with links to the files that match.
func linked(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	dir := t.TempDir()
	for _, file := range files {
		if err := os.Symlink(file, filepath.Join(dir, filepath.Base(file))); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAnalysisCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	storeRanks(t, "base", tracetest.Rank{WorldSize: 2, Steps: 10, Kernels: 3}, 0, 1)
	storeRanks(t, "longer", tracetest.Rank{WorldSize: 2, Steps: 12, Kernels: 3}, 0, 1)
	whole, _ := os.ReadFile("base/0.pftrace")
	for name, text := range map[string]string{"gate.toml": "range = 'step'\nskip = 2", "typo.toml": "ranges = 'step'", "cut.pftrace": string(whole[:len(whole)-2])} {
		if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chtimes("cut.pftrace", time.Time{}, time.Now().Add(time.Second)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"summary base", 0, "2 ranks, 2 GPUs (MI300X)\n  complete: 80 of 80 launches"},
		{"summary base --markdown", 0, "\n### Kernels: 80"},
		{"summary cut.pftrace", 0, "INCOMPLETE: the file is truncated"},
		{"summary cut.pftrace --json", 0, `"complete": false`},
		{"summary .", 2, "separate runs"},
		{"summary", 0, "the newest trace here is cut.pftrace"},
		{"explain base longer", 2, "takes one TRACE"},
		{"diff", 2, "takes BASE and HEAD; see"},
		{"idle", 2, "explain"},
		{"summary none", 2, "none: no such file"},
		{"explain base", 0, "collective time"},
		{"diff base base", 0, "PASS"},
		{"diff base longer", 1, "REGRESSION: more launches"},
		{"diff longer base --ignore .", 0, "PASS"},
		{"diff base longer --config gate.toml --fail-over 1000%", 0, `for one "step"`},
		{"diff base longer --config gate.toml --skip 10", 2, "leaves none"},
		{"diff base longer --config typo.toml", 2, `typo.toml: the key "ranges" is unknown`},
		{"diff base longer --fail-over 5", 2, `write it as "5%"`},
		{"diff base cut.pftrace", 2, "cut.pftrace: the trace is incomplete"},
		{"diff base longer --markdown base/0.pftrace", 2, "would replace it"},
		{"diff base longer --markdown - --html page.html", 1, "### REGRESSION"},
	} {
		if out, status := execute(strings.Fields(c.line)...); status != c.status || !strings.Contains(out, c.want) || strings.Contains(out, "\x1b") {
			t.Errorf("%s: status %d, want %d and %q in\n%s", c.line, status, c.status, c.want, out)
		}
	}
	if page, err := os.ReadFile("page.html"); err != nil || !bytes.Contains(page, []byte("<svg")) {
		t.Errorf("%v: %s", err, page)
	}
}

func TestGateOnTrainingRuns(t *testing.T) {
	dir := testenv.Outside(t, "traces/training-runs")
	path := func(name string) string { return filepath.Join(dir, name+".json.gz") }
	for _, base := range "1234" {
		pairs := [][2]string{{linked(t, path("same-[^"+string(base)+"]")), path("same-" + string(base))}}
		for _, head := range strings.ReplaceAll("1234", string(base), "") {
			pairs = append(pairs, [2]string{path("same-" + string(base)), path("same-" + string(head))})
		}
		for _, pair := range pairs {
			if r, status := executeJSON[diff.Result](t, "diff", pair[0], pair[1]); status != 0 || len(r.Changes) > 0 {
				t.Errorf("%s: status %d, %+v", pair, status, r)
			}
		}
	}
	base := linked(t, path("same-*"))
	for name, want := range map[string]struct {
		status int
		kind   diff.Kind
		first  string
	}{
		"slower-kernel-20": {1, diff.Slower, "sin_kernel"}, "slower-kernel-8": {1, diff.Slower, "sin_kernel"}, "faster-kernel": {0, diff.Faster, "sin_kernel"},
		"extra-sync": {1, diff.Count, "cudaDeviceSynchronize"}, "extra-copy": {1, diff.Count, "Copy HtoD"}, "extra-kernels": {1, diff.Added, "tanh"},
	} {
		for _, flags := range [][]string{nil, {"--range", "step", "--skip", "2"}} {
			r, status := executeJSON[diff.Result](t, append([]string{"diff", base, path(name)}, flags...)...)
			if status != want.status || len(r.Changes) == 0 || r.Changes[0].Kind != want.kind || !strings.Contains(r.Changes[0].Name, want.first) {
				t.Errorf("%s %s: status %d, %+v", name, flags, status, r.Changes)
			}
		}
	}
	if out, status := execute("diff", base, path("host-stall")); status != 0 {
		t.Error(out)
	}
}

func TestGateOnTheSameSourceDaysApart(t *testing.T) {
	path := filepath.Join(testenv.Outside(t, "traces/other-tools"), "rocprofv1-gfx1035-wave-sync-run")
	if r, status := executeJSON[diff.Result](t, "diff", path+"1.db.zst", path+"2.db.zst"); status != 3 || r.Verdict != diff.Inconclusive || r.RunsNeeded < 2 {
		t.Errorf("status %d, %+v", status, r)
	}
}

func TestExplainRealTraces(t *testing.T) {
	dir := testenv.Outside(t, "traces/other-tools")
	x, _ := executeJSON[report.Explanation](t, "explain", filepath.Join(dir, "kineto-mi300x-resnet18-nopool.json.gz"))
	if c := x.Causes[0]; c.Name != "hipFree" || c.Calls != 1360 || c.Share < 0.9 || x.Findings[0].Pattern != idle.Allocation {
		t.Errorf("%+v, %+v", c, x.Findings)
	}
	x, _ = executeJSON[report.Explanation](t, "explain", filepath.Join(dir, "kineto-mi300-resnet-4ranks-merged.json.zst"))
	if r := x.Ranks; len(r.Ranks) != 4 || r.Collectives != 21 || *r.Straggler.Rank != 3 || 4*r.TransferNS > r.WaitingNS {
		t.Errorf("%+v", r)
	}
	x, _ = executeJSON[report.Explanation](t, "explain", linked(t, filepath.Join(dir, "kineto-nvidia-128ranks-*")))
	if r := x.Ranks; len(r.Ranks) != 2 || r.Collectives != 10 || r.WaitingNS+r.TransferNS != 396199000+379053000 {
		t.Errorf("%+v", r)
	}
}
