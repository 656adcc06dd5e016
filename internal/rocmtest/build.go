package rocmtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gotrace/internal/testenv"
)

var built sync.Map // of func() error, by path

// produce runs a command that writes the file named after -o, once for each
// content of its inputs, and returns that file's path. The results outlast the
// test, since hipcc takes seconds.
func produce(t testing.TB, name string, inputs []string, command ...string) string {
	t.Helper()
	sum := sha256.New()
	fmt.Fprintln(sum, command)
	for _, input := range inputs {
		data, err := os.ReadFile(input)
		if err != nil {
			t.Fatal(err)
		}
		sum.Write(data)
	}
	compiler := testenv.Program(t, command[0])
	path := filepath.Join(testenv.ToolsDir(), "built", fmt.Sprintf("%.8x", sum.Sum(nil)), name)
	once, _ := built.LoadOrStore(path, sync.OnceValue(func() error {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		partial := fmt.Sprint(path, ".", os.Getpid()) // other packages' tests may build the same
		if out, err := exec.Command(compiler, slices.Concat(command[1:], []string{"-o", partial})...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
		}
		return os.Rename(partial, path)
	}))
	if err := once.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return path
}

// Compile runs a compiler on a source file, with all warnings as errors, and
// returns the path of the result. Sources can include "expect.h".
func Compile(t testing.TB, compiler, source, name string, flags ...string) string {
	t.Helper()
	source, _ = filepath.Abs(source)
	include := filepath.Join(testenv.Root(), "internal/rocmtest/include")
	ours, _ := filepath.Glob(filepath.Join(include, "*.h"))
	beside, _ := filepath.Glob(filepath.Join(filepath.Dir(source), "*.h"))
	command := []string{compiler, "-O2", "-Wall", "-Wextra", "-Werror", "-I" + include, source}
	return produce(t, name, slices.Concat(ours, beside, []string{source}), append(command, flags...)...)
}

func stem(source string) string {
	return strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
}

// Object compiles a .hip file with hipcc, for the software GPU, or else a .c file.
func Object(t testing.TB, source string) string {
	t.Helper()
	if filepath.Ext(source) == ".hip" {
		return Compile(t, "hipcc", source, stem(source)+".o", "--offload-arch=gfx90a", "-std=c++17", "-fPIC", "-c")
	}
	return Compile(t, "cc", source, stem(source)+".o", "-D_GNU_SOURCE", "-D__HIP_PLATFORM_AMD__", "-fPIC", "-c")
}

// CodeObject compiles the kernels of a .hip file into a file that a program can load.
func CodeObject(t testing.TB, source string, flags ...string) string {
	t.Helper()
	return Compile(t, "hipcc", source, stem(source)+".hsaco",
		append([]string{"--offload-arch=gfx90a", "--cuda-device-only", "--no-gpu-bundle-output", "-c"}, flags...)...)
}

// Build makes a program, or with -shared a library, that uses this runtime. Each
// source is compiled once, with the system's headers, and linked per runtime.
func (r Runtime) Build(t testing.TB, source string, linkFlags ...string) string {
	t.Helper()
	object := Object(t, source)
	return produce(t, stem(source), nil, slices.Concat(
		[]string{"c++", object, "-Wl,--as-needed"}, linkFlags, []string{r.HIP(t), r.HSA(t)}, r.linkFlags())...)
}

var buildGotrace = sync.OnceValues(func() (string, error) {
	// One place for each checkout, so that Go relinks only after a change.
	key := sha256.Sum256([]byte(testenv.Root() + fmt.Sprint(raceFlags)))
	path := filepath.Join(testenv.ToolsDir(), "built", fmt.Sprintf("%.8x", key), "gotrace")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, raceFlags, []string{"./cmd/gotrace"})...)
	cmd.Dir = testenv.Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gotrace: %w\n%s", err, out)
	}
	return path, nil
})

// Gotrace returns the path of the command, with the race detector if the test has it.
func Gotrace(t testing.TB) string {
	t.Helper()
	path, err := buildGotrace()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// SoftwareGPU returns the library to preload for an untraced run.
func SoftwareGPU() string { return filepath.Join(testenv.Root(), "internal/agent/lib/libvgpu.so") }
