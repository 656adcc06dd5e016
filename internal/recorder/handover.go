//go:build linux && amd64

package recorder

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gotrace/internal/agent"
	"gotrace/ringbuf"
)

// A door is the socket at which traced processes hand over their rings. It is
// in a folder that only this user can enter.
type door struct {
	folder, socket string
	fd             int
	waiting        []visitor // connected, and yet to send
}

type visitor struct{ fd, pid int }

// An arrival is a process that has come to the door, with its rings or without.
type arrival struct {
	pid    int
	reader *ringbuf.Reader
	err    error
}

func openDoor() (*door, error) {
	const longestSocketPath = 100
	err := errors.New("its path is too long, or has a space or a colon")
	for _, parent := range []string{os.TempDir(), os.Getenv("XDG_RUNTIME_DIR"), "/tmp", "/dev/shm"} {
		if !agent.Preloadable(parent) || len(parent)+len("/gotrace-4294967295/agent") > longestSocketPath {
			continue
		}
		d := &door{fd: -1}
		if d.folder, err = os.MkdirTemp(parent, "gotrace-"); err != nil {
			continue
		}
		d.socket = filepath.Join(d.folder, "agent")
		if d.fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err == nil {
			err = errors.Join(unix.Bind(d.fd, &unix.SockaddrUnix{Name: d.socket}), unix.Listen(d.fd, unix.SOMAXCONN))
		}
		if err == nil {
			return d, nil
		}
		d.close()
	}
	return nil, fmt.Errorf("cannot make a socket in the temporary folder: %w; set TMPDIR to a writable folder", err)
}

func (d *door) close() {
	for _, v := range d.waiting {
		unix.Close(v.fd)
	}
	unix.Close(d.fd)
	os.RemoveAll(d.folder)
}

// setPaused tells processes that have yet to start whether to record.
func (d *door) setPaused(paused bool) {
	// If this fails, a process learns the same when it is admitted.
	if paused {
		_ = os.WriteFile(d.socket+".paused", nil, 0o600)
	} else {
		os.Remove(d.socket + ".paused")
	}
}

// admit returns the processes that have handed over, without waiting for any.
func (d *door) admit() (arrivals []arrival) {
	const most = 64 // at a time, so that descriptors stay few
	for range most {
		fd, _, err := unix.Accept4(d.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			break
		}
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || int(peer.Uid) != os.Geteuid() {
			unix.Close(fd)
			continue
		}
		d.waiting = append(d.waiting, visitor{fd, int(peer.Pid)})
	}
	still := d.waiting[:0]
	for _, v := range d.waiting {
		reader, err := receive(v.fd)
		if errors.Is(err, unix.EAGAIN) {
			still = append(still, v)
			continue
		}
		unix.Close(v.fd)
		arrivals = append(arrivals, arrival{v.pid, reader, err})
	}
	d.waiting = still
	return arrivals
}

func receive(conn int) (*ringbuf.Reader, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(conn, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	var files []int
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) > 0 {
		files, _ = unix.ParseUnixRights(&messages[0])
	}
	for _, file := range files {
		defer unix.Close(file)
	}
	if len(files) == 0 {
		return nil, errors.New("it ended at once, or could not create its rings (check 'ulimit -f', -v and -n)")
	}
	return ringbuf.NewReader(files[0])
}
