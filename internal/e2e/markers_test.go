//go:build linux && amd64

package e2e

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/record"
)

var awkwardTexts = []string{"=\"quoted\", \\ <b>\n\x1b[31m\x01", "\xff\xfe invalid", strings.Repeat("x", 64<<10)}

func TestBothROCTxLibrariesLinkedAndLoaded(t *testing.T) {
	t.Parallel()
	for _, roctx := range []string{rocmtest.ROCTx(t), library(t, "rocprofiler-sdk-roctx")} {
		for _, flags := range [][]string{{"-DLINKED", roctx, "-pthread"}, {"-pthread"}} {
			job := rocmtest.Job{NoGPU: true, Env: []string{"LD_LIBRARY_PATH=" + filepath.Dir(roctx)}}
			program := rocmtest.Compile(t, "cc", "testdata/markers.c", "markers", flags...)
			run := job.Run(t, program, roctx)
			if job.Untraced = true; run.Stdout != job.Run(t, program, roctx).Stdout {
				t.Errorf("%s: the results %q are not as untraced", roctx, run.Stdout)
			}
			markers := run.Trace().Of(record.Marker)
			var names []string
			for _, e := range markers {
				names = append(names, e.Name)
			}
			if !slices.Equal(names, append([]string{"outer", "crossing", "inner", "mark"}, awkwardTexts...)) {
				t.Fatalf("%s %v: markers %.30q", roctx, flags, names)
			}
			outer, crossing, inner := markers[0], markers[1], markers[2]
			if inner.End >= outer.End || crossing.End <= outer.End || crossing.Flags != 0 || markers[3].Kind != record.Instant {
				t.Errorf("%s: outer %v, crossing %v, inner %v", roctx, outer, crossing, inner)
			}
		}
	}
}

func TestAwkwardTextGivesValidFiles(t *testing.T) {
	t.Parallel()
	program := rocmtest.Compile(t, "cc", "testdata/markers.c", "markers", "-pthread")
	run := rocmtest.Job{NoGPU: true}.Run(t, program, library(t, "rocprofiler-sdk-roctx"))
	converted := func(name string) (string, []byte) {
		path := filepath.Join(run.Dir, name)
		if out, err := exec.Command(rocmtest.Gotrace(t), "convert", run.TracePath, "-o", path).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		data, err := os.ReadFile(path)
		if err != nil || !utf8.Valid(data) {
			t.Fatalf("%s is not UTF-8 (%v)", name, err)
		}
		return path, data
	}
	chrome, data := converted("trace.json")
	if !json.Valid(data) {
		t.Error("the JSON is not valid")
	}
	_, data = converted("marker_api_trace.csv")
	if rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll(); err != nil || len(rows) != 1+7 {
		t.Errorf("the CSV has %d rows (%v), want a header and 7", len(rows), err)
	}
	for _, path := range []string{run.TracePath, chrome} {
		if n := perfettotest.Query(t, path, "select count(*) from slice where category in ('marker', 'user_annotation')")[0].Int(); n != 7 {
			t.Errorf("Perfetto finds %d markers in %s, want 7", n, path)
		}
	}
}

func TestRangesAreDrawnOverTheirGPUWork(t *testing.T) {
	t.Parallel()
	trace := rocmtest.Job{}.Run(t, example(t, rocmtest.Newest, "pipeline"), "3").Trace()
	ranges, kernels := trace.Of(record.GPUMarker, "forward"), trace.Of(record.Kernel, "spin::")
	if len(ranges) != 3 || len(kernels) != 3*13 {
		t.Fatalf("%d ranges and %d kernels, want 3 and 39", len(ranges), len(kernels))
	}
	for step, r := range ranges {
		if first, last := kernels[13*step], kernels[13*step+5]; r.Start != first.Start || r.End != last.End || r.Track.ID != first.Track.ID {
			t.Errorf("step %d: the range is %d-%d, and its kernels %d-%d", step, r.Start, r.End, first.Start, last.End)
		}
	}
}

func TestAGoProgramMarksItsOwnRanges(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "gomarks")
	build := exec.Command("go", "build", "-o", program, "./testdata/gomarks")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := rocmtest.Job{NoGPU: true}.Run(t, program)
	trace := run.Trace()
	whole, requests := trace.Of(record.Marker, "whole"), trace.Of(record.Marker, "request ")
	if len(whole) != 1 || len(requests) != 5000 || len(trace.Of(record.Marker, "done")) != 1 || !trace.Complete() {
		t.Fatalf("%d and %d ranges, want 1 and 5000\n%s", len(whole), len(requests), run.Stderr)
	}
	for _, r := range requests {
		if r.Start < whole[0].Start || r.End > whole[0].End || r.Flags != 0 {
			t.Fatalf("%v is not inside %v", r, whole[0])
		}
	}
}
