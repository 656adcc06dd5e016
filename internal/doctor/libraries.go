//go:build linux && amd64

package doctor

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/internal/report"
	"gotrace/internal/symbols"
	"gotrace/tracer/hip"
)

const hipLibrary = "libamdhip64.so*"

// A library is the path of one, with links resolved.
type library string

func (l library) String() string {
	if version := symbols.VersionIn(string(l)); version != "" {
		return version + " at " + string(l)
	}
	return string(l)
}

// folders returns patterns for where libraries may be: first where the user
// has pointed, then where the loader looks, then where installers put them.
func (m machine) folders() []string {
	folders := filepath.SplitList(m.getenv("LD_LIBRARY_PATH"))
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX", "ROCM_PATH", "CUDA_HOME", "CUDA_PATH"} {
		if prefix := m.getenv(name); prefix != "" {
			for _, below := range []string{
				"lib/python*/site-packages/torch/lib", "lib/python*/site-packages/nvidia/*/lib", "lib", "lib64", "extras/CUPTI/lib64",
			} {
				folders = append(folders, filepath.Join(prefix, below))
			}
		}
	}
	lists, _ := filepath.Glob(m.path("/etc/ld.so.conf.d/*.conf"))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for line := range strings.Lines(string(data)) {
			if strings.HasPrefix(line, "/") {
				folders = append(folders, strings.TrimSpace(line))
			}
		}
	}
	return append(folders, "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/opt/rocm/lib", "/opt/rocm-*/lib",
		"/usr/local/cuda/lib64", "/usr/local/cuda/extras/CUPTI/lib64")
}

// find returns each copy of a library once, the likeliest to be used first.
func (m machine) find(patterns ...string) (found []library) {
	for _, folder := range m.folders() {
		folder, _ = filepath.Abs(folder)
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(m.path(filepath.Join(folder, pattern)))
			for _, path := range paths {
				path, err := filepath.EvalSymlinks(path)
				if info, _ := os.Stat(path); err == nil && info != nil && info.Mode().IsRegular() && !slices.Contains(found, library(path)) {
					found = append(found, library(path))
				}
			}
		}
	}
	return found
}

func (m machine) rocm() (checks []report.Check) {
	for _, l := range m.find(hipLibrary) {
		checks = append(checks, checkHIP(l))
	}
	if len(checks) == 0 {
		return []report.Check{subject("HIP").is(report.Absent, "not in the usual places; a program may bring its own",
			"install ROCm (on Debian: apt install libamdhip64-dev), or set ROCM_PATH")}
	}
	for _, part := range []struct {
		subject
		patterns []string
		without  string
	}{
		{"HSA", []string{"libhsa-runtime64.so*"}, "HIP needs it, and may find it by a path of its own"},
		{"ROCTx", []string{"libroctx64.so*", "librocprofiler-sdk-roctx.so*"}, "only programs that set markers need it"},
		{"RCCL", []string{"librccl.so*"}, "only programs that use collectives need it"},
	} {
		found := m.find(part.patterns...)
		if len(found) == 0 {
			checks = append(checks, part.is(report.Absent, "not in the usual places; "+part.without, ""))
		}
		for _, l := range found {
			checks = append(checks, part.ok("%v", l))
		}
	}
	return checks
}

func checkHIP(l library) report.Check {
	const s = subject("HIP")
	var exported []elf.Symbol
	file, err := elf.Open(string(l))
	if err == nil {
		defer file.Close()
		exported, err = file.DynamicSymbols()
	}
	if err != nil {
		return s.is(report.Warn, fmt.Sprintf("%v cannot be read as a library: %v", l, err), "install it again")
	}
	if missing := hip.Untraced(exported); len(missing) > 0 {
		return s.is(report.Warn, fmt.Sprintf("%v has %d functions that pass through untraced, such as %s", l, len(missing), missing[0]),
			"upgrade gotrace; their GPU work is still recorded")
	}
	return s.ok("%v; every function is traced", l)
}

// settings warns of variables that spoil a trace.
func (m machine) settings() (checks []report.Check) {
	for _, name := range []string{"HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"} {
		if tool := m.getenv(name); tool != "" {
			checks = append(checks, subject(name).is(report.Warn, "another tool, "+tool+", would share the runtime's hooks", "unset "+name))
		}
	}
	if m.getenv("AMD_DIRECT_DISPATCH") == "0" {
		checks = append(checks, subject("AMD_DIRECT_DISPATCH").is(report.Warn,
			"HIP would submit from a thread of its own, so kernels get no arrow from their launch", "unset AMD_DIRECT_DISPATCH"))
	}
	return checks
}
