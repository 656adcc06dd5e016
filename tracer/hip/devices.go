package hip

import (
	"slices"
	"strconv"
	"strings"
)

// DeviceIndexes returns the number by which HIP knows each of the HSA
// runtime's GPUs, given their UUIDs and the value of HIP_VISIBLE_DEVICES ("*"
// if it is unset). GPUs that HIP hides are numbered after those it shows.
func DeviceIndexes(uuids []string, visible string) []int {
	var order []int
	for entry := range strings.SplitSeq(visible, ",") {
		gpu, err := strconv.Atoi(entry)
		if err != nil {
			gpu = slices.IndexFunc(uuids, func(uuid string) bool {
				return strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(uuid, entry)
			})
		}
		if gpu < 0 || gpu >= len(uuids) {
			break // as HIP does at the first entry that names no GPU
		}
		if !slices.Contains(order, gpu) {
			order = append(order, gpu)
		}
	}
	indexes := make([]int, len(uuids))
	for gpu := range uuids {
		if !slices.Contains(order, gpu) {
			order = append(order, gpu)
		}
		indexes[gpu] = slices.Index(order, gpu)
	}
	return indexes
}
