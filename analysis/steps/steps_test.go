package steps_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotrace/analysis/steps"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// training has four steps. A second thread launches each step's kernel, which
// runs during the step after and comes first in the file.
func training(sink record.Sink) (*record.Run, error) {
	p := &record.Process{}
	main, worker, stream := &record.Track{Process: p}, &record.Track{Process: p, ID: 1}, &record.Track{Kind: record.StreamTrack, Process: p}
	var events tracetest.Events
	for i := range record.Time(4) {
		id := record.CorrelationID(i + 1)
		events = append(events,
			record.Event{Category: record.Kernel, Name: fmt.Sprint("k", i), Track: stream, Start: 100*i + 120, End: 100*i + 130, Correlation: id},
			record.Event{Category: record.HIP, Track: worker, Start: 100*i + 10, End: 100*i + 11, Correlation: id},
			record.Event{Category: record.Marker, Name: fmt.Sprint("step#", i), Track: main, Start: 100 * i, End: 100*i + 80},
			record.Event{Category: record.Marker, Name: "stepper", Track: main, Start: 100*i + 85, End: 100*i + 90})
	}
	return &record.Run{}, events.Send(sink)
}

func TestWorkBelongsToTheStepThatLaunchedIt(t *testing.T) {
	s, err := steps.Select(training, "step", 2)
	if err != nil {
		t.Fatal(err)
	}
	var kept tracetest.Events
	if _, err := training(s.Filter(&kept)); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range kept {
		names = append(names, e.Name)
	}
	if s.Count != 2 || s.MeanNS != 80 || !slices.Equal(names, []string{"k2", "", "step#2", "k3", "", "step#3"}) {
		t.Errorf("%d steps of %v ns: %q", s.Count, s.MeanNS, names)
	}
}

func TestNoStepsIsAnError(t *testing.T) {
	if _, err := steps.Select(training, "epoch", 0); err == nil || !strings.Contains(err.Error(), `["step" "stepper"]`) {
		t.Error(err)
	}
	if _, err := steps.Select(training, "step", 4); err == nil || !strings.Contains(err.Error(), "leaves none") {
		t.Error(err)
	}
}
