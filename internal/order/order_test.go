package order

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gotrace/internal/tracetest"
	"gotrace/record"
)

func through(t testing.TB, memory int, events tracetest.Events) (got tracetest.Events) {
	t.Helper()
	s := New(memory)
	defer s.Close()
	if err := errors.Join(events.Send(s), s.Drain(&got)); err != nil {
		t.Fatal(err)
	}
	return got
}

func sorted(events tracetest.Events) tracetest.Events {
	return slices.SortedStableFunc(slices.Values(events), func(a, b record.Event) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
	})
}

func TestOrderIsStableAndLossless(t *testing.T) {
	tracetest.Check(t, func(r *rapid.T) {
		events := append(tracetest.Events{{Caused: 1, Correlation: 1}}, tracetest.Any().Draw(r, "events")...)
		memory := rapid.SampledFrom([]int{2, 2000, 0}).Draw(r, "memory")
		if diff := tracetest.Diff(sorted(events), through(t, memory, events)); diff != "" {
			r.Fatal(diff)
		}
	})
}

func TestManyRunsLeaveNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	random := rand.New(rand.NewPCG(1, 1))
	events := make(tracetest.Events, 2*fanIn*fanIn+fanIn+3) // one run each: two levels of merging
	for i := range events {
		events[i] = record.Event{Start: record.Time(random.IntN(100)), Value: float64(i)}
	}
	want, got := sorted(events), through(t, 2, events)
	if !slices.EqualFunc(want, got, func(a, b record.Event) bool { return a.Value == b.Value }) {
		t.Error("the events are not in stable order")
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	t.Setenv("TMPDIR", dir+"/none")
	if err := events.Send(New(2)); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("without a folder to spill to: %v", err)
	}
}

func TestLinksImportedEvents(t *testing.T) {
	want := tracetest.Events{
		{Category: record.Kernel, Name: "launched before the window", Start: 1, Correlation: 3},
		{Category: record.CUDA, Name: "graph launch", Start: 2, Correlation: 7, Caused: 3},
		{Category: record.CUDA, Name: "the driver call inside it", Start: 3, Correlation: 7},
		{Category: record.HIP, Name: "no work", Start: 4, Correlation: 5},
		{Category: record.Kernel, Start: 5, Correlation: 7},
		{Category: record.Copy, Start: 6, Correlation: 7, Ordinal: 1},
		{Category: record.Kernel, Start: 7, Correlation: 7, Ordinal: 2},
		{Category: record.Kernel, Name: "on a skewed clock", Start: 8, Correlation: 6},
		{Category: record.HIP, Start: 9, Correlation: 6, Caused: 1},
	}
	var imported tracetest.Events
	for _, e := range slices.Backward(want) {
		e.Caused, e.Ordinal = 0, 0
		imported = append(imported, e)
	}
	recorded := slices.Clone(want[1:7])
	recorded[3].Ordinal, recorded[5].Ordinal = 2, 0
	backwards := slices.Clone(recorded)
	slices.Reverse(backwards)
	for _, memory := range []int{0, 2} {
		if diff := tracetest.Diff(want, through(t, memory, imported)); diff != "" {
			t.Error(diff)
		}
		if diff := tracetest.Diff(recorded, through(t, memory, backwards)); diff != "" {
			t.Errorf("links that were there changed:\n%s", diff)
		}
	}
}

func BenchmarkOrder(b *testing.B) {
	s := New(0)
	defer s.Close()
	before := tracetest.CPUTime()
	if err := errors.Join(tracetest.Launches(b.N, s), s.Drain(record.SinkFunc(func(*record.Event) error { return nil }))); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(tracetest.CPUTime()-before)/float64(b.N*tracetest.EventsPerLaunch), "cpu-ns/event")
}
