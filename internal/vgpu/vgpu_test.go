//go:build linux && amd64

package vgpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

// run runs a program with no tracer, and checks that each queue's packets are in order and never overlap.
func run(t *testing.T, env []string, command ...string) (*rocmtest.Run, []rocmtest.Packet) {
	t.Helper()
	r := rocmtest.Job{Untraced: true, Env: env}.Run(t, command...)
	log, last := r.Truth(), map[[2]int]rocmtest.Packet{}
	for _, p := range log {
		before, follows := last[[2]int{p.PID, p.Queue}]
		if p.End < p.Begin || p.Name == "<unknown>" || follows && (p.Index <= before.Index || p.Begin < before.End) {
			t.Fatalf("%+v follows %+v", p, before)
		}
		last[[2]int{p.PID, p.Queue}] = p
	}
	return r, log
}

func TestKernelsLastAsAsked(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		more := r.Build(t, "testdata/hip_more.hip")
		a, b := rocmtest.CodeObject(t, "testdata/module.hip"), rocmtest.CodeObject(t, "testdata/module.hip", "-DNAME=module_spin_b")
		for want, command := range map[string][]string{
			"map[_Z4spinm 100ms on 0:1 _Z4spinm 30ms on 0:1]":                     {r.Build(t, "testdata/hip_basic.hip")},
			"map[_Z4spinm 11µs on 0:5 _Z4spinm 12µs on 0:5 _Z4spinm 13µs on 0:5]": {more, "graph"},
			"map[_Z4spinm 21.001µs on 1:1 _Z4spinm 21µs on 0:1]":                  {more, "peer"},
			"map[module_spin_a 31µs on 0:1 module_spin_b 31.001µs on 0:1]":        {more, "module", a, b},
			"map[_Z4spinm 20ms on 0:1 _Z4spinm 41µs on 0:2]":                      {more, "forks"},
		} {
			_, log := run(t, []string{"VGPU_COUNT=2"}, command...)
			got := map[string]int{}
			for _, p := range log {
				if strings.Contains(p.Name, "spin") {
					got[fmt.Sprint(p.Name, " ", p.End.Sub(p.Begin), " on ", p.GPU)]++
				}
			}
			if fmt.Sprint(got) != want {
				t.Errorf("%v ran %v, want %s", command[1:], got, want)
			}
		}
	})
}

func TestTheRuntimeReportsTheLogsTimesUnderDrift(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		program := r.Build(t, "testdata/hsa_plain.c")
		out, log := run(t, []string{"VGPU_CLOCK_DRIFT_PPM=500"}, program, rocmtest.CodeObject(t, "testdata/module.hip"))
		matched := 0
		for line := range strings.Lines(out.Stdout) {
			var signal uint64
			var start, end record.Time
			if _, err := fmt.Sscanf(line, "dispatch %d %d %d", &signal, &start, &end); err == nil && slices.ContainsFunc(log, func(p rocmtest.Packet) bool {
				return p.Signal == signal && max(p.Begin.Sub(start).Abs(), p.End.Sub(end).Abs()) <= 200 // five ticks
			}) {
				matched++
			}
		}
		if matched != 200 {
			t.Errorf("%d of 200 dispatches have the log's times", matched)
		}
	})
}

// The programs check their own results.
func TestMemoryFeaturesAndFaults(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for _, scenario := range []string{"managed", "scratch", "ipc"} {
			run(t, []string{"VGPU_SCRATCH=1", "HSA_ENABLE_IPC_MODE_LEGACY=0"}, r.Build(t, "testdata/hip_memory.hip"), scenario)
		}
		program, code := r.Build(t, "testdata/hsa_plain.c"), rocmtest.CodeObject(t, "testdata/module.hip")
		run(t, nil, program, code, "reject")
		if out := (rocmtest.Job{Untraced: true, Status: 134}).Run(t, program, code, "fault"); !strings.Contains(out.Stderr, "Memory access fault by GPU") {
			t.Errorf("no fault was reported:\n%s", out.Stderr)
		}
	})
}

func TestABadSettingIsRefused(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"VGPU_COUNT=9", "VGPU_FAULT=worse"} {
		job := rocmtest.Job{Untraced: true, Env: []string{setting}, Status: 2}
		if out := job.Run(t, rocmtest.Oldest.Build(t, "testdata/hip_more.hip"), "graph"); !strings.Contains(out.Stderr, setting+": want") {
			t.Errorf("%s: %s", setting, out.Stderr)
		}
	}
}
