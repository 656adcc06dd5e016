//go:build linux && amd64

package launch

import (
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const witnessName = "signal-witness"

// A witness is an idle process in gotrace's process group. The kernel does not
// say whether a signal was sent to one process or to its group, but only the
// second kind reaches the witness too.
type witness struct {
	socket *os.File // nil if it could not be started
}

// saw reports whether the witness has had that signal since it was last asked.
func (w *witness) saw(sig syscall.Signal) bool {
	if w.socket == nil {
		return false
	}
	answer := []byte{byte(sig)}
	_ = w.socket.SetDeadline(time.Now().Add(time.Second)) // in case it was stopped
	if _, err := w.socket.Write(answer); err != nil {
		return false
	}
	_, err := w.socket.Read(answer)
	return err == nil && answer[0] == byte(sig)
}

// startWitness forks without executing anything, which costs a tenth of
// starting gotrace again. The child therefore makes raw system calls only.
func startWitness() *witness {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return &witness{}
	}
	defer unix.Close(pair[1])
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old) != nil {
		return &witness{}
	}
	forked := forkWitness(&witnessState{
		socket: uintptr(pair[1]), other: uintptr(pair[0]), name: []byte(witnessName + "\x00"), args: os.Args,
		// A sender that signals each process in turn may be a little late with this one.
		patience: unix.Timespec{Nsec: 20_000_000},
	})
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // it worked a moment ago
	if !forked || unix.SetNonblock(pair[0], true) != nil {
		unix.Close(pair[0])
		return &witness{}
	}
	return &witness{os.NewFile(uintptr(pair[0]), witnessName)}
}

type witnessState struct {
	socket, other uintptr
	name          []byte
	args          []string
	patience      unix.Timespec
	question      byte
	set           uint64
}

// forkWitness returns only in the parent. The child sends no signal when it
// ends, so waiting for the program's descendants does not wait for it.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkWitness(s *witnessState) bool {
	if pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, 0, 0, 0); pid != 0 || errno != 0 {
		return errno == 0
	}
	// It must not answer to gotrace's name or command line, or pkill would look like a group's signal.
	_, _, _ = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&s.name[0])), 0)
	for _, arg := range s.args {
		for i := range len(arg) {
			*(*byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(arg)), i)) = 0
		}
	}
	for fd := range uintptr(256) {
		if fd != s.socket {
			_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, fd, 0, 0)
		}
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, s.other, 0, 0)
	for {
		if n, _, _ := syscall.RawSyscall(unix.SYS_READ, s.socket, uintptr(unsafe.Pointer(&s.question)), 1); n != 1 {
			_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
		}
		s.set = 1 << ((s.question - 1) % 64)
		got, _, _ := syscall.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT,
			uintptr(unsafe.Pointer(&s.set)), 0, uintptr(unsafe.Pointer(&s.patience)), 8, 0, 0)
		s.question = byte(got)
		_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, s.socket, uintptr(unsafe.Pointer(&s.question)), 1)
	}
}
