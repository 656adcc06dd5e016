package flight

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	process = &record.Process{PID: 1, Rank: record.NoRank}
	thread  = &record.Track{Kind: record.ThreadTrack, Process: process, Nested: true}
)

func span(category record.Category, name string, start, end record.Time) *record.Event {
	return &record.Event{Category: category, Name: name, Track: thread, Start: start, End: end}
}

func replay(t interface{ Fatal(...any) }, s *Snapshot) (events tracetest.Events) {
	if err := s.Replay(&events); err != nil {
		t.Fatal(err)
	}
	return events
}

func nothingUnfinished(record.Sink) {}

func TestASnapshotHasAllThatEndedInItsWindow(t *testing.T) {
	tracetest.Check(t, func(t *rapid.T) {
		last, limit := rapid.IntRange(1, 20_000).Draw(t, "last"), rapid.IntRange(500, 20_000).Draw(t, "limit")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		b, now := NewBuffer(time.Duration(last), limit), record.Time(100)
		var ends []record.Time
		for i := range rapid.IntRange(0, 1500).Draw(t, "events") {
			now += record.Time(random.IntN(20))
			end := now - record.Time(random.IntN(50)) // events come a little out of order
			ends = append(ends, end)
			_ = b.Write(span(record.HIP, fmt.Sprint(i, " ", random.Uint64()), end-10, end))
			if i%100 == 0 {
				b.Expire(now)
			}
			if b.bytes > limit && len(b.blocks) > 1 {
				t.Fatalf("%d bytes held, of %d", b.bytes, limit)
			}
		}
		s, want := b.Snapshot(0, now, nothingUnfinished), 0
		for _, end := range ends {
			if end >= s.Start {
				want++
			}
		}
		if full := max(now-record.Time(last), 0); s.Shortened != (s.Start > full) || s.Start < full {
			t.Fatalf("the window starts at %d, not %d; shortened %v", s.Start, full, s.Shortened)
		}
		if got := len(replay(t, s)); got != want {
			t.Fatalf("%d events in %v, want %d", got, s.Window, want)
		}
	})
}

func TestClippedSpansStillNestAndCountersKeepTheirValues(t *testing.T) {
	memory := &record.Track{Kind: record.CounterTrack, Process: process, Name: "memory"}
	b := NewBuffer(100, 1<<20)
	for at := range record.Time(3) {
		_ = b.Write(&record.Event{Kind: record.Counter, Category: record.Memory, Name: "memory", Track: memory, Start: at, End: at, Value: float64(at)})
		b.seal()
	}
	if b.Expire(1000); len(b.blocks) != 0 || b.bytes != 0 {
		t.Errorf("%d blocks of %d bytes outlasted their time", len(b.blocks), b.bytes)
	}
	_ = b.Write(span(record.Marker, "inner", 20, 950))
	s := b.Snapshot(0, 1000, func(sink record.Sink) { _ = sink.Write(span(record.Marker, "outer", 10, 1000)) })
	_ = b.Write(span(record.Marker, "later", 1001, 1002))
	var got []string
	for _, e := range replay(t, s) {
		got = append(got, fmt.Sprint(e.Name, " ", e.Start, "-", e.End, " ", e.Flags == record.Clipped, " ", e.Value))
	}
	if want := "inner 899-950 true 0, outer 898-1000 true 0, memory 900-900 false 2"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestCountersOfEndedProcessesDoNotPileUp(t *testing.T) {
	b := NewBuffer(1, 1<<20)
	for at := range record.Time(3 * maxCounters) {
		_ = b.Write(&record.Event{Kind: record.Counter, Track: &record.Track{Process: process}, Start: at, End: at})
		if at%1000 == 0 {
			b.seal()
			b.Expire(at + 2)
		}
	}
	if n := len(b.before); n == 0 || n > maxCounters {
		t.Errorf("%d counters are remembered", n)
	}
}

func TestTriggers(t *testing.T) {
	const ms = record.Time(time.Millisecond)
	for _, c := range []struct {
		text  string
		event *record.Event
		want  bool
	}{
		{"range:decode>200ms", span(record.Marker, "decode", 0, 200*ms+1), true},
		{"range:decode>200ms", span(record.Marker, "decode", 0, 200*ms), false},
		{"range:decode>200ms", span(record.Marker, "decoder", 0, 900*ms), false},
		{"range:decode>200ms", span(record.GPUMarker, "decode", 0, 900*ms), false},
		{"range: aten::mm > 1s", span(record.Marker, "aten::mm", 0, 1001*ms), true},
		{"call:hipMalloc>1ms", span(record.HIP, "hipMalloc", 0, 2*ms), true},
		{"call:hipMalloc>1ms", span(record.Marker, "hipMalloc", 0, 2*ms), false},
		{"kernel:gemm<float>>1ms", span(record.Kernel, "void gemm<float>(float*)", 0, 2*ms), true},
		{"kernel:gemm<float>>1ms", span(record.Kernel, "void gemm<int>(int*)", 0, 2*ms), false},
	} {
		if trigger, err := ParseTrigger(c.text); err != nil || trigger.Matches(c.event) != c.want {
			t.Errorf("%s on %s of %v: want %v; %v", c.text, c.event.Name, c.event.Duration(), c.want, err)
		}
	}
	for _, text := range []string{"", "decode>1s", "range:decode", "range:>1s", "kernel: >1s", "copy:a>1s", "range:a>200", "range:a>-1s"} {
		if _, err := ParseTrigger(text); err == nil {
			t.Errorf("%q passed for a condition", text)
		}
	}
}

func FuzzParseTrigger(f *testing.F) {
	f.Add("range:decode>200ms")
	f.Add("kernel:a<b>>1h")
	f.Fuzz(func(t *testing.T, text string) {
		trigger, err := ParseTrigger(text)
		if err != nil {
			return
		}
		again, err := ParseTrigger(fmt.Sprintf("%s:%s>%v", trigger.kind, trigger.name, trigger.longer))
		if err != nil || again != trigger || trigger.name == "" || trigger.longer < 0 {
			t.Errorf("%q gave %+v, and that gives %+v, %v", text, trigger, again, err)
		}
	})
}
