//go:build linux && amd64

package recorder

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/internal/agent"
	"gotrace/tracer/counters"
)

func sysfs() string { return cmp.Or(os.Getenv("GOTRACE_SYSFS"), "/sys") }

func rocmRoots() []string { return []string{cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "/usr"} }

// A CountingGPU is a GPU, with what it can count.
type CountingGPU struct {
	counters.GPU
	counters.Catalog
	Definitions string // the file of ROCm's that adds to the built-in ones, if any
}

// countingGPUs returns the GPUs that a program with that environment finds.
func countingGPUs(env environment, simulated bool) (gpus []CountingGPU, err error) {
	read := func(path string) ([]byte, error) { return os.ReadFile(filepath.Join(sysfs(), path)) }
	if simulated { // only a program that has it preloaded sees a software GPU
		read = func(path string) ([]byte, error) {
			cat := exec.Command("cat", "/sys/"+path)
			cat.Env = env
			if text, err := cat.Output(); err == nil {
				return text, nil
			}
			return nil, fs.ErrNotExist
		}
	}
	for _, gpu := range counters.GPUs(read) {
		g := CountingGPU{GPU: gpu}
		if i := slices.IndexFunc(gpus, func(other CountingGPU) bool { return other.Arch == gpu.Arch }); i >= 0 {
			g.Catalog, g.Definitions = gpus[i].Catalog, gpus[i].Definitions
		} else if g.Catalog, g.Definitions, err = counters.LoadCatalog(gpu.Arch, os.Getenv("ROCPROFILER_METRICS_PATH"), rocmRoots()); err != nil {
			return nil, err
		}
		gpus = append(gpus, g)
	}
	if len(gpus) == 0 {
		return nil, errors.New("counters need an AMD GPU, and the driver (amdkfd) lists none; try 'gotrace doctor'")
	}
	return gpus, nil
}

// CountingGPUs returns the machine's GPUs, or that many software GPUs.
func CountingGPUs(softwareGPUs int) ([]CountingGPU, error) {
	door, err := openDoor()
	if err != nil {
		return nil, err
	}
	defer door.close()
	installer := agent.NewInstaller(door.folder)
	defer installer.Close()
	env, err := withSoftwareGPU(installer, softwareGPUs)
	if err != nil {
		return nil, err
	}
	return countingGPUs(env, softwareGPUs > 0)
}

// addCounters has the agent count, or refuses if no GPU can.
func (r *recorder) addCounters(program string, env *environment) error {
	o := &r.options
	if len(o.Counters) == 0 {
		// An outer recording's plan is not ours.
		*env = slices.DeleteFunc(*env, func(entry string) bool { return strings.HasPrefix(entry, "GOTRACE_COUNTERS=") })
		return nil
	}
	gpus, err := countingGPUs(*env, r.base.Simulated)
	if err != nil {
		return err
	}
	// One of several, such as the processor's own, may be unable and yet never be used.
	plan, passes := new(counters.Plan), 0
	for _, gpu := range gpus {
		n, unable := 0, gpu.CheckPower(sysfs())
		if unable == nil {
			n, unable = plan.Add(gpu.GPU, gpu.Catalog, o.Counters)
		}
		if passes = max(passes, n); unable != nil {
			err = cmp.Or(err, unable)
			r.session.Note("GPU %s counts nothing: %v", gpu.PCI, unable)
		}
	}
	if passes == 0 {
		return err
	}
	if !r.base.Simulated {
		if err := counters.CheckDriver(); err != nil {
			return err
		}
	}
	library, err := counters.FindLibrary(program, rocmRoots())
	if err != nil {
		return err
	}
	folder, err := r.linkAlone(library)
	if err != nil {
		return fmt.Errorf("cannot link to %s: %w; set XDG_CACHE_HOME to a writable folder", library, err)
	}
	env.prepend("LD_LIBRARY_PATH", folder, ":")
	env.set("GOTRACE_COUNTERS", plan.String())
	env.set("GOTRACE_COUNTER_KERNELS", o.CounterKernels)
	r.session.Count(plan)
	r.session.Note("hardware counters are experimental; counted kernels were serialised, each alone on its GPU, " +
		"so the gaps and overlaps between kernels are not those of a normal run")
	if passes > 1 {
		r.session.Note("the counters need %d passes, which take turns over each kernel's launches", passes)
	}
	return nil
}

// linkAlone returns a folder, beside the agent's, that has aqlprofile under the
// name that ROCr asks the loader for, and no library that could displace the program's.
func (r *recorder) linkAlone(library string) (string, error) {
	entry, err := r.installer.Install(agent.Agent)
	if err != nil {
		return "", err
	}
	folder := filepath.Join(filepath.Dir(filepath.Dir(entry)), fmt.Sprintf("aqlprofile-%.8x", sha256.Sum256([]byte(library))))
	if err = os.MkdirAll(folder, 0o755); err == nil {
		err = os.Symlink(library, filepath.Join(folder, counters.Library))
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return folder, err
}
