//go:build linux && amd64

package doctor

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"gotrace/internal/agent"
	"gotrace/internal/clock"
	"gotrace/internal/report"
)

// valueIn returns what follows key on the line of text that starts with it.
func valueIn(text, key string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key); ok {
			return strings.Trim(value, " \t\n\"")
		}
	}
	return ""
}

func (m machine) system() report.Check {
	return subject("system").ok("%s, Linux %s, %d CPUs", cmp.Or(valueIn(m.text("/etc/os-release"), "PRETTY_NAME="), "unknown distribution"),
		m.text("/proc/sys/kernel/osrelease"), runtime.NumCPU())
}

func (m machine) clock() report.Check {
	const s = subject("clock")
	const folder = "/sys/devices/system/clocksource/clocksource0/"
	source := m.text(folder + "current_clocksource")
	switch {
	case m.getenv("GOTRACE_CLOCK") == "boottime":
		return s.is(report.Warn, "GOTRACE_CLOCK asks for clock_gettime, which makes each call dearer", "unset GOTRACE_CLOCK")
	case source == "tsc":
		return s.ok("the CPU's counter (tsc); timing a call takes %.0f ns", clock.FloorNS())
	}
	remedy := "none is needed; times are as exact"
	if strings.Contains(" "+m.text(folder+"available_clocksource")+" ", " tsc ") {
		remedy = "as root: echo tsc >" + folder + "current_clocksource"
	}
	return s.is(report.Warn, fmt.Sprintf("the kernel keeps time by %s, so gotrace uses clock_gettime, which makes each call dearer",
		cmp.Or(source, "an unknown source")), remedy)
}

// tryLibrary unpacks an embedded library as record does, and preloads it into
// a shell. It returns the folder, which is "" if the library stayed in memory.
func tryLibrary(name string) (folder string, err error) {
	scratch, err := os.MkdirTemp("", "gotrace-")
	if err != nil {
		if scratch, err = os.MkdirTemp("/dev/shm", "gotrace-"); err != nil {
			return "", err
		}
	}
	defer os.RemoveAll(scratch)
	installer := agent.NewInstaller(scratch)
	defer installer.Close()
	entry, err := installer.Install(name)
	if err != nil {
		return "", err
	}
	shell := exec.Command("/bin/sh", "-c", ":")
	shell.Env = []string{"LD_PRELOAD=" + entry}
	if out, err := shell.CombinedOutput(); len(out) > 0 {
		return "", fmt.Errorf("it does not load: %s", strings.TrimSpace(string(out)))
	} else if err != nil {
		return "", fmt.Errorf("a shell does not run with it: %w", err)
	}
	if strings.HasPrefix(entry, scratch) {
		return "", nil
	}
	folder, _, _ = strings.Cut(entry, "/$PLATFORM")
	return folder, nil
}

func checkAgent() report.Check {
	const s = subject("agent")
	const remedy = "set XDG_CACHE_HOME to a writable folder that allows programs"
	switch folder, err := tryLibrary(agent.Agent); {
	case err != nil:
		return s.is(report.Fail, err.Error(), remedy+"; the agent needs glibc 2.17 or later")
	case folder == "":
		return s.is(report.Warn, "it loads from memory, so programs that start after the recording has ended print a loader error", remedy)
	default:
		return s.ok("loads from %s", folder)
	}
}

func (m machine) softwareGPU() report.Check {
	const s = subject("software GPU")
	if _, err := tryLibrary(agent.SoftwareGPU); err != nil {
		return s.is(report.Warn, err.Error(), "--vgpu needs glibc 2.31 or later")
	}
	if len(m.find(hipLibrary)) == 0 {
		return s.ok("loads; --vgpu works for a gfx90a program that brings its own HIP")
	}
	return s.ok("loads; --vgpu runs programs built for gfx90a")
}
