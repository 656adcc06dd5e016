//go:build linux && amd64

package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func TestArgumentsStreamsAndStatusPassThrough(t *testing.T) {
	t.Parallel()
	const script = `printf '[%s]' "$0" "$@"; cat; echo err >&2; echo extra >&3; ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; exit 42`
	var seen [2]string
	for i := range seen {
		run := rocmtest.Job{Untraced: i == 0, NoGPU: true, Stdin: "in\x00put\n"}.Prepare(t,
			"sh", "-c", script, "zero", "a b c", "", "--help", "-o", "'q\"$x*", "new\nline", "\xff")
		extra, err := os.Create(filepath.Join(run.Dir, "extra"))
		if err != nil {
			t.Fatal(err)
		}
		defer extra.Close()
		run.Cmd.ExtraFiles = []*os.File{extra}
		if err := run.Cmd.Start(); err != nil {
			t.Fatal(err)
		}
		run.Wait()
		third, _ := os.ReadFile(extra.Name())
		seen[i] = fmt.Sprintf("%q %q %d", run.Stdout, third, run.Status)
		if !strings.HasPrefix(run.Stderr, "err\n") || run.Status != 42 {
			t.Errorf("status %d, stderr %q", run.Status, run.Stderr)
		}
	}
	if seen[0] != seen[1] {
		t.Errorf("untraced: %s\ntraced:   %s", seen[0], seen[1])
	}
}

