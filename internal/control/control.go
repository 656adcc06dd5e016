//go:build linux

// Package control carries "gotrace ctl" commands to a running recording.
//
// A recording listens on an abstract Unix socket, which leaves nothing behind
// when it is killed. Such a socket has no permissions, so each side checks
// that the other is the same user.
package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/analysis/summary"
	"gotrace/record"
)

// The commands.
const (
	Status = "status"
	Start  = "start"
	Stop   = "stop"
	Dump   = "dump"
)

// Commands lists them.
var Commands = []string{Status, Start, Stop, Dump}

// A Request is one command.
type Request struct {
	Command string        `json:"command"`
	For     time.Duration `json:"for_ns,omitempty"` // start: when to stop again
	Output  string        `json:"output,omitempty"` // dump: an absolute path
	Reply   chan Reply    `json:"-"`
}

// Check says what is wrong with a request, in the words of the command line.
func (r Request) Check() error {
	switch {
	case !slices.Contains(Commands, r.Command):
		return fmt.Errorf("%q is not a command; choose from %s", r.Command, strings.Join(Commands, ", "))
	case r.For != 0 && r.Command != Start || r.For < 0:
		return fmt.Errorf("--for takes a time above zero, and goes with %s", Start)
	case r.Output != "" && r.Command != Dump:
		return fmt.Errorf("-o goes with %s", Dump)
	}
	return nil
}

// A Reply is the state of a recording after a command.
type Reply struct {
	Error     string `json:"error,omitempty"`
	Name      string `json:"name"`
	PID       int    `json:"pid"` // the program's
	Recording bool   `json:"recording"`
	Events    int64  `json:"events"`
	Dropped   int64  `json:"dropped"`
	File      string `json:"file"` // the one dumped, or else the one being written

	// These are for status only.
	Now      record.Time         `json:"now_ns,omitempty"`
	InFlight []summary.Operation `json:"in_flight"`
	Queues   []summary.Queue     `json:"stopped_queues"`
	Run      *record.Run         `json:"run,omitempty"`
}

var validName = regexp.MustCompile(`^[\pL\pN_.-]{1,16}$|^[\w.-]{1,64}$`)

// CheckName says what is wrong with a name for a recording, if anything.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a recording; use up to 64 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

func prefix() string { return fmt.Sprintf("@gotrace/%d/", os.Geteuid()) }

// sameUser reports whether the other end of a connection is ours.
func sameUser(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	if raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }) != nil || err != nil {
		return false
	}
	return int(peer.Uid) == os.Geteuid()
}

// Listen sends the commands for a recording to requests, until the listener is
// closed. The ranks of a job, which each have a recorder, share one name.
func Listen(name string, rank int, requests chan<- Request) (io.Closer, error) {
	address := prefix() + name
	if rank != record.NoRank {
		address += fmt.Sprint("/", rank)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("a recording named %q is running already; choose another --name", name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen for commands to %q: %w", name, err)
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of descriptors, for now
				time.Sleep(100 * time.Millisecond)
				continue
			}
			go serve(conn, requests)
		}
	}()
	return listener, nil
}

func serve(conn *net.UnixConn, requests chan<- Request) {
	defer conn.Close()
	if !sameUser(conn) {
		return
	}
	_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
	var reply Reply
	if request, err := readRequest(conn); err != nil {
		reply.Error = err.Error()
	} else {
		request.Reply = make(chan Reply, 1)
		requests <- request
		reply = <-request.Reply
	}
	_ = json.NewEncoder(conn).Encode(reply) // the client may have gone
}

func readRequest(r io.Reader) (request Request, err error) {
	if err = json.NewDecoder(io.LimitReader(r, 1<<16)).Decode(&request); err == nil {
		err = request.Check()
	}
	if err != nil {
		return Request{}, fmt.Errorf("the recording does not understand the command: %w; use the gotrace that started it", err)
	}
	return request, nil
}

// addresses lists this user's recordings, each as NAME or NAME/RANK.
func addresses() []string {
	table, _ := os.ReadFile("/proc/net/unix")
	var found []string
	for line := range strings.Lines(string(table)) {
		if _, address, ok := strings.Cut(strings.TrimSpace(line), " "+prefix()); ok {
			found = append(found, address)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// Names lists this user's recordings.
func Names() []string {
	var names []string
	for _, address := range addresses() {
		name, _, _ := strings.Cut(address, "/")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Send gives a command to each recorder of that name. It returns the replies of
// those that obeyed, and an error if any did not.
func Send(name string, request Request) ([]Reply, error) {
	targets := slices.DeleteFunc(addresses(), func(a string) bool { return a != name && !strings.HasPrefix(a, name+"/") })
	if len(targets) == 0 {
		remedy := "start one with 'gotrace record --name " + name + " …'"
		if names := Names(); len(names) > 0 {
			remedy = "yours are " + strings.Join(names, ", ")
		}
		return nil, fmt.Errorf("you have no running recording named %q; %s", name, remedy)
	}
	// All are asked before any is heard, so that ranks start and stop together.
	var conns []*net.UnixConn
	for _, target := range targets {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: prefix() + target, Net: "unix"})
		if err != nil {
			return nil, fmt.Errorf("recording %q does not answer: %w", target, err)
		}
		defer conn.Close()
		if !sameUser(conn) {
			return nil, fmt.Errorf("the socket of %q belongs to another user; record under another --name", target)
		}
		if request.Command != Dump {
			_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		}
		if err := json.NewEncoder(conn).Encode(request); err != nil {
			return nil, fmt.Errorf("recording %q does not answer: %w", target, err)
		}
		conns = append(conns, conn)
	}
	var replies []Reply
	var failures error
	for i, conn := range conns {
		var reply Reply
		if err := json.NewDecoder(conn).Decode(&reply); err != nil {
			reply.Error = fmt.Sprintf("recording %q does not answer: %v; it may have ended, or be stopped", targets[i], err)
		}
		if reply.Error != "" {
			failures = errors.Join(failures, errors.New(reply.Error))
		} else {
			replies = append(replies, reply)
		}
	}
	return replies, failures
}
