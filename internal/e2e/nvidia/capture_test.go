//go:build linux && amd64

package nvidia

import (
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"gotrace/internal/agent"
	"gotrace/internal/clock"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// A capture is what a process left in its rings.
type capture struct {
	Records []captured // in the order that they are drained
	Open    []captured // the calls that had not returned
}

type captured struct {
	Thread int
	Bytes  []byte
}

// Record keeps all but the machine's environment and paths.
func (c *capture) Record(ring *ringbuf.Ring, b []byte) {
	b = slices.Clone(b)
	switch b[0] {
	case wire.KindLibrary:
		return
	case wire.KindProcess:
		b = b[:unsafe.Sizeof(wire.ProcessInfo{})]
		wire.View[wire.ProcessInfo](b).Length = 0
	}
	c.Records = append(c.Records, captured{ring.Thread, b})
}

func (c *capture) Dropped(*ringbuf.Ring, uint64) { panic("the rings are too small for a capture") }
func (c *capture) Damaged()                      { panic("the rings are damaged") }
func (c *capture) Closed(*ringbuf.Ring)          {}

// captureScene stands in for the recorder, and reads the rings once the program has ended.
func captureScene(t *testing.T, s scene, env []string) *capture {
	installer, socket := agent.NewInstaller(folder), filepath.Join(t.TempDir(), "s")
	defer installer.Close()
	library, err := installer.Install(agent.Agent)
	check(t, err)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	check(t, err)
	defer listener.Close()
	if s.paused {
		check(t, os.WriteFile(socket+".paused", nil, 0o600))
	}
	library = strings.Replace(library, "$PLATFORM", "x86_64", 1)
	job{untraced: true, status: s.status, env: append(env,
		"LD_PRELOAD="+library, "CUDA_INJECTION64_PATH="+library, "NVTX_INJECTION64_PATH="+library,
		fmt.Sprintf("GOTRACE_AGENT=%d:2048:%s", wire.SettingCUDA|wire.SettingGPU, socket),
	)}.run(t, calls(t), s.name)

	conn, err := listener.AcceptUnix()
	check(t, err)
	defer conn.Close()
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	check(t, err)
	messages, err := unix.ParseSocketControlMessage(control[:n])
	check(t, err)
	files, err := unix.ParseUnixRights(&messages[0])
	check(t, err)
	defer unix.Close(files[0])
	reader, err := ringbuf.NewReader(files[0])
	check(t, err)
	defer reader.Close()

	c := new(capture)
	reader.Drain(uint64(clock.Now()), math.MaxInt, c)
	reader.TakeFolds(c)
	for ring := range reader.Rings {
		for _, frame := range ring.OpenCalls() {
			c.Open = append(c.Open, captured{ring.Thread, frame})
		}
	}
	return c
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestCaptureRings makes the file that the replays read.
func TestCaptureRings(t *testing.T) {
	if needGPU(t); *keep == "" {
		t.Skip("there is no -keep folder")
	}
	all := map[string]*capture{}
	for release, env := range releases() {
		for _, s := range scenes {
			all[s.name+"-"+release] = captureScene(t, s, env)
		}
	}
	file, err := os.Create(filepath.Join(*keep, "rings.gob.gz"))
	check(t, err)
	zipped := gzip.NewWriter(file)
	check(t, errors.Join(gob.NewEncoder(zipped).Encode(all), zipped.Close(), file.Close()))
}
