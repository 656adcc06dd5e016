package runs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/export/perfetto"
	"gotrace/internal/runs"
	"gotrace/internal/tracefile"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// store writes a trace with one call, of id 1 at time 100, for each rank.
func store(t *testing.T, path string, run record.Run, ranks ...int) {
	t.Helper()
	var events tracetest.Events
	for _, rank := range ranks {
		p := record.Process{PID: 1, Host: run.Host, Rank: rank}
		run.Processes = append(run.Processes, p)
		events = append(events, record.Event{Category: record.HIP, Track: &record.Track{Process: &p}, Start: 100, End: 101, Correlation: 1})
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	f, err := tracefile.Create(path+".pftrace", perfetto.Compression(0))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Discard()
	run.Recorder = "gotrace"
	if err := events.Store(f, &run); err != nil {
		t.Fatal(err)
	}
}

func TestFolderRule(t *testing.T) {
	const none = record.NoRank
	type file struct {
		job   string
		ranks []int
	}
	for want, files := range map[string]map[string]file{
		"a | b":             {"a": {"", []int{none}}, "b": {"", []int{none}}},
		"r0 r1":             {"r0": {"", []int{0}}, "r1": {"", []int{1}}},
		"p q":               {"p": {"j", []int{none}}, "q": {"j", []int{none}}},
		"j1 | j2":           {"j1": {"1", []int{none}}, "j2": {"2", []int{none}}},
		"all1 | all2":       {"all1": {"j", []int{0, 1}}, "all2": {"j", []int{1, 0}}},
		"a0 a1 | b0 b1":     {"a0": {"", []int{0}}, "a1": {"", []int{1}}, "b0": {"", []int{0}}, "b1": {"", []int{1}}},
		"x/0 x/1 | y/0 y/1": {"x/0": {"", []int{0}}, "x/1": {"", []int{1}}, "y/0": {"", []int{0}}, "y/1": {"", []int{1}}},
		"host1/t host2/t":   {"host1/t": {"", []int{0, 1, none}}, "host2/t": {"", []int{2, 3, none}}},
		"f | sub/g sub/h":   {"f": {"", []int{none}}, "sub/g": {"", []int{none}}, "sub/h": {"", []int{none}}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for name, f := range files {
				store(t, name, record.Run{Job: f.job}, f.ranks...)
			}
			found, err := runs.Find(".")
			var got []string
			for _, run := range found {
				var names []string
				for _, p := range run.Parts {
					names = append(names, filepath.ToSlash(strings.TrimSuffix(p.Trace[0], ".pftrace")))
				}
				got = append(got, strings.Join(names, " "))
			}
			if strings.Join(got, " | ") != want || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
			if _, err := runs.One("."); (err != nil) != (len(found) > 1) {
				t.Errorf("One: %v", err)
			}
		})
	}
}

func TestRanksReadAsOneStream(t *testing.T) {
	t.Chdir(t.TempDir())
	store(t, "0", record.Run{Host: "a", UnixOffset: 1000, WorldSize: 8, Launches: 5, Launched: 4}, 0)
	store(t, "1", record.Run{Host: "a", UnixOffset: 1003, Launches: 4, Launched: 5}, 1)
	store(t, "3", record.Run{Host: "b", UnixOffset: 1500, Dropped: map[string]int64{"ring": 2}}, 3)
	run, err := runs.One(".")
	if err != nil {
		t.Fatal(err)
	}
	var events tracetest.Events
	info, err := run.Read(&events)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Correlation, "@", e.Start))
	}
	if fmt.Sprint(got) != "[1@100 2@100 3@600]" || info.TotalDropped() != 2 || info.Launches-info.Launched != 1 || runs.MissingRanks(info) != "2,4-7" {
		t.Errorf("%v, %+v", got, info)
	}
}

func TestFolderWithoutATraceOrWithAnEmptyOne(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := runs.Find("."); err == nil || !strings.Contains(err.Error(), "holds no trace") {
		t.Error(err)
	}
	store(t, "good", record.Run{}, record.NoRank)
	if err := os.WriteFile("bad.pftrace", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := runs.Find("."); err == nil || !strings.Contains(err.Error(), "bad.pftrace: the file is empty") {
		t.Error(err)
	}
}

func TestSameClock(t *testing.T) {
	first := record.Run{Recorder: "gotrace", Host: "a", UnixOffset: 1e18}
	for _, c := range []struct {
		host  string
		later int64
		want  bool
	}{{"a", 0, true}, {"a", 6e6, true}, {"a", 60e9, false}, {"b", 0, false}} {
		second := record.Run{Recorder: "gotrace", Host: c.host, UnixOffset: first.UnixOffset + c.later}
		if runs.SameClock(&first, &second) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
