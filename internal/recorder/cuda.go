//go:build linux && amd64

package recorder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/record"
)

func init() { openers["cuda"] = openCUDA }

// openCUDA names the agent as the tool that CUDA and NVTX are to load. It is
// in the process already, and nothing happens until the program calls them.
func openCUDA(r *recorder, env *environment) (source, error) {
	agent, _, _ := strings.Cut(env.get("HSA_TOOLS_LIB"), " ") // where addAgent has put it first
	agent = strings.Replace(agent, "$PLATFORM", "x86_64", 1)
	inject := func(variable, missing string) {
		if other := env.get(variable); other == "" || strings.HasPrefix(filepath.Base(other), "libgotrace") {
			env.set(variable, agent)
		} else {
			r.session.Gap("%s names another tool, so %s not recorded; unset it, or leave them to that tool with --trace -cuda",
				variable, missing)
		}
	}
	inject("CUDA_INJECTION64_PATH", "CUDA's calls and kernels are")
	if r.options.Layers["marker"] {
		inject("NVTX_INJECTION64_PATH", "NVTX ranges are")
	}
	return nil, nil
}

// explainNoCUDA gives CUDA's reason for a trace with no GPU in it, if there is one.
func (r *recorder) explainNoCUDA(run *record.Run) bool {
	_, noDriver := os.Stat("/dev/nvidiactl")
	switch {
	case slices.ContainsFunc(run.Gaps, func(gap string) bool { return strings.Contains(gap, "CUDA") }):
	case slices.ContainsFunc(run.Libraries, func(l record.Library) bool { return l.Name == "CUDA" }):
		r.session.Note("the program started CUDA, but made no context on a GPU")
	case noDriver == nil && !r.options.Layers["cuda"] && !run.Simulated:
		r.session.Note("CUDA was not traced, since --trace leaves it out")
	default:
		return false
	}
	return true
}
