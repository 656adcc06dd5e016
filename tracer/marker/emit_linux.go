package marker

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gotrace/internal/clock"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// A connection is the one ring that all goroutines share.
type connection struct {
	sync.Mutex
	producer *ringbuf.Producer
	ring     *ringbuf.Writer
}

// connect hands rings to the recorder, as the agent does. It returns nil if
// there is no recorder.
var connect = sync.OnceValue(func() *connection {
	fields := strings.SplitN(os.Getenv("GOTRACE_AGENT"), ":", 3)
	if len(fields) != 3 {
		return nil
	}
	settings, _ := strconv.ParseUint(fields[0], 10, 32)
	budget, _ := strconv.ParseUint(fields[1], 10, 16)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(socket)
	if unix.Connect(socket, &unix.SockaddrUnix{Name: fields[2]}) != nil {
		return nil
	}
	_, notPaused := os.Stat(fields[2] + ".paused")
	producer, err := ringbuf.NewProducer(uint32(settings), int(budget), notPaused != nil)
	if err != nil {
		return nil // the recorder reports a connection that brings no rings
	}
	defer unix.Close(producer.File)
	c := &connection{producer: producer, ring: producer.NewWriter(os.Getpid(), "")}
	c.introduce()
	if unix.Sendmsg(socket, []byte{0}, unix.UnixRights(producer.File), nil, unix.MSG_NOSIGNAL) != nil {
		producer.Close()
		return nil
	}
	return c
})

func (c *connection) introduce() {
	env := strings.Join(os.Environ(), "\x00")
	write(c, wire.KindProcess, env, func(info *wire.ProcessInfo, length uint64) {
		copy(info.Name[:len(info.Name)-1], filepath.Base(os.Args[0]))
		info.Length = length
	})
}

func emit(kind uint8, id uint64, text string) {
	if c := connect(); c != nil {
		write(c, kind, text, func(m *wire.Marker, length uint64) { m.Range, m.Length = id, length })
	}
}

// write publishes a record of type T with a text. fill sets all but its header.
func write[T any](c *connection, kind uint8, text string, fill func(record *T, length uint64)) {
	var flags uint8
	if len(text) > wire.MaxText {
		text, flags = text[:wire.MaxText], wire.FlagCut
	}
	if !c.producer.Open() {
		flags |= wire.FlagPaused
	}
	size := int(unsafe.Sizeof(*new(T)))
	c.Lock()
	defer c.Unlock()
	if b := c.ring.Reserve(size + len(text)); b != nil {
		fill(wire.View[T](b), uint64(copy(b[size:], text)))
		header := wire.View[wire.Header](b)
		header.Kind, header.Flags, header.Time = kind, flags, uint64(clock.Now())
		c.ring.Commit(b)
	}
}
