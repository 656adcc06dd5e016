package hsa

import (
	"strings"

	"gotrace/record"
)

// Resources are what a kernel's descriptor says that it needs.
type Resources struct {
	VGPRs, AGPRs, SGPRs uint32 // as allocated, so rounded up to the hardware's step
	Kernarg             uint32
	Wavefront           uint32
}

// ReadDescriptor decodes a kernel descriptor for a GPU such as "gfx90a". ok is
// false if the agent could not read it.
func ReadDescriptor(d *[64]byte, arch string) (r Resources, ok bool) {
	rsrc3, rsrc1, properties := le.Uint32(d[44:]), le.Uint32(d[48:]), le.Uint16(d[56:])
	r = Resources{Kernarg: le.Uint32(d[8:]), Wavefront: 64}
	if properties>>10&1 != 0 {
		r.Wavefront = 32
	}
	vectorSteps, scalarSteps := rsrc1&63+1, rsrc1>>6&15+1
	r.VGPRs, r.SGPRs = 4*vectorSteps, 8*scalarSteps
	switch {
	case arch == "gfx90a" || strings.HasPrefix(arch, "gfx94") || strings.HasPrefix(arch, "gfx95"):
		// One file holds both kinds of vector register.
		r.VGPRs = min(4*(rsrc3&63+1), 8*vectorSteps)
		r.AGPRs = 8*vectorSteps - r.VGPRs
	case len(arch) >= len("gfx1010"):
		r.SGPRs = 128 // every wave gets as many
		if r.Wavefront == 32 {
			r.VGPRs *= 2
		}
	}
	return r, *d != [64]byte{}
}

// Role says whether a kernel is the program's, or one by which HIP or OpenCL
// copies or fills. own is false for any kernel of the runtime's.
func Role(symbol string) (category record.Category, own bool) {
	name, builtin := strings.CutPrefix(symbol, "__amd_rocclr_")
	switch {
	case builtin && strings.HasPrefix(name, "copy"):
		return record.Copy, false
	case builtin && strings.HasPrefix(name, "fill"):
		return record.Fill, false
	}
	return record.Kernel, !builtin
}
