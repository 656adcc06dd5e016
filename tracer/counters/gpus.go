package counters

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// A GPU is one that the driver lists.
type GPU struct {
	Arch, PCI string
	id        uint32             // the driver's
	constants map[string]float64 // which expressions may use
}

// GPUs lists the machine's. read returns a file of sysfs, by its path from the top.
func GPUs(read func(path string) ([]byte, error)) (gpus []GPU) {
	const mostNodes = 1024
	for node := range mostNodes {
		folder := fmt.Sprint("devices/virtual/kfd/kfd/topology/nodes/", node)
		text, err := read(folder + "/gpu_id")
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		// A CPU has the id 0, and a container may not read those of the GPUs that it was not given.
		if id, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32); id != 0 {
			if properties, err := read(folder + "/properties"); err == nil {
				gpus = append(gpus, describeGPU(uint32(id), string(properties)))
			}
		}
	}
	return gpus
}

func describeGPU(id uint32, properties string) GPU {
	has := map[string]float64{}
	for line := range strings.Lines(properties) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value, err := strconv.ParseUint(text, 10, 64); err == nil {
			has[name] = float64(value)
		}
	}
	for name, ratio := range map[string][2]string{
		"CU_NUM": {"simd_count", "simd_per_cu"}, "SE_NUM": {"array_count", "simd_arrays_per_engine"},
	} {
		if has[ratio[1]] > 0 {
			has[name] = has[ratio[0]] / has[ratio[1]]
		}
	}
	has["SIMD_NUM"], has["MAX_WAVE_SIZE"] = has["simd_count"], has["wave_front_size"]
	target, location := int(has["gfx_target_version"]), int(has["location_id"])
	return GPU{
		Arch: fmt.Sprintf("gfx%d%x%x", target/10000, target/100%100, target%100), id: id, constants: has,
		PCI: fmt.Sprintf("%04x:%02x:%02x.%x", int(has["domain"]), location>>8&0xff, location>>3&0x1f, location&7),
	}
}
