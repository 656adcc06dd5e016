//go:build linux && amd64

// Package launch runs a program as if nothing stood between it and its
// caller: with the same descriptors and terminal, and with
// each signal reaching it once.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gotrace/record"
)

// The statuses with which a shell reports a program that it could not run.
const (
	StatusCannotRun = 126
	StatusNotFound  = 127
)

// An Error says why a program could not be run.
type Error struct {
	Status int
	text   string
}

func (e *Error) Error() string { return e.text }

// Find returns the file that a shell would run for that name.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return path, nil
	case errors.Is(err, exec.ErrNotFound):
		remedy := "check the name, or give its path"
		if _, err := os.Stat(name); err == nil {
			remedy = "write ./" + name + " for the one in this folder"
		}
		return "", &Error{StatusNotFound, fmt.Sprintf("%q: no such program in PATH; %s", name, remedy)}
	case errors.Is(err, fs.ErrNotExist):
		return "", &Error{StatusNotFound, fmt.Sprintf("%q: no such file; check the path, or build it first", name)}
	}
	return "", &Error{StatusCannotRun, fmt.Sprintf("%q cannot be run: %v; it must be a file with permission to execute", name, errors.Unwrap(err))}
}

// A Program is a running program and its descendants.
type Program struct {
	PID int
	// Exited gets how the program ended. Alone is closed once none of its
	// descendants is left either.
	Exited chan record.Exit
	Alone  chan struct{}

	process *os.Process
}

// Start runs the program at path.
func Start(path string, args, env []string) (*Program, error) {
	// Orphans then become our children, so we can tell when the last has gone.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it they are only not waited for
	signals, w := listen(), startWitness()
	process, err := spawn(path, args, env)
	if err != nil {
		return nil, err
	}
	p := &Program{
		PID: process.Pid, process: process,
		Exited: make(chan record.Exit, 1), Alone: make(chan struct{}),
	}
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT) // if it inherited these as ignored, it may still handle them
	go p.forward(signals, w)
	go p.reap()
	return p, nil
}

func spawn(path string, args, env []string) (*os.Process, error) {
	attributes := &os.ProcAttr{Env: env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}}
	process, err := os.StartProcess(path, args, attributes)
	if errors.Is(err, syscall.ENOEXEC) && isScript(path) {
		process, err = os.StartProcess("/bin/sh", append([]string{"sh", path}, args[1:]...), attributes)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, &Error{StatusNotFound, fmt.Sprintf("%q cannot be run: its interpreter or loader is missing; install it", args[0])}
	case err != nil:
		return nil, &Error{StatusCannotRun, fmt.Sprintf("%q cannot be run: %v; check that it is a program for this machine", args[0], errors.Unwrap(err))}
	}
	return process, nil
}

// isScript reports whether a shell would take the file for a script with no #! line.
func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 80)
	n, _ := file.Read(start)
	return !strings.Contains(string(start[:n]), "\x00")
}

func (p *Program) reap() {
	defer close(p.Alone)
	for program := p.PID; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR) || err == nil && pid != program:
			continue
		case err != nil:
			return
		case status.Signaled():
			p.Exited <- record.Exit{Status: 128 + int(status.Signal()), Signal: signalName(status.Signal())}
		default:
			p.Exited <- record.Exit{Status: status.ExitStatus()}
		}
		program = 0 // its pid may be reused
	}
}

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprint("signal ", int(sig))
}

// Survivors names the descendants that are now our children, as "name (pid)".
func (p *Program) Survivors() []string {
	var names []string
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		open, closing := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
		if err != nil || open < 0 || closing < open {
			continue
		}
		name, fields := string(stat[open+1:closing]), strings.Fields(string(stat[closing+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(os.Getpid()) && fields[0] != "Z" && name != witnessName {
			names = append(names, fmt.Sprintf("%s (%s)", name, entry.Name()))
		}
	}
	return names
}
