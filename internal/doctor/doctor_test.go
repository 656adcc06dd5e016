//go:build linux && amd64

package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/report"
)

type files = map[string]string

func TestMachines(t *testing.T) {
	const cpu, gpu = kfdNodes + "/0/properties", kfdNodes + "/2/properties"
	const mi300 = "simd_count 1216\nsimd_per_cu 4\ngfx_target_version 90402\ndrm_render_minor 128\n"
	const clocks = "/sys/devices/system/clocksource/clocksource0/"
	for name, c := range map[string]struct {
		files, env files
		denied     string
		want       []string
	}{
		"bare": {want: []string{"absent driver: there is no /dev/kfd.*--vgpu", "absent HIP", "absent driver: there is no /dev/nvidiactl"}},
		"working": {
			files: files{
				"/dev/kfd": "", "/dev/dri/renderD128": "", cpu: "simd_count 0", gpu: mi300, clocks + "current_clocksource": "tsc\n",
				kfdNodes + "/10/properties": "simd_count 440\nsimd_per_cu 4\ngfx_target_version 90010\ndrm_render_minor 129\n",
			},
			want: []string{"ok driver", "ok GPU 0: gfx942, 304 compute units", "absent GPU 1: gfx90a.*--device /dev/dri/renderD129", "ok clock"},
		},
		"not in the group": {
			files: files{"/dev/kfd": "", "/dev/dri/renderD128": "", gpu: mi300}, denied: "/dev/",
			want: []string{"fail driver: this user may not open /dev/kfd.*(usermod -aG|--group-add)", "fail GPU 0: .*renderD128"},
		},
		"container without devices": {files: files{gpu: mi300}, want: []string{"fail driver: .*--device /dev/kfd"}},
		"container without a GPU":   {files: files{"/dev/kfd": "", gpu: mi300}, want: []string{"fail GPU: .*--device /dev/dri"}},
		"damaged HIP in a virtual environment": {
			files: files{"/v/lib/python3.12/site-packages/torch/lib/libamdhip64.so": "x", "/opt/rocm-6.4.1/lib/librccl.so.1.0.60401": ""},
			env:   files{"VIRTUAL_ENV": "/v"},
			want:  []string{"warn HIP: .*torch/lib/libamdhip64.so cannot be read", "ok RCCL: 1.0.60401 at", "absent ROCTx"},
		},
		"slow clock": {
			files: files{clocks + "current_clocksource": "kvm-clock", clocks + "available_clocksource": "kvm-clock tsc"},
			want:  []string{"warn clock: .*kvm-clock.*echo tsc"},
		},
		"other tools": {
			env:  files{"HSA_TOOLS_LIB": "libother.so", "AMD_DIRECT_DISPATCH": "0"},
			want: []string{"warn HSA_TOOLS_LIB: .*libother.so", "warn AMD_DIRECT_DISPATCH"},
		},
		"NVIDIA without CUPTI": {
			files: files{"/dev/nvidiactl": "", "/etc/ld.so.conf.d/n.conf": "# the driver\n/n\n", "/n/libcuda.so.1": ""},
			want:  []string{"ok driver: .*/n/libcuda.so.1", "warn CUPTI"},
		},
		"CUPTI named wrongly": {
			files: files{"/dev/nvidiactl": "", "/usr/lib64/libcuda.so.1": ""}, env: files{"GOTRACE_CUPTI": "/x/libcupti.so"},
			want: []string{"fail CUPTI: GOTRACE_CUPTI names /x/libcupti.so"},
		},
		"NVIDIA without its libraries": {
			files: files{"/dev/nvidiactl": "", "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.12": ""},
			want:  []string{"fail driver: libcuda.so.1 is missing", "ok CUPTI: 12 at"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine{root: t.TempDir(), getenv: func(name string) string { return c.env[name] }}
			m.canUse = func(path string) bool { return c.denied == "" || !strings.Contains(path, c.denied) }
			for name, content := range c.files {
				path := m.path(name)
				if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o600) != nil || os.Chmod(path, 0o660) != nil {
					t.Fatal("cannot write", path)
				}
			}
			result := Result{OK: true}
			result.Add("", slices.Concat(m.amdDevices(), m.rocm(), m.settings(), m.nvidia(), []report.Check{m.clock()})...)
			var got string
			for _, check := range result.Sections[0].Checks {
				got += fmt.Sprintf("%s %s: %s; %s\n", check.Verdict, check.Subject, check.Finding, check.Remedy)
			}
			for _, want := range c.want {
				if !regexp.MustCompile("(?m)^" + want).MatchString(got) {
					t.Errorf("no line matches %q:\n%s", want, got)
				}
			}
			if fails := strings.HasPrefix(c.want[0], "fail"); result.OK == fails {
				t.Errorf("OK is %v:\n%s", result.OK, got)
			}
		})
	}
}