func TestTheTerminalIsTheProgramsAndEachSignalComesOnce(t *testing.T) {
	t.Parallel()
	program := rocmtest.Compile(t, "cc", "testdata/signalled.c", "signalled")
	run := rocmtest.Job{NoGPU: true}.Prepare(t, "sh", "-c", `test -t 0 -a -t 1 -a -t 2 && stty -echo </dev/tty && exec "$0"`, program)
	// As under nohup, which the program overrides.
	run.Cmd.Path, run.Cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap "" HUP; exec "$@"`, "sh"}, run.Cmd.Args...)
	run.Cmd.Cancel = func() error { return syscall.Kill(-run.Cmd.Process.Pid, syscall.SIGKILL) }
	run.Cmd.Stdin, run.Cmd.Stdout, run.Cmd.Stderr = nil, nil, nil
	terminal, err := pty.Start(run.Cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	lines := bufio.NewScanner(terminal)
	next := func() string {
		if !lines.Scan() {
			t.Fatal("the terminal was closed")
		}
		return lines.Text()
	}
	next()
	once := func(how string, sig syscall.Signal, err error) {
		t.Helper()
		first := next()
		if _, writeErr := io.WriteString(terminal, "\n"); err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
		if then := next(); first != fmt.Sprintf("%02d", int(sig)) || then != "quiet" {
			t.Fatalf("%v by %s: the program had %q, then %q", sig, how, first, then)
		}
	}
	_, err = io.WriteString(terminal, "\x03")
	once("Ctrl-C", syscall.SIGINT, err)
	once("resizing", syscall.SIGWINCH, pty.Setsize(terminal, &pty.Winsize{Rows: 9, Cols: 9}))
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, 40} {
		once("gotrace's pid", sig, syscall.Kill(run.Cmd.Process.Pid, sig))
		once("its group", sig, syscall.Kill(-run.Cmd.Process.Pid, sig))
	}
	_, _ = io.WriteString(terminal, "\x04")
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	if run.Wait(); run.Status != 0 || run.Trace().Truncated {
		t.Errorf("status %d", run.Status)
	}
}

func TestAWorkerThatIgnoresCtrlC(t *testing.T) {
	t.Parallel()
	// The worker is a grandchild, and a shell starts it ignoring SIGINT.
	launcher := []string{"sh", "-c", `exec 3<&0; sh -c '"$0"; true' "$0" <&3 2>/dev/null & wait`}
	for _, killed := range []bool{true, false} {
		s := steer(t, rocmtest.Newest, rocmtest.Job{}, launcher...)
		s.do("launch 5", "sync", "mark before")
		s.signal(-s.Cmd.Process.Pid, syscall.SIGINT)
		s.do("mark grace")
		if killed {
			s.signal(s.pid, syscall.SIGKILL)
		}
		s.ends(130)
		trace := s.Trace()
		if markerNames(trace) != "before grace" || len(launchNumbers(trace)) != 5 || trace.Truncated || trace.Complete() != killed {
			t.Errorf("markers %q, kernels %v\n%s", markerNames(trace), launchNumbers(trace), s.Stderr)
		}
		if !killed {
			mustSay(t, s.Stderr, "outlived the program", fmt.Sprintf("steered (%d)", s.pid))
			s.do("calls 100000", "launch 5", "sync")
			s.tell("exit 0")
			s.answers.Scan()
		}
	}
}

func TestMistakesFailBeforeTheProgramStarts(t *testing.T) {
	t.Parallel()
	running := steer(t, rocmtest.Newest, rocmtest.Job{})
	defer running.quit()
	type mistake struct {
		status int
		says   string
	}
	for args, want := range map[string]mistake{
		"no-such-program":                       {127, "no such program"},
		"./missing":                             {127, "no such file"},
		"./plain":                               {126, "permission"},
		"./folder":                              {126, "cannot be run"},
		"./orphan":                              {127, "interpreter"},
		"./foreign":                             {126, "for this machine"},
		"":                                      {125, "no program"},
		"-o no/folder/t.pftrace ./app":          {125, "cannot write no/folder/t.pftrace"},
		"-o plain/ ./app":                       {125, "cannot write plain/"},
		"-o /dev/full ./app":                    {125, "no space left"},
		"-o t.csv ./app":                        {125, "gotrace convert"},
		"--nonsense ./app":                      {125, "unknown flag"},
		"--trace hip,gup ./app":                 {125, `"gup"`},
		"--trace= ./app":                        {125, "--trace"},
		"--compress lzma ./app":                 {125, `"lzma"`},
		"--when-full spill ./app":               {125, `"spill"`},
		"--max-memory lots ./app":               {125, `"lots"`},
		"--max-memory 1KB ./app":                {125, "1MB or more"},
		"--vgpu=9 ./app":                        {125, "1 to 8"},
		"--ranks 3-1 ./app":                     {125, `"3-1"`},
		"--name a/b ./app":                      {125, `"a/b"`},
		"--name " + running.name + " ./app":     {125, "running already"},
		"--for 5 ./app":                         {125, "--for"},
		"--last -1s ./app":                      {125, "above zero"},
		"--paused --delay 1s ./app":             {125, "give one"},
		"--dump-when range:a>1s ./app":          {125, "add --last"},
		"--last 1s --dump-when a>1s ./app":      {125, "not a condition"},
		"--last 1s --max-dumps -1 ./app":        {125, "--max-dumps"},
		"--last 1s --dump-when call:a>1h ./bad": {127, "no such file"},
	} {
		dir := t.TempDir()
		files := map[string]string{"app": "#!/bin/sh\ntouch started\n", "orphan": "#!/no/such/shell\n", "foreign": "\x7fELF\x00", "plain": ""}
		for name, text := range files {
			// Another process writes them, or a fork elsewhere in this test could keep them busy.
			write := exec.Command("sh", "-c", `cat >"$0"; test "$0" = plain || chmod +x "$0"; mkdir -p folder`, name)
			if write.Dir, write.Stdin = dir, strings.NewReader(text); write.Run() != nil {
				t.Fatal("cannot write", name)
			}
		}
		cmd := exec.Command(rocmtest.Gotrace(t), append([]string{"record"}, strings.Fields(args)...)...)
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput()
		left, _ := os.ReadDir(dir)
		if cmd.ProcessState.ExitCode() != want.status || !bytes.Contains(out, []byte(want.says)) || len(left) != len(files)+1 {
			t.Errorf("record %s: status %d, want %+v; files %v\n%s", args, cmd.ProcessState.ExitCode(), want, left, out)
		}
	}
}

func TestOutputThroughALinkOrAPipe(t *testing.T) {
	t.Parallel()
	run := rocmtest.Job{Untraced: true, Stdin: "mark m\n"}.Run(t, "sh", "-ec", `
		echo older >real.pftrace; ln -s real.pftrace link.pftrace
		"$0" record -o link.pftrace "$1"; test -L link.pftrace
		echo mark m | "$0" record -o /dev/fd/3 "$1" 3>&1 >/dev/null | cat >piped.pftrace`,
		rocmtest.Gotrace(t), steeredProgram(t, rocmtest.Newest))
	for _, name := range []string{"real.pftrace", "piped.pftrace"} {
		if trace := rocmtest.ReadTrace(t, filepath.Join(run.Dir, name)); !trace.Complete() || markerNames(trace) != "m" {
			t.Errorf("%s has %q\n%s", name, markerNames(trace), run.Stderr)
		}
	}
}

func TestTracesArePrivate(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{
		Flags: []string{"--compress", "none"},
		Env:   []string{"HF_TOKEN=hunter2", "HIP_VISIBLE_DEVICES_TOKEN=hunter2", "GPU_MAX_HW_QUEUES=2"},
	})
	s.do("launch 1", "sync")
	dump := s.ctl("dump").File
	if trace := s.quit(); trace.Env["GPU_MAX_HW_QUEUES"] != "2" || len(trace.Of(record.Kernel)) != 1 {
		t.Errorf("the trace's environment: %v", trace.Env)
	}
	for _, path := range []string{dump, s.TracePath} {
		data, _ := os.ReadFile(path)
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || bytes.Contains(data, []byte("hunter2")) {
			t.Errorf("%s: %v, %v, or it holds a secret", path, info.Mode(), err)
		}
	}
}

// asNobody makes a connection that belongs to another user.
func asNobody(address string) (fd int, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so the thread ends with its user
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, 65534, 65534, 65534); errno != 0 {
			err = fmt.Errorf("changing user: %w", errno)
		} else if fd, err = syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0); err == nil {
			err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: address})
		}
	}()
	<-done
	return fd, err
}

func TestOnlyTheSameUserReachesTheSockets(t *testing.T) {
	t.Parallel()
	s := steer(t, rocmtest.Newest, rocmtest.Job{})
	defer s.quit()
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.pid))
	_, setting, _ := strings.Cut(string(env), "\x00GOTRACE_AGENT=")
	setting, _, _ = strings.Cut(setting, "\x00")
	door := strings.SplitN(setting, ":", 3)[2]
	if info, err := os.Stat(filepath.Dir(door)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder of %s: %v", door, err)
	}
	if os.Geteuid() != 0 {
		t.Log("only root can try the sockets as another user")
		return
	}
	fd, err := asNobody(door)
	if syscall.Close(fd); !errors.Is(err, syscall.EACCES) {
		t.Errorf("another user at the hand-over socket: %v", err)
	}
	if fd, err = asNobody("@gotrace/0/" + s.name); err != nil {
		t.Fatal(err)
	}
	conn := os.NewFile(uintptr(fd), "control")
	defer conn.Close()
	_, _ = io.WriteString(conn, `{"command": "stop"}`) // it may be closed already
	if answer, _ := io.ReadAll(conn); len(answer) > 0 || !s.ctl("status").Recording {
		t.Errorf("another user was obeyed: %s", answer)
	}
}
