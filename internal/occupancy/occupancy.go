// Package occupancy works out how many waves of a kernel an AMD GPU can hold on
// each SIMD, as AMD's compiler does, but for the block size and the LDS that a
// launch really has.
package occupancy

import "gotrace/tracer/hsa"

// What can limit occupancy. Of two that give the same number, the earlier is named.
const (
	Hardware  = "none" // every wave slot is used
	VGPRs     = "VGPRs"
	SGPRs     = "SGPRs"
	LDS       = "LDS"
	BlockSize = "block size"
)

// A gpu is what one compute unit has, or on RDNA one pair of them. It has four SIMDs.
type gpu struct {
	slots       uint32 // waves per SIMD
	vgprs, step uint32 // per lane of a 64-wide wave, and the step in which they are allocated
	sgprs       uint32 // per SIMD; 0 where each slot has its own
	lds         uint32
	barriers    uint32 // a block of several waves needs one
}

var (
	gcn       = gpu{slots: 10, vgprs: 256, step: 4, sgprs: 800, lds: 64 << 10, barriers: 16}
	cdna2     = gpu{slots: 8, vgprs: 512, step: 8, sgprs: 800, lds: 64 << 10, barriers: 16}
	cdna4     = gpu{slots: 8, vgprs: 512, step: 8, sgprs: 800, lds: 160 << 10, barriers: 16}
	rdna      = gpu{slots: 16, vgprs: 512, step: 8, lds: 128 << 10, barriers: 32}
	largeRDNA = gpu{slots: 16, vgprs: 768, step: 12, lds: 128 << 10, barriers: 32}

	gpus = map[string]gpu{
		"gfx900": gcn, "gfx906": gcn, "gfx908": gcn, "gfx90a": cdna2, "gfx942": cdna2, "gfx950": cdna4,
		"gfx1030": rdna, "gfx1031": rdna, "gfx1032": rdna,
		"gfx1100": largeRDNA, "gfx1101": largeRDNA, "gfx1102": rdna, "gfx1103": rdna,
		"gfx1150": rdna, "gfx1151": largeRDNA, "gfx1152": rdna, "gfx1200": largeRDNA, "gfx1201": largeRDNA,
	}
)

// A Kernel is a kernel on one kind of GPU. It remembers its last launch.
type Kernel struct {
	gpu
	simds, lanes uint32
	byRegisters  uint32
	register     string

	threads, blockLDS, waves uint32
	limit                    string
}

// Of returns nil for a GPU that it does not know.
func Of(arch string, r hsa.Resources) *Kernel {
	g, known := gpus[arch]
	if !known || r.VGPRs == 0 || r.SGPRs == 0 {
		return nil
	}
	k := &Kernel{gpu: g, simds: 4, lanes: r.Wavefront, byRegisters: g.slots, register: Hardware}
	if g.sgprs == 0 && !r.WGPMode {
		k.simds, k.lds, k.barriers = 2, g.lds/2, g.barriers/2
	}
	if r.Wavefront == 32 {
		g.vgprs, g.step = 2*g.vgprs, 2*g.step
	}
	if waves := g.vgprs / (roundedUp(r.VGPRs+r.AGPRs, g.step) * g.step); waves < k.byRegisters {
		k.byRegisters, k.register = waves, VGPRs
	}
	if waves := g.sgprs / r.SGPRs; g.sgprs > 0 && waves < k.byRegisters {
		k.byRegisters, k.register = waves, SGPRs
	}
	return k
}

func roundedUp(n, divisor uint32) uint32 { return (n-1)/divisor + 1 }

// Launch returns the waves per SIMD for blocks of that many threads and bytes
// of LDS, and what limits them. They are 0 for a block that cannot run.
func (k *Kernel) Launch(threads, lds uint32) (waves uint32, limit string) {
	if threads == 0 {
		return 0, BlockSize
	} else if threads == k.threads && lds == k.blockLDS {
		return k.waves, k.limit
	}
	perBlock := roundedUp(threads, k.lanes)
	blocks, limit := k.slots*k.simds/perBlock, BlockSize
	if perBlock > 1 {
		blocks = min(blocks, k.barriers)
	}
	if lds > 0 && k.lds/lds < blocks {
		blocks, limit = k.lds/lds, LDS
	}
	// Where the waves do not share out evenly, this is the fullest SIMD's.
	if waves = (blocks*perBlock + k.simds - 1) / k.simds; k.byRegisters <= waves {
		waves, limit = k.byRegisters, k.register
	}
	k.threads, k.blockLDS, k.waves, k.limit = threads, lds, waves, limit
	return waves, limit
}
