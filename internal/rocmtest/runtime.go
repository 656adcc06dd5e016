// Package rocmtest runs programs under gotrace on the real ROCm runtimes, above
// the software GPU, and gives tests both the trace and the log of what ran.
package rocmtest

import (
	"os"
	"path/filepath"
	"testing"

	"gotrace/internal/testenv"
)

// A Runtime is one installation of HIP and ROCr.
type Runtime struct {
	Release string
	lib     string
}

// The releases that scripts/setup installs.
var (
	Oldest = Runtime{"5.2.3", "/usr/lib/x86_64-linux-gnu"}
	Newest = conda("6.3.3")
)

func conda(release string) Runtime {
	return Runtime{release, filepath.Join(testenv.ToolsDir(), "rocm-"+release, "lib")}
}

// Debian13 returns ROCm 5.7.1, in the Debian 13 root that scripts/setup makes.
func Debian13() Runtime {
	return Runtime{"5.7.1", filepath.Join(Debian13Root(), "usr/lib/x86_64-linux-gnu")}
}

// Debian13Root returns the top of that root.
func Debian13Root() string { return filepath.Join(testenv.ToolsDir(), "debian-13") }

// ROCTx returns Debian 13's libroctx64, in a folder without that root's C library.
func ROCTx(t testing.TB) string {
	t.Helper()
	const name = "libroctx64.so.4"
	real, link := Debian13().Library(t, name), filepath.Join(Debian13Root(), "roctx", name)
	_ = os.Mkdir(filepath.Dir(link), 0o755)
	if err := os.Symlink(real, link); err != nil && !os.IsExist(err) {
		t.Fatal(err)
	}
	return link
}

// Library returns the path of the installed file that matches a pattern.
func (r Runtime) Library(t testing.TB, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(r.lib, pattern))
	if len(found) == 0 {
		testenv.Missing(t, pattern+" of ROCm "+r.Release)
	}
	return found[0]
}

// HIP returns the path of the HIP library.
func (r Runtime) HIP(t testing.TB) string { return r.Library(t, "libamdhip64.so.[0-9]") }

// HSA returns the path of ROCr.
func (r Runtime) HSA(t testing.TB) string { return r.Library(t, "libhsa-runtime64.so.1") }

// linkFlags make a program find this runtime. A root with its own C library brings its own loader.
func (r Runtime) linkFlags() []string {
	flags := []string{"-pthread", "-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath," + r.lib}
	loader := filepath.Join(r.lib, "ld-linux-x86-64.so.2")
	if _, err := os.Stat(loader); err == nil && r != Oldest {
		flags = append(flags, "-Wl,--dynamic-linker="+loader)
	}
	return flags
}

func each(t *testing.T, test func(*testing.T, Runtime), runtimes ...Runtime) {
	t.Helper()
	for _, r := range runtimes {
		t.Run(r.Release, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// OnEach runs a test, in parallel, on every release.
func OnEach(t *testing.T, test func(*testing.T, Runtime)) {
	t.Helper()
	each(t, test, Oldest, Debian13(), conda("6.0.2"), conda("6.1.0"), Newest)
}

// OnBoth runs a test, in parallel, on the oldest release and the newest.
func OnBoth(t *testing.T, test func(*testing.T, Runtime)) {
	t.Helper()
	each(t, test, Oldest, Newest)
}

// Long reports whether to run the tests that take too long for CI.
func Long() bool { return os.Getenv("GOTRACE_LONG") != "" }
