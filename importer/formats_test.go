package importer_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gotrace/export/chrome"
	"gotrace/importer"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var update = flag.Bool("update", false, "rewrite the files in testdata/want")

// sample returns a file of testdata, or the database that its SQL makes.
func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	if strings.HasSuffix(name, ".sql") {
		return database(t, string(data))
	}
	return data
}

func database(t testing.TB, statements string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.Exec("PRAGMA page_size=512; BEGIN;" + statements + ";COMMIT")
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(data []byte) (tracetest.Events, *record.Run, error) {
	var events tracetest.Events
	run, err := importer.Read(bytes.NewReader(data), &events)
	return events, run, err
}

// describe gives a line for each event.
func describe(events tracetest.Events) (lines []string) {
	for _, e := range events {
		t := e.Track
		line := fmt.Sprintf("%s %q %d+%d pid %d rank %d track %d", e.Category, e.Name, e.Start, e.Duration(), t.Process.PID, t.Process.Rank, t.ID)
		for _, part := range []struct {
			show bool
			text string
		}{
			{t.Name != "", fmt.Sprintf("%q", t.Name)}, {e.Kind == record.Instant, "instant"}, {e.Kind == record.Counter, fmt.Sprint("value ", e.Value)},
			{e.Flags != 0, fmt.Sprint("flags ", e.Flags)}, {e.Correlation != 0, fmt.Sprintf("id %#x", e.Correlation)},
		} {
			if part.show {
				line += " " + part.text
			}
		}
		for _, arg := range e.Args {
			line += fmt.Sprintf(" %s=%s", arg.Name, arg.Value)
		}
		lines = append(lines, line)
	}
	return lines
}

var samples = []string{
	"kineto.json", "plain.json", "rocprof.json", "rocprof.csv", "rocprof.sql", "rpd.json", "rpd3.sql",
	"rocpd.sql", "rocprofv3.json", "rocprofv3/9_kernel_trace.csv", "rocprofv3/9_counter_collection.csv",
}

func golden(t *testing.T, name string, events tracetest.Events, run *record.Run) {
	t.Helper()
	described, err := json.Marshal(run)
	if err != nil {
		t.Fatal(err)
	}
	got, path := strings.Join(append(describe(events), string(described), ""), "\n"), filepath.Join("testdata", "want", filepath.Base(name)+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestFormats(t *testing.T) {
	for _, name := range samples {
		t.Run(name, func(t *testing.T) {
			events, run, err := read(sample(t, name))
			if err != nil {
				t.Fatal(err)
			}
			golden(t, name, events, run)
		})
	}
}

func TestRocprofv3Folder(t *testing.T) {
	var events tracetest.Events
	run, err := importer.ReadFile("testdata/rocprofv3", &events)
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "rocprofv3", events, run)
}

func TestRocpdAgreesWithJSON(t *testing.T) {
	var got [2][]string
	for i, name := range []string{"rocpd.sql", "rocprofv3.json"} {
		events, _, err := read(sample(t, name))
		if err != nil {
			t.Fatal(err)
		}
		got[i] = slices.Sorted(slices.Values(describe(events)))
	}
	if diff := cmp.Diff(got[0], got[1]); diff != "" {
		t.Error(diff)
	}
}

func TestListTakesTheFullestFormatOfEachRun(t *testing.T) {
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"1_results.json": sample(t, "rocprofv3.json"), "1_kernel_trace.csv": sample(t, "rocprofv3/9_kernel_trace.csv"),
		"2_kernel_trace.csv": sample(t, "rocprofv3/9_kernel_trace.csv"), "2_agent_info.csv": sample(t, "rocprofv3/9_agent_info.csv"),
		"old.db": sample(t, "rocprof.sql"), "old.json": sample(t, "rocprof.json"), "old.csv": sample(t, "rocprof.csv"),
		"notes.txt": []byte("hello"), "summary.json": []byte(`{"complete": true}`), ".hidden.json": sample(t, "kineto.json"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	traces, err := importer.List(dir)
	got := strings.ReplaceAll(fmt.Sprint(traces), dir+string(filepath.Separator), "")
	if want := "[[1_results.json] [2_agent_info.csv 2_kernel_trace.csv] [old.db]]"; got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestOwnChromeJSONReadsBackWithoutLoss(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		want := tracetest.Any().Draw(t, "events")
		wantRun := &record.Run{Recorder: "gotrace", Command: []string{"a\x01\"", "é"}, UnixOffset: 1 << 62, Dropped: map[string]int64{"ring": 2}}
		var file bytes.Buffer
		if err := want.Store(chrome.NewWriter(&file, chrome.Options{}), wantRun); err != nil {
			t.Fatal(err)
		}
		got, run, err := read(file.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		if diff := tracetest.Diff(want, got) + cmp.Diff(wantRun, run); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestSinkErrorEndsTheReading(t *testing.T) {
	full := errors.New("full")
	for _, name := range samples {
		calls := 0
		_, err := importer.Read(bytes.NewReader(sample(t, name)), record.SinkFunc(func(*record.Event) error { calls++; return full }))
		if !errors.Is(err, full) || calls != 1 {
			t.Errorf("%s: %v after %d events", name, err, calls)
		}
	}
}
