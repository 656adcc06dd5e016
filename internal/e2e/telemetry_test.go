//go:build linux && amd64

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func TestOccupancyFollowsTheLaunch(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{}.Run(t, rocmtest.Newest.Build(t, "testdata/counted.hip"), "1", "1", "1")
	var got []string
	for _, k := range summaryOfFile(t, run.TracePath).Kernels.ByName {
		got = append(got, fmt.Sprint(k.LDS, " ", k.Occupancy, " ", k.OccupancyLimit))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"0 8 none", "32768 2 LDS"}) {
		t.Errorf("LDS, occupancy and limit: %q", got)
	}
}

func TestTelemetryOfTheGPUThatIsUsed(t *testing.T) {
	t.Parallel()
	program := steeredProgram(t, rocmtest.Newest)
	pci := rocmtest.Job{Flags: []string{"--vgpu=2"}, Env: []string{"HIP_VISIBLE_DEVICES=1"}, Stdin: "launch 1\nsync\n"}.Run(t, program).Trace().Devices[0].PCI
	var traces []string
	for _, megahertz := range []int{1700, 1200} {
		root := t.TempDir()
		write := func(path string, value int) {
			path = filepath.Join(root, "bus/pci/drivers/amdgpu", path)
			if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, fmt.Appendln(nil, value), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		write("0000:ff:00.0/hwmon/hwmon0/freq1_input", 5e6)
		write(pci+"/hwmon/hwmon3/freq1_input", megahertz*1e6)
		write(pci+"/hwmon/hwmon3/power1_average", 91e6)
		s := steer(t, rocmtest.Newest, rocmtest.Job{
			Flags: []string{"--vgpu=2", "--trace", "+telemetry"}, Env: []string{"GOTRACE_SYSFS=" + root, "HIP_VISIBLE_DEVICES=1"},
		})
		s.do("launch 10", "sync")
		sampled := func(want string) func() bool {
			return func() bool {
				var values []string
				for _, e := range rocmtest.ReadTrace(t, s.ctl("dump").File).Of(record.Telemetry) {
					values = append(values, fmt.Sprint("GPU ", e.Track.Device.Index, " ", e.Track.Name, " ", e.Value, " ", e.Track.Unit))
				}
				slices.Sort(values)
				return strings.Join(slices.Compact(values), ", ") == fmt.Sprint(want, ", GPU 0 Shader clock ", megahertz, " MHz")
			}
		}
		pollUntil(t, "the sensors are read", sampled("GPU 0 Power 91 W"))
		write(pci+"/hwmon/hwmon3/power1_average", 412_500_000)
		pollUntil(t, "they are read again", sampled("GPU 0 Power 412.5 W, GPU 0 Power 91 W"))
		if trace := s.quit(); !trace.Complete() {
			t.Error(s.Stderr)
		}
		mustSay(t, s.Stderr, "no sensors on GPU "+pci+" for: Memory clock, Power cap, Edge temperature")
		traces = append(traces, s.TracePath)
	}
	diff := rocmtest.Job{Untraced: true, NoGPU: true, Status: rocmtest.AnyStatus}.Run(t, rocmtest.Gotrace(t), "diff", traces[0], traces[1])
	mustSay(t, diff.Stdout, "clock", "MHz")
}
