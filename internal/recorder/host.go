//go:build linux && amd64

package recorder

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gotrace/record"
	"gotrace/tracer/host"
)

func init() {
	openers["sched"] = openHost
	openers["stacks"] = func(r *recorder, env *environment) (source, error) {
		if r.options.Layers["sched"] {
			return nil, nil // one source serves both
		}
		return openHost(r, env)
	}
}

// A hostSource adds scheduler states and stack samples.
type hostSource struct {
	*host.Tracer
	r *recorder
}

func openHost(r *recorder, _ *environment) (source, error) {
	layers := r.options.Layers
	tracer, err := host.Open(host.Options{
		States: layers["sched"], Stacks: layers["stacks"], Sink: r, Guess: r.guessProcess, Known: r.knownProcess,
	})
	if err != nil {
		layer := "stacks"
		if layers["sched"] {
			layer = "sched"
		}
		return nil, fmt.Errorf("--trace %s: %w", layer, err)
	}
	tracer.SetRecording(r.session.Recording(), r.base.Start)
	return hostSource{tracer, r}, nil
}

func (s hostSource) started(pid int)          { s.Started(pid) }
func (s hostSource) describe(run *record.Run) { s.Describe(run) }
func (s hostSource) close(now record.Time)    { s.Close(now) }

func (s hostSource) drain(now record.Time) bool {
	if on := s.r.session.Recording(); on != s.Recording() {
		run, since := record.Run{}, now
		s.r.session.Describe(&run, now, everyRank)
		if n := len(run.Windows); n > 0 && on {
			since = run.Windows[n-1].Start
		} else if n > 0 {
			since = run.Windows[n-1].End
		}
		s.SetRecording(on, since)
	}
	return s.Drain(now)
}

// fromProc returns the items of a process's "cmdline" or "environ", or none if it has ended.
func fromProc(pid int, name string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	if len(text) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

func programName(command []string, fallback string) string {
	if len(command) == 0 {
		return fallback
	}
	return filepath.Base(cmp.Or(command[0], fallback))
}

// guessProcess describes a process as the agent will, should it ever call a GPU.
func (r *recorder) guessProcess(pid int, name string) *record.Process {
	entries, env := fromProc(pid, "environ"), map[string]string{}
	if entries == nil {
		entries = os.Environ()
	}
	for _, entry := range entries {
		variable, value, _ := strings.Cut(entry, "=")
		env[variable] = value
	}
	rank, keep := r.identify(env)
	if !keep {
		return nil
	}
	return &record.Process{PID: pid, Name: programName(fromProc(pid, "cmdline"), name), Host: r.base.Host, Rank: rank}
}

func (r *recorder) knownProcess(pid int) (record.Process, bool) {
	for _, t := range r.traced {
		if info := t.Info(); t.pid == pid && !t.ended && info.Name != "" {
			return info, true
		}
	}
	return record.Process{}, false
}
