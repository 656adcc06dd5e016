//go:build linux && amd64

package recorder

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gotrace/internal/agent"
	"gotrace/record/wire"
)

// environment is a program's variables, in their order.
type environment []string

func (env environment) index(name string) int {
	return slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (env environment) get(name string) string {
	if i := env.index(name); i >= 0 {
		return env[i][len(name)+1:]
	}
	return ""
}

func (env *environment) set(name, value string) {
	if i := env.index(name); i >= 0 {
		(*env)[i] = name + "=" + value
	} else {
		*env = append(*env, name+"="+value)
	}
}

// prepend puts an item before those that a list has.
func (env *environment) prepend(name, item, separator string) {
	if rest := env.get(name); rest != "" {
		item += separator + rest
	}
	env.set(name, item)
}

// settings returns the bits that tell the agent what to do.
func (r *recorder) settings() (bits uint32) {
	o := &r.options
	for bit, on := range map[uint32]bool{
		wire.SettingTSC:            r.tsc != nil,
		wire.SettingDrop:           o.DropWhenFull,
		wire.SettingGPU:            o.Layers["gpu"],
		wire.SettingHSA:            o.Layers["hsa"],
		wire.SettingCUDA:           o.Layers["cuda"],
		wire.SettingRuntimeSignals: os.Getenv("GOTRACE_SIGNALS") == "runtime",
	} {
		if on {
			bits |= bit
		}
	}
	return bits
}

// withSoftwareGPU returns our own environment, with the software GPU if it was asked for.
func withSoftwareGPU(installer *agent.Installer, gpus int) (environment, error) {
	env := environment(os.Environ())
	if gpus == 0 {
		return env, nil
	}
	library, err := installer.Install(agent.SoftwareGPU)
	env.prepend("LD_PRELOAD", library, ":")
	env.set("VGPU_COUNT", strconv.Itoa(gpus))
	allowPreloading(&env)
	return env, err
}

// allowPreloading keeps GCC's AddressSanitizer from insisting on being loaded first.
func allowPreloading(env *environment) {
	const option = "verify_asan_link_order=0"
	if !strings.Contains(env.get("ASAN_OPTIONS"), option) {
		env.prepend("ASAN_OPTIONS", option, ":")
	}
}

// addAgent makes env load the agent, ahead of any library of the user's.
func (r *recorder) addAgent(env *environment) error {
	library, name := os.Getenv("GOTRACE_AGENT_LIBRARY"), agent.Agent
	if r.options.Layers["rccl"] {
		name = agent.WithRCCL
	}
	if library == "" {
		var err error
		if library, err = r.installer.Install(name); err != nil {
			return err
		}
	}
	env.prepend("LD_PRELOAD", library, ":")
	env.prepend("HSA_TOOLS_LIB", library[strings.LastIndexByte(library, ':')+1:], " ")
	env.set("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1") // or ROCr skips the agent beside rocprofiler-sdk
	env.set("GOTRACE_AGENT", fmt.Sprintf("%d:%d:%s", r.settings(), r.budget, r.door.socket))
	allowPreloading(env)
	return nil
}

// stored is the allow-list of variables that a trace may hold: those known to
// change how a GPU program runs, and never a secret, a path or an address.
var stored = regexp.MustCompile(`^(` +
	`(HIP|ROCR|CUDA)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|GPU_MAX_HW_QUEUES|(HIP|CUDA)_LAUNCH_BLOCKING|` +
	`HIP_FORCE_DEV_KERNARG|AMD_(DIRECT_DISPATCH|SERIALIZE_KERNEL|SERIALIZE_COPY|LOG_LEVEL)|` +
	`HSA_(ENABLE_SDMA|ENABLE_INTERRUPT|XNACK|OVERRIDE_GFX_VERSION|NO_SCRATCH_RECLAIM|FORCE_FINE_GRAIN_PCIE)|` +
	`NCCL_(ALGO|PROTO|MIN_NCHANNELS|MAX_NCHANNELS|P2P_DISABLE|IB_DISABLE)|` +
	`PYTORCH_((HIP|CUDA)_ALLOC_CONF|NO_(HIP|CUDA)_MEMORY_CACHING|TUNABLEOP_ENABLED)|OMP_NUM_THREADS` +
	`)$`)

func (env environment) allowed() map[string]string {
	kept := map[string]string{}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); stored.MatchString(name) {
			kept[name] = value
		}
	}
	return kept
}
