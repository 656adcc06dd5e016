// Package testenv finds what tests need from the machine, and decides what
// happens when it is not there.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the top of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

// ToolsDir returns the folder that scripts/setup installs into.
func ToolsDir() string {
	if dir := os.Getenv("GOTRACE_TOOLS"); dir != "" {
		return dir
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "gotrace-dev")
}

// Missing skips a test for want of something. In CI it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing, and CI skips nothing; run scripts/setup", what)
	}
	t.Skipf("%s is missing; run scripts/setup", what)
}

// Tool returns the path of something that scripts/setup installs, such as
// "zig/bin/zig".
func Tool(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(ToolsDir(), name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path)
	}
	return path
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Outside returns the path of test data that is not ours to distribute. It
// lives under $GOTRACE_SHARED, by default the folder "shared" beside the
// source tree. Without it the test is skipped.
func Outside(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("GOTRACE_SHARED")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("outside test data %s is not here", name)
	}
	return path
}

// Chromium returns the command line of a headless Chromium with a new profile,
// which can reach nothing but loopback.
func Chromium(t testing.TB, args ...string) []string {
	t.Helper()
	command := []string{
		Program(t, "chromium"), "--headless", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		command = append(command, "--no-sandbox") // or it refuses to start
	}
	return append(command, args...)
}
