//go:build linux

package correlate

import (
	"slices"

	"gotrace/record"
)

// GPUs yields the devices on which the process has a queue, while it is being recorded.
func (p *Process) GPUs(yield func(*record.Process, *record.Device) bool) {
	for _, d := range p.devices {
		used := slices.ContainsFunc(p.queueList, func(q *queue) bool { return q.device == d })
		if used && p.open && !p.ignored && !yield(p.info, p.deviceInfo(d)) {
			return
		}
	}
}
