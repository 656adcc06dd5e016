//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

func TestEveryWayOfReachingHIP(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		program := rocmtest.Compile(t, "cc", "testdata/reach.c", "reach", "-D_GNU_SOURCE", "-pthread")
		code, err := os.ReadFile(r.HIP(t))
		wheel := filepath.Join(t.TempDir(), "libgpu-1a2b3c4d.so")
		if err != nil || os.WriteFile(wheel, code, 0o700) != nil {
			t.Fatal("cannot copy HIP: ", err)
		}
		ways := [][]string{{"local", r.HIP(t)}, {"global", r.HIP(t)}, {"local", wheel}, {"constructor", r.HIP(t)}}
		if r == rocmtest.Newest {
			ways = append(ways, []string{"address", r.HIP(t)})
		}
		job := rocmtest.Job{Env: []string{
			"REACH_OUTER=" + library(t, "reach", "-DOUTER"), "REACH_INNER=" + library(t, "reach", "-DINNER"),
			"LD_LIBRARY_PATH=" + filepath.Dir(r.HIP(t)), // for what the copy needs
		}}
		for _, way := range ways {
			trace := job.Run(t, program, way[0], way[1], module(t)).Check()
			kernels, causes := trace.Of(record.Kernel, "module_spin"), trace.Causes()
			for _, k := range kernels {
				if call := causes[k.Correlation]; call == nil || call.Arg("gridDimX").Int() != int64(gridX(k)) {
					t.Fatalf("%v: kernel %d comes from %v", way, gridX(k), call)
				}
			}
			loaded, _ := filepath.EvalSymlinks(way[1])
			named := slices.ContainsFunc(trace.Libraries, func(l record.Library) bool { return l.Path == loaded && l.Version != "" })
			if len(kernels) != 10 || !named {
				t.Errorf("%v: %d kernels, from %v", way, len(kernels), trace.Libraries)
			}
		}
	})
}

func TestWorkersByForkSpawnAndShell(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		pids := map[int]int{}
		for _, k := range (rocmtest.Job{}).Run(t, work(t, r, "workers")...).Check().Of(record.Kernel, "spin") {
			pids[k.Track.Process.PID] = gridX(k)
		}
		if len(pids) != 3 {
			t.Errorf("kernels by process: %v, want three", pids)
		}
	})
}

func TestTheUsersOwnPreloadsStay(t *testing.T) {
	t.Parallel()
	command := work(t, rocmtest.Oldest, "launches", 10, 1000, 0)
	for _, job := range []rocmtest.Job{{NoGPU: true}, {}} { // their software GPU alone, and beside ours
		job.Env = []string{"LD_PRELOAD=libresolv.so.2 " + rocmtest.SoftwareGPU()}
		if n := len(job.Run(t, command...).Check().Of(record.Kernel, "spin")); n != 10 {
			t.Errorf("%d kernels, want 10", n)
		}
	}
}

func TestACacheFolderWithASpaceOrColon(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"my cache", "my:cache"} {
		job := rocmtest.Job{Env: []string{"XDG_CACHE_HOME=" + filepath.Join(t.TempDir(), name), "TMPDIR=" + t.TempDir()}}
		if n := len(job.Run(t, work(t, rocmtest.Oldest, "launches", 10, 1000, 0)...).Check().Of(record.Kernel, "spin")); n != 10 {
			t.Errorf("%s: %d kernels, want 10", name, n)
		}
	}
}

func TestAProgramObservesWhatItWouldUntraced(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		untraced := rocmtest.Job{Untraced: true}.Run(t, work(t, r, "observe")...).Stdout
		if !strings.Contains(untraced, "errno changed 0 times") {
			t.Fatalf("untraced, the program says\n%s", untraced)
		}
		for _, layers := range []string{"+hsa", "-gpu"} {
			traced := rocmtest.Job{Flags: []string{"--trace", layers}}.Run(t, work(t, r, "observe")...).Stdout
			if r == rocmtest.Oldest { // it times events by barriers around the kernel, never the same twice
				_, traced, _ = strings.Cut(traced, "\n")
				traced = untraced[:strings.IndexByte(untraced, '\n')+1] + traced
			}
			if traced != untraced {
				t.Errorf("%s: traced\n%s\nuntraced\n%s", layers, traced, untraced)
			}
		}
	})
}

func TestAKilohertzTimer(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		if n := len(rocmtest.Job{}.Run(t, work(t, r, "timer", 500, 200000, 1)...).Check().Of(record.Kernel, "spin")); n != 500 {
			t.Errorf("%d kernels, want 500", n)
		}
	})
}

func TestBystandersAreUnharmed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		compiler []string
		limit    string
	}{
		"plain":      {[]string{"gcc"}, "did not touch a GPU"},
		"GCC ASan":   {[]string{"gcc", "-fsanitize=address"}, "did not touch a GPU"},
		"Clang ASan": {[]string{"clang", "-fsanitize=address"}, "did not touch a GPU"},
		"static":     {[]string{"gcc", "-static", "-DSTATIC"}, "statically linked"},
		"musl":       {[]string{"musl-gcc"}, "musl"},
		"32-bit":     {[]string{"gcc", "-m32"}, "32-bit"},
	} {
		t.Run(name, func(t *testing.T) {
			program := rocmtest.Compile(t, c.compiler[0], "testdata/bystander.c", "bystander", append(c.compiler[1:], "-D_GNU_SOURCE")...)
			command := []string{program, "two words", "", "--vgpu", "$HOME 'x'"}
			untraced := rocmtest.Job{Untraced: true, NoGPU: true, Stdin: "typed\n", Status: 42}.Run(t, command...)
			for _, job := range []rocmtest.Job{{}, {NoGPU: true, Flags: []string{"--trace", "+rccl"}}} {
				job.Stdin, job.Status = "typed\n", 42
				traced := job.Run(t, command...)
				if traced.Stdout != untraced.Stdout || !strings.HasPrefix(traced.Stderr, untraced.Stderr+"gotrace: ") {
					t.Errorf("traced\n%s%s\nuntraced\n%s%s", traced.Stdout, traced.Stderr, untraced.Stdout, untraced.Stderr)
				}
				wantInStderr(t, traced, c.limit)
			}
		})
	}
}
