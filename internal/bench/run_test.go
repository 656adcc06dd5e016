//go:build linux && amd64

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/internal/clock"
	"gotrace/internal/rocmtest"
)

// A way is one way of running a program.
type way struct {
	name   string
	job    rocmtest.Job
	prefix []string
}

var (
	untraced  = way{name: "untraced", job: rocmtest.Job{Untraced: true}}
	paused    = way{name: "gotrace paused", job: rocmtest.Job{Flags: []string{"--paused"}}}
	recording = way{name: "gotrace", job: rocmtest.Job{Flags: []string{"--strict"}}}
)

// peers returns the other tracers that the machine has.
func peers(b *testing.B) (found []way) {
	if rocprof, err := exec.LookPath("rocprofv3"); err == nil {
		found = append(found, way{"rocprofv3", untraced.job, []string{rocprof, "--hip-trace", "--kernel-trace", "--memory-copy-trace", "--marker-trace", "--"}})
	}
	folder := os.Getenv("ROCTRACER_LIB")
	if folder == "" {
		folder = "/opt/rocm/lib"
	}
	preloading := func(name, library string, env ...string) {
		env = append(env, "LD_PRELOAD="+rocmtest.SoftwareGPU()+" "+library)
		found = append(found, way{name: name, job: rocmtest.Job{Untraced: true, Env: env}})
	}
	if library := filepath.Join(folder, "libroctracer64.so.4"); exists(library) {
		preloading("roctracer, empty client", rocmtest.Compile(b, "cc", "testdata/emptyclient.c", "libemptyclient.so", "-shared", "-fPIC", library, "-Wl,-rpath,"+folder))
	}
	if tool := filepath.Join(folder, "roctracer/libroctracer_tool.so"); exists(tool) {
		preloading("roctracer's tool", tool, "ROCTRACER_DOMAIN=hip:roctx", "ROCP_OUTPUT_DIR=.")
	}
	return found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// A result is a finished run, with the figures that its program printed and
// "wall", "cpu", "peak" and "finish" of the process that was started.
type result struct {
	*rocmtest.Run
	figures map[string]float64
}

func (w way) prepare(b *testing.B, env []string, command ...string) *rocmtest.Run {
	w.job.Env = slices.Concat([]string{"VGPU_TRUTH="}, env, w.job.Env)
	return w.job.Prepare(b, slices.Concat(w.prefix, command)...)
}

// start starts a program that measures in turns. turn has it measure once.
func (w way) start(b *testing.B, env []string, command ...string) (turn func() float64, stop func()) {
	r := w.prepare(b, env, command...)
	r.Cmd.Stdin, r.Cmd.Stdout = nil, nil
	in, inErr := r.Cmd.StdinPipe()
	out, outErr := r.Cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, r.Cmd.Start()); err != nil {
		b.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	stop = func() {
		in.Close()
		for lines.Scan() {
		}
		if r.Wait(); r.Status != 0 {
			b.Fatalf("%s %v: status %d\n%s", w.name, command, r.Status, r.Stderr)
		}
		os.RemoveAll(r.Dir)
	}
	return func() (ns float64) {
		_, _ = in.Write([]byte{0}) // if it has died, stop says how
		for lines.Scan() {
			if _, err := fmt.Sscanf(lines.Text(), "ns %f", &ns); err == nil {
				return ns
			}
		}
		stop()
		b.Fatalf("%s %v ended early", w.name, command)
		return 0
	}, stop
}

func (w way) run(b *testing.B, env []string, command ...string) result {
	b.Helper()
	r := result{w.prepare(b, env, command...), map[string]float64{}}
	start := clock.Now()
	if err := r.Cmd.Start(); err != nil {
		b.Fatal(err)
	}
	pid, ended, peak := r.Cmd.Process.Pid, make(chan bool), make(chan float64)
	go func() { peak <- watchPeak(pid, ended) }()
	for unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	end := clock.Now()
	close(ended)
	var cpu unix.Timespec
	if err := unix.ClockGettime(^int32(pid)<<3|2, &cpu); err != nil { // the process's own, without its children's
		b.Fatal(err)
	}
	if r.Wait(); r.Status != 0 {
		b.Fatalf("%s %v: status %d\n%s", w.name, command, r.Status, r.Stderr)
	}
	for line := range strings.Lines(r.Stdout) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		r.figures[name], _ = strconv.ParseFloat(value, 64)
	}
	r.figures["wall"], r.figures["cpu"], r.figures["peak"] = float64(end-start), float64(cpu.Nano()), <-peak
	r.figures["finish"] = float64(end) - r.figures["ended"]
	return r
}

// watchPeak returns the most memory that a process had when last seen alive.
func watchPeak(pid int, ended <-chan bool) (bytes float64) {
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-ended:
			return bytes
		case <-tick:
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		var kib float64
		if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
			_, _ = fmt.Sscan(rest, &kib)
		}
		bytes = max(bytes, kib*1024)
	}
}

// bytesWritten returns the size of all that a run left in its folder.
func (r result) bytesWritten() (total float64) {
	_ = filepath.Walk(r.Dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += float64(info.Size())
		}
		return nil
	})
	return total
}

// rounds is how often each comparison is made. Its runs alternate.
func rounds() int {
	if n, err := strconv.Atoi(os.Getenv("ROUNDS")); err == nil && n > 0 {
		return n
	}
	return 9
}

// medians calls round that often, and returns the median of each of its results.
func medians(n int, round func() []float64) []float64 {
	var columns [][]float64
	for range n {
		for i, v := range round() {
			if i == len(columns) {
				columns = append(columns, nil)
			}
			columns[i] = append(columns[i], v)
		}
	}
	middle := make([]float64, len(columns))
	for i, column := range columns {
		slices.Sort(column)
		middle[i] = column[len(column)/2]
	}
	return middle
}
