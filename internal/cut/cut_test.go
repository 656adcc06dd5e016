package cut_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gotrace/internal/cut"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	process = &record.Process{PID: 7, Name: "secretapp", Host: "gpu17.corp.example", Rank: 2}
	thread  = &record.Track{Process: process, ID: 7, Name: "secretapp"}
	stream  = &record.Track{Kind: record.StreamTrack, Process: process, Device: &record.Device{Model: "MI300X", PCI: "0000:c1:00.0"}}
	memory  = &record.Track{Kind: record.CounterTrack, Process: process, Name: "memory"}
)

type trace tracetest.Events

func (t trace) Scan(sink record.Sink) (*record.Run, error) {
	return &record.Run{Launches: 10, Launched: 9}, tracetest.Events(t).Send(sink)
}

func TestSlowestRange(t *testing.T) {
	span := func(c record.Category, track *record.Track, name string, start, end record.Time, id record.CorrelationID) record.Event {
		return record.Event{Category: c, Track: track, Name: name, Start: start, End: end, Correlation: id}
	}
	events := trace{
		{Category: record.Marker, Track: thread, Name: "epoch", Start: 100, End: 900, Flags: record.Unfinished},
		span(record.Marker, thread, "step 1", 100, 200, 0), span(record.Marker, thread, "step 2", 200, 400, 0),
		span(record.Marker, thread, "step 3", 400, 500, 0), span(record.Marker, thread, "step 4", 500, 600, 0),
		span(record.Kernel, stream, "early", 150, 250, 1), span(record.Kernel, stream, "late", 700, 710, 2), span(record.Kernel, stream, "later", 710, 720, 3),
		span(record.HIP, thread, "launch", 390, 395, 2),
		{Kind: record.Counter, Track: memory, Name: "new", Start: 120, End: 120}, {Kind: record.Counter, Track: memory, Name: "old", Start: 110, End: 110},
	}
	survey, err := cut.NewSurvey(events, "step")
	if err != nil {
		t.Fatal(err)
	}
	if wide, err := survey.Slowest(1); err != nil || wide != (record.Window{Start: 100, End: 500}) {
		t.Errorf("with one on each side: %v, %v", wide, err)
	}
	window, err := survey.Slowest(0)
	c := cut.New(window)
	var got []string
	sink := record.SinkFunc(func(e *record.Event) error {
		got = append(got, fmt.Sprint(e.Name, " ", e.Start, e.End, e.Flags))
		return nil
	})
	original := append(trace{}, events...)
	if err := errors.Join(err, c.Follow(events), tracetest.Events(events).Send(c.Filter(c.Clip(sink))), c.Finish(sink, survey.Run)); err != nil {
		t.Fatal(err)
	}
	want := []string{"epoch 200 400 16", "step 2 200 400 0", "early 150 250 0", "late 700 710 0", "launch 390 395 0", "new 200 200 0"}
	wantRun := &record.Run{Start: 150, End: 710, Windows: []record.Window{window}, Launches: 3, Launched: 2}
	if diff := cmp.Diff(want, got) + cmp.Diff(wantRun, survey.Run); diff != "" {
		t.Error(diff)
	}
	survey, _ = cut.NewSurvey(original, "stp")
	if _, err := survey.Slowest(0); err == nil || !strings.Contains(err.Error(), `it has ["step" "epoch"]`) {
		t.Errorf("an unknown range: %v", err)
	}
}

func TestRedact(t *testing.T) {
	run := &record.Run{
		Command: []string{"secretapp", "--token=secret"}, Host: process.Host, Env: map[string]string{"A": "secret"}, Job: "secret",
		Processes: []record.Process{*process}, Devices: []record.Device{*stream.Device},
		Libraries: []record.Library{{Name: "HIP", Version: "6.3", Path: "/home/ada/lib.so"}},
		Gaps:      []string{"On gpu17, /home/ada/lib.so could not hook 0000:c1:00.0."},
	}
	text := func(name, value string) record.Arg { return record.Arg{Name: name, Value: record.String(value)} }
	events := tracetest.Events{
		{Category: record.HIP, Track: thread, Name: "hipModuleLoad", Args: []record.Arg{text("fname", "secret.co"), text("image", "/home/my ada/k"), text("result", "hipSuccess")}},
		{Category: record.Operator, Track: thread, Name: "ada/model.py(12): forward"},
		{Category: record.Marker, Track: thread, Name: `load "C:\ada\x" and ~/ada on gpu17.corp.example`},
		{Category: record.Marker, Track: thread, Name: "layer0/moe"},
		{Category: record.Kernel, Track: stream, Name: "div<operator /(int)>"},
	}
	r := cut.NewRedactor(run)
	var got tracetest.Events
	if err := events.Send(r.Sink(&got)); err != nil {
		t.Fatal(err)
	}
	stored, err := json.Marshal([]any{got, r.Run(run)})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range got {
		names = append(names, fmt.Sprint(e.Name, e.Args))
	}
	want := []string{"hipModuleLoad[{image <path>} {result hipSuccess}]", "<path>(12): forward[]", `load "<path>" and <path> on host-1[]`, "layer0/moe[]", "div<operator /(int)>[]"}
	if diff := cmp.Diff(want, names); diff != "" {
		t.Error(diff)
	}
	for _, private := range []string{"secret", "ada", "gpu17", "corp", "c1:00"} {
		if strings.Contains(string(stored), private) {
			t.Errorf("%q is still in %s", private, stored)
		}
	}
	if clean := r.Run(run); clean.Complete() || clean.Processes[0].Rank != 2 || clean.Devices[0].Model != "MI300X" {
		t.Errorf("too much is gone from %+v", clean)
	}
}
