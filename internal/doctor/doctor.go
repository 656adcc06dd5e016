//go:build linux && amd64

// Package doctor finds out what gotrace can do on this machine, and what would
// make the rest work.
package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/internal/report"
	"gotrace/internal/version"
)

// A Result is everything that was checked.
type Result struct {
	Version string `json:"version"`
	// OK is false if any check failed. Warnings and absent parts do not count.
	OK       bool             `json:"ok"`
	Sections []report.Section `json:"sections"`
}

// Add appends a section.
func (r *Result) Add(title string, checks ...report.Check) {
	r.Sections = append(r.Sections, report.Section{Title: title, Checks: checks})
	r.OK = r.OK && !slices.ContainsFunc(checks, func(c report.Check) bool { return c.Verdict == report.Fail })
}

// A machine is where the checks look. Tests give it a root of their own.
type machine struct {
	root   string
	getenv func(string) string
	// canUse reports whether this user may read and write a device.
	canUse func(path string) bool
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

// text returns a small file's content, or "".
func (m machine) text(name string) string {
	data, _ := os.ReadFile(m.path(name))
	return strings.TrimSpace(string(data))
}

func thisMachine() machine { return machine{"/", os.Getenv, canReadAndWrite} }

// Examine checks this machine. It starts no GPU runtime.
func Examine() *Result {
	m, r := thisMachine(), &Result{Version: version.Version, OK: true}
	r.Add("gotrace "+r.Version, m.system(), checkAgent(), m.softwareGPU(), m.clock())
	r.Add("AMD", slices.Concat(m.amdDevices(), m.rocm(), m.settings())...)
	r.Add("NVIDIA", m.nvidia()...)
	r.Add("eBPF (plain record needs none)", checkEBPF()...)
	return r
}

// A subject makes the checks about one thing.
type subject string

func (s subject) ok(format string, args ...any) report.Check {
	return s.is(report.OK, fmt.Sprintf(format, args...), "")
}

func (s subject) is(verdict report.Verdict, finding, remedy string) report.Check {
	return report.Check{Subject: string(s), Verdict: verdict, Finding: finding, Remedy: remedy}
}
