//go:build linux && amd64

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
)

// A workspace is a user's folder, in which shell commands find gotrace on PATH
// and the source tree at $SOURCE.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkspace(t *testing.T, env ...string) *workspace {
	t.Helper()
	path := "PATH=" + filepath.Dir(rocmtest.Gotrace(t)) + ":" + os.Getenv("PATH")
	return &workspace{t, t.TempDir(), slices.Concat(os.Environ(), []string{path, "SOURCE=" + testenv.Root()}, env)}
}

// try runs a script, and returns all that it printed and its exit status.
func (w *workspace) try(script string) (string, int) {
	w.t.Helper()
	patience := 10 * time.Minute
	if rocmtest.Long() { // which builds for five systems
		patience = time.Hour
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, w.env, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		w.t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// expect runs a script that must end with the status and print a match for each pattern.
func (w *workspace) expect(status int, script string, patterns ...string) string {
	w.t.Helper()
	out, got := w.try(script)
	if got != status {
		w.t.Fatalf("%s\nended with status %d, not %d:\n%s", script, got, status, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			w.t.Errorf("%s\nprinted no %q:\n%s", script, pattern, out)
		}
	}
	return out
}

// decode runs a command with --json.
func (w *workspace) decode(command string, result any) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(w.expect(0, command+" --json")), result); err != nil {
		w.t.Fatalf("%s: %v", command, err)
	}
}

// needNamespaces checks that this user may make them.
func (w *workspace) needNamespaces() {
	w.t.Helper()
	if out, status := w.try("unshare --map-root-user --uts --pid --fork --mount-proc true"); status != 0 {
		testenv.Missing(w.t, "the right to make namespaces ("+out+")")
	}
}
