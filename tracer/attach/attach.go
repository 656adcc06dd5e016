//go:build linux && amd64

// Package attach traces the HIP and ROCTx calls of a process that is already
// running, through eBPF probes on the libraries that it has mapped. Its bpf
// folder holds what runs in the kernel. It is private to the recorder, and not
// part of the promised API.
//
// No code is loaded into the process. The kernel owns the probes, and takes them
// out when gotrace ends, however that happens.
package attach

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf/link"

	"gotrace/internal/bpf"
	"gotrace/internal/clock"
	"gotrace/internal/symbols"
	"gotrace/record"
	"gotrace/tracer/hip"
)

// since is the first Linux with uprobe_multi.
var since = bpf.Release{Major: 6, Minor: 6}

// A Session is the probes on one process. It belongs to one goroutine.
type Session struct {
	*decoder
	objects probesObjects
	ring    *bpf.Ring
	links   []link.Link

	mappings symbols.Mappings
	files    symbols.Files
	probed   map[symbols.FileID]bool
	stepped  []bool // by plan

	run       record.Run
	cost      Cost
	calls     [2]int64 // usual and stepped
	lost      int64
	refreshed bool // the mappings, in this drain
}

// Open probes a process, and starts recording. The error says what stands in the way.
func Open(process *record.Process, sink record.Sink) (_ *Session, err error) {
	s := &Session{probed: map[symbols.FileID]bool{}, stepped: make([]bool, len(functions()))}
	s.decoder = newDecoder(sink, process, s.place)
	pid := process.PID
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err := checkTarget(pid, string(status), bpf.Running()); err != nil {
		return nil, err
	}
	// The capabilities alone would let any user of a gotrace that has them watch anyone's process.
	if _, err := os.Readlink(fmt.Sprintf("/proc/%d/root", pid)); errors.Is(err, os.ErrPermission) {
		return nil, errors.New("this user may not look into it; run gotrace as the user who owns it, or as root")
	}
	if s.mappings, err = symbols.ReadMappings(pid); err != nil {
		return nil, err
	}
	if len(s.unprobed()) == 0 {
		return nil, errors.New("it has loaded neither HIP (libamdhip64) nor ROCTx; attach to the worker that uses the GPU, once it has started")
	}
	if err := s.objects.load(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Abandon()
		}
	}()
	if s.ring, err = bpf.NewRing(s.objects.Calls); err != nil {
		return nil, err
	}
	for _, m := range s.unprobed() {
		if err := s.probe(m); err != nil {
			return nil, err
		}
	}
	s.run.Start = clock.Now()
	if err := s.objects.Recording.Set(true); err != nil {
		return nil, err
	}
	cost, links, costErr := s.objects.measure()
	if s.cost, s.links = cost, append(s.links, links...); errors.Is(costErr, errMainThreadOnly) {
		s.run.Gaps = append(s.run.Gaps, costErr.Error())
	}
	return s, nil
}

