//go:build linux && amd64

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"gotrace/internal/rocmtest"
)

// A contest times several ways of doing one thing in turn, and reports their medians.
type contest map[string][]float64

func (c contest) add(b *testing.B, name, printed string, per float64) {
	var value float64
	if _, err := fmt.Sscan(printed, &value); err != nil {
		b.Fatal(printed, err)
	}
	c[name] = append(c[name], value/per)
}

func (c contest) median(name string) float64 {
	slices.Sort(c[name])
	return c[name][len(c[name])/2]
}

func (c contest) report(b *testing.B, unit, traced string) {
	b.ReportMetric(0, "ns/op")
	for name := range c {
		b.ReportMetric(c.median(name), name+"-"+unit)
	}
	b.ReportMetric(c.median(traced)/c.median("untraced"), "x-untraced")
}

// BenchmarkSched has two threads hand a byte to and fro on one CPU, and gives their CPU time.
func BenchmarkSched(b *testing.B) {
	c, command := contest{}, []string{threadsProgram(b), "10000"}
	for b.Loop() {
		c.add(b, "untraced", untracedOnHost.Run(b, command...).Stdout, 1)
		c.add(b, "sched", hostJob(b, "+sched", "--strict").Run(b, command...).Stdout, 1)
		c.add(b, "stacks", hostJob(b, "+stacks", "--strict").Run(b, command...).Stdout, 1)
	}
	c.report(b, "ns/switch", "sched")
}

// BenchmarkStacks gives the CPU time of a loop that only computes.
func BenchmarkStacks(b *testing.B) {
	c, command := contest{}, []string{hotProgram(b, "-fno-omit-frame-pointer"), "100"}
	for b.Loop() {
		c.add(b, "untraced", untracedOnHost.Run(b, command...).Stdout, 1e6)
		c.add(b, "stacks", hostJob(b, "+stacks", "--strict").Run(b, command...).Stdout, 1e6)
	}
	c.report(b, "ms", "stacks")
}

// BenchmarkAttach gives the CPU time of hipGetDevice, and how long gotrace takes to come and to go.
func BenchmarkAttach(b *testing.B) {
	const calls = 50_000
	c, waits, order := contest{}, contest{}, fmt.Sprint(calls)
	s, recorded := startTarget(b, rocmtest.Newest, rocmtest.Job{Untraced: true}), startTarget(b, rocmtest.Newest, rocmtest.Job{})
	for b.Loop() {
		c.add(b, "untraced", s.order(order), calls)
		c.add(b, "recorded", recorded.order(order), calls)
		start := time.Now()
		a := s.attach()
		waits["attach"] = append(waits["attach"], time.Since(start).Seconds())
		c.add(b, "attached", s.order(order), calls)
		start = time.Now()
		a.signal(syscall.SIGINT)
		a.end()
		waits["detach"] = append(waits["detach"], time.Since(start).Seconds())
	}
	s.finish()
	recorded.finish()
	c.report(b, "ns/call", "attached")
	for name := range waits {
		b.ReportMetric(1000*waits.median(name), name+"-ms")
	}
}
