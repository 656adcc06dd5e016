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
	WGPMode             bool // on RDNA: a block may spread over a pair of compute units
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
		// One file holds both kinds of vector register. It is allocated in eights and split
		// at a multiple of four, so half of all kernels with no AGPRs seem to have four.
		r.VGPRs = 8 * vectorSteps
		if split := 4 * (rsrc3&63 + 1); split+4 < r.VGPRs {
			r.VGPRs, r.AGPRs = split, r.VGPRs-split
		}
	case len(arch) >= len("gfx1010"):
		r.SGPRs, r.WGPMode = 128, rsrc1>>29&1 != 0 // every wave gets as many SGPRs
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