// checkTarget refuses what is not a process, and one that probes would harm.
func checkTarget(pid int, status string, kernel bpf.Release) error {
	field := func(name string) string {
		_, rest, _ := strings.Cut(status, "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	between := func(minor, patch uint32) bool {
		return !kernel.Before(bpf.Release{Major: 6, Minor: minor}) && kernel.Before(bpf.Release{Major: 6, Minor: minor, Patch: patch})
	}
	switch group := field("Tgid"); {
	case group == "":
		return errors.New("there is no such process; find its id with ps or pgrep")
	case group != strconv.Itoa(pid):
		return fmt.Errorf("it is a thread; attach to its process, %s", group)
	case field("Seccomp") == "2" && (between(11, 255) || between(12, 14) || between(13, 3)):
		// There a return probe makes a system call, which the filter may answer by killing.
		return fmt.Errorf("it has a seccomp filter, as in a container, and on Linux %v a return probe can crash such a process; "+
			"use Linux 6.12.14, 6.13.3 or later, or start it under 'gotrace record --paused'", kernel)
	}
	return nil
}

// unprobed returns a mapping of each library that should have probes and has none.
func (s *Session) unprobed() (libraries []symbols.Mapping) {
	for _, m := range s.mappings {
		if m.Executable && runtimeIn(m.Path) != "" && !s.probed[m.FileID] &&
			!slices.ContainsFunc(libraries, func(l symbols.Mapping) bool { return l.FileID == m.FileID }) {
			libraries = append(libraries, m)
		}
	}
	return libraries
}

func (s *Session) probe(m symbols.Mapping) error {
	s.probed[m.FileID] = true
	contents, err := m.Open(s.process.PID)
	if err != nil {
		return err
	}
	defer contents.Close()
	library := record.Library{Name: runtimeIn(m.Path), Path: m.Path}
	sites, exported, err := inspect(contents, &library)
	if err != nil || len(sites) == 0 {
		return fmt.Errorf("%s has no function of %s that gotrace knows; upgrade gotrace", m.Path, library.Name)
	}
	links, err := s.objects.probe(contents, s.process.PID, sites)
	if err != nil {
		return err
	}
	s.links, s.run.Libraries = append(s.links, links...), append(s.run.Libraries, library)
	for _, site := range sites {
		s.stepped[site.plan] = site.stepped
	}
	if library.Name == "HIP" {
		s.api.Legacy = strings.HasPrefix(library.Version+".", "5.")
		if missing := slices.DeleteFunc(hip.Untraced(exported), func(name string) bool { return hip.API().Func(name) != nil }); len(missing) > 0 {
			s.run.Notes = append(s.run.Notes, fmt.Sprintf("this HIP has %d functions that gotrace does not know, such as %s; they are not traced", len(missing), missing[0]))
		}
	}
	return nil
}

func (s *Session) refresh() {
	if fresh, _ := symbols.ReadMappings(s.process.PID); len(fresh) > 0 {
		s.mappings = fresh
	}
	s.refreshed = true
}

func (s *Session) place(address uint64) (symbols.Place, bool) {
	if s.mappings.At(address) == nil && !s.refreshed {
		s.refresh()
	}
	if m := s.mappings.At(address); m != nil && strings.HasPrefix(m.Path, "/") {
		return s.files.Place(s.process.PID, m, address), true
	}
	return symbols.Place{}, false
}

// Tidy probes the libraries that the process has loaded since. Call it about once a second.
func (s *Session) Tidy() {
	s.refresh()
	for _, m := range s.unprobed() {
		gap := fmt.Sprintf("%s was loaded while gotrace was attached, and its first calls may be missing; attach again", m.Path)
		if err := s.probe(m); err != nil {
			gap = fmt.Sprintf("the calls of %s are missing: %v", m.Path, err)
		}
		s.run.Gaps = append(s.run.Gaps, gap)
	}
}

// Drain writes the calls that have returned, and reports whether there were any.
func (s *Session) Drain() bool {
	s.refreshed, s.lost = false, bpf.Count(s.objects.Lost)
	return s.ring.Drain(func(b []byte) {
		if plan := s.returned(b); plan >= 0 && s.stepped[plan] {
			s.calls[1]++
		} else if plan >= 0 {
			s.calls[0]++
		}
	}) > 0
}

// Close removes the probes, and writes what is left and what was unfinished.
func (s *Session) Close() {
	_ = s.objects.Recording.Set(false) // it fails only for a variable of another size
	s.run.End = clock.Now()
	remove(s.links) // after this, no probe is running
	s.links = nil
	s.Drain()
	var (
		place probesPlace
		call  probesCall
		open  []probesCall
	)
	for calls := s.objects.OpenCalls.Iterate(); calls.Next(&place, &call); {
		open = append(open, call)
	}
	slices.SortFunc(open, func(a, b probesCall) int { return cmp.Compare(b.Start, a.Start) })
	for i := range open {
		s.unfinished(&open[i], s.run.End)
	}
	s.writeOpenRanges(s.run.End)
	s.Abandon()
}

// Abandon removes the probes, and writes nothing more.
func (s *Session) Abandon() {
	remove(s.links)
	if s.ring != nil {
		s.ring.Close()
	}
	s.objects.Close()
}

// Describe adds what the session knows to the description of a run.
func (s *Session) Describe(run *record.Run) {
	run.Start, run.End = s.run.Start, cmp.Or(s.run.End, clock.Now())
	run.Processes, run.Libraries, run.Gaps = []record.Process{*s.process}, s.run.Libraries, s.run.Gaps
	run.OverheadNS = s.calls[0]*int64(s.cost.Usual) + s.calls[1]*int64(s.cost.Stepped)
	if s.lost > 0 {
		run.Dropped = map[string]int64{"the eBPF ring was full": s.lost}
	}
	cost := "what the probes add to each call could not be measured"
	if s.cost.Usual > 0 {
		cost = fmt.Sprintf("the probes added about %v to each call", s.cost.Usual.Round(100*time.Nanosecond))
		if s.calls[1] > 0 {
			cost += fmt.Sprintf(", and %v to each of the %d whose first instruction the kernel had to step through",
				s.cost.Stepped.Round(100*time.Nanosecond), s.calls[1])
		}
	}
	run.Notes = slices.Concat([]string{
		"gotrace attached to a running process, so the trace has calls and ranges but no GPU times; 'gotrace record' gives those", cost,
	}, s.run.Notes)
	if len(s.threads) == 0 && s.run.End != 0 {
		run.Notes = append(run.Notes, "the process made no call meanwhile; one that had begun before gotrace attached cannot be seen")
	}
	if s.unnamed {
		run.Notes = append(run.Notes, "some launches have no kernel name, since their program or library is stripped; use one with symbols, or 'gotrace record'")
	}
}
