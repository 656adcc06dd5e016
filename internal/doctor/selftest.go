//go:build linux && amd64

package doctor

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"gotrace/internal/report"
	"gotrace/record"
)

// workload is a program that scripts/build-probes builds from the source beside it.
//
//go:embed workload/workload
var workload []byte

const reportThis = "report this, with the output of 'gotrace doctor --self-test --markdown'"

// SelfTest records the built-in workload, and adds how the trace compares with
// what HIP said. It takes the user's home folder out of the whole result, which
// is meant to be posted.
func (r *Result) SelfTest(softwareGPUs int) {
	m := thisMachine()
	defer r.hide(m.getenv("HOME"), "~")
	const title, s = "Self-test", subject("workload")
	hip := m.find(hipLibrary)
	switch {
	case len(hip) == 0:
		r.Add(title, s.is(report.Fail, "there is no HIP to run it on", "install ROCm, or set LD_LIBRARY_PATH to the folder of a libamdhip64.so"))
		return
	case softwareGPUs == 0 && !m.exists("/dev/kfd"):
		r.Add(title, s.is(report.Fail, "there is no AMD GPU to run it on", "add --vgpu to try it on the software GPU"))
		return
	}
	// The program stays in memory, so that no folder has to allow programs.
	fd, err := unix.MemfdCreate("self-test", unix.MFD_CLOEXEC)
	program := os.NewFile(uintptr(fd), "self-test")
	if err == nil {
		defer program.Close()
		_, err = program.Write(workload)
	}
	var (
		events []*record.Event
		output strings.Builder
		run    *record.Run
	)
	if err == nil {
		keep := record.SinkFunc(func(e *record.Event) error { events = append(events, new(e.Clone())); return nil })
		run, err = recordInto(keep, softwareGPUs, []string{"/proc/self/fd/0", string(hip[0])}, func(cmd *exec.Cmd) {
			cmd.Stdin, cmd.Stdout = program, &output
		})
	}
	if err != nil {
		r.Add(title, s.is(report.Fail, err.Error(), ""))
		return
	}
	checks := checkRun(run, reportThis)
	var accounts []account
	for line := range strings.Lines(output.String()) {
		var a account
		if json.Unmarshal([]byte(line), &a) == nil && len(a.Timed) > 0 {
			accounts = append(accounts, a)
		} else if line = strings.TrimSpace(line); line != "" && line[0] != '{' {
			checks = append(checks, s.is(report.Warn, line, ""))
		}
	}
	for _, e := range events {
		if e.Flags&record.Unfinished != 0 && e.Category.IsCall() {
			checks = append(checks, s.is(report.Fail, "it ended inside "+e.Name, ""))
		}
	}
	if len(accounts) == 0 {
		checks = append(checks, s.is(report.Fail, "it finished on no GPU", "check that a HIP program runs here without gotrace"))
	}
	r.Add(title, checks...)
	for _, a := range accounts {
		r.Add(fmt.Sprint(title, " of GPU ", a.Device), a.compare(events, run.Simulated)...)
	}
}

func (r *Result) hide(path, with string) {
	if path = strings.TrimSuffix(path, "/"); path == "" {
		return
	}
	replacer := strings.NewReplacer(" "+path+"/", " "+with+"/")
	for _, section := range r.Sections {
		for i, c := range section.Checks {
			section.Checks[i].Finding, section.Checks[i].Remedy = replacer.Replace(c.Finding), replacer.Replace(c.Remedy)
		}
	}
}
