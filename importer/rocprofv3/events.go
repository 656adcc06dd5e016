// Package rocprofv3 reads the CSV, JSON and rocpd files of rocprofv3. Each
// reader presents its records as rows with the CSV's column names, so all
// three give the same events.
//
// It is not part of the promised Go API; use package importer.
package rocprofv3

import (
	"fmt"
	"strings"

	"gotrace/importer/internal/build"
	"gotrace/record"
)

// copyLane keeps copies, which have no queue, off the queues' tracks.
const copyLane = 1 << 20

// maxRemembered bounds each table that must be kept to read later records:
// symbols, range names, live allocations and dispatches with counters.
const maxRemembered = 1 << 21

// A converter makes events of one process's records after another's.
type converter struct {
	*build.Builder
	process *record.Process
	// Agents go by their logical node number, as in rocprofv3's own tables.
	gpus map[int]record.Device
	cpus map[int]bool
	live map[int64]allocation
	// counted holds the dispatches already written with their counters.
	counted map[int64]bool
}

type allocation struct{ agent, bytes int64 }

func newConverter(sink record.Sink) *converter {
	c := &converter{Builder: build.New("rocprofv3", sink), gpus: map[int]record.Device{}, cpus: map[int]bool{}}
	c.Describe = func(index int) record.Device { return c.gpus[index] }
	return c
}

func (c *converter) setProcess(pid int64, rank int) {
	// Ranks on different hosts may have one pid.
	if p := c.Process(int(pid + int64(rank+1)<<32)); p != c.process {
		p.PID, p.Rank = int(pid), rank
		c.process, c.live, c.counted = p, map[int64]allocation{}, map[int64]bool{}
	}
}

func (c *converter) agent(row build.Row, isGPU bool) {
	const maxAgents = 1 << 12
	index := int(row.Int("logical_node_id"))
	switch {
	case len(c.gpus)+len(c.cpus) > maxAgents:
	case isGPU:
		d := record.Device{
			Model: c.Shared(row.Text("product_name")), Arch: c.Shared(row.Text("name")),
			ComputeUnits: int(row.Int("cu_count")), ClockMHz: int(row.Int("max_engine_clk_fcompute")),
		}
		if at := row.Int("location_id"); at != 0 {
			d.PCI = fmt.Sprintf("%04x:%02x:%02x.%x", row.Int("domain"), at>>8, at>>3&0x1f, at&7)
		}
		c.gpus[index] = d
	default:
		c.cpus[index] = true
	}
}

func (c *converter) correlate(row build.Row) {
	c.Event.Correlation = build.Correlation(c.process.PID, row.Int("correlation_id"))
}

func times(row build.Row) (start, end int64) {
	return row.Int("start_timestamp"), row.Int("end_timestamp")
}

// call makes the Event of an API record, which may be a range or a mark.
func (c *converter) call(row build.Row) {
	start, end := times(row)
	domain, name := strings.ToUpper(row.Text("domain")), c.Shared(row.Text("function"))
	category := record.Other
	switch {
	case strings.HasPrefix(domain, "HIP_"):
		category = record.HIP
	case strings.HasPrefix(domain, "CUDA_"): // in gotrace's own tables
		category = record.CUDA
	case strings.HasPrefix(domain, "HSA_"):
		category = record.HSA
	case strings.HasPrefix(domain, "RCCL"):
		category = record.RCCL
	case strings.HasPrefix(domain, "MARKER_CORE"):
		category = record.Marker
	case domain == "":
		category = build.CallCategory(name)
	}
	e := c.Span(category, name, c.Thread(c.process, row.Int("thread_id")), start, end)
	if category.IsCall() {
		c.correlate(row)
	} else if start == end {
		e.Kind = record.Instant
	}
}

func dimensions(row build.Row, total, x, y, z string) [3]int64 {
	if row.Has(x) {
		return [3]int64{row.Int(x), row.Int(y), row.Int(z)}
	}
	return [3]int64{row.Int(total), 1, 1}
}

// kernel makes the Event of a dispatch. Its track is its hardware queue:
// programs run hundreds of streams on a few of those.
func (c *converter) kernel(row build.Row) {
	start, end := times(row)
	agent, queue := row.Int("agent_id"), row.Int("queue_id")
	if row.Has("gpu_id") { // rocprofv2's name for it
		agent = row.Int("gpu_id")
	}
	track := c.Stream(c.process, int(agent), queue)
	if track.Name == "" {
		track.Name = fmt.Sprintf("Queue %d", queue)
	}
	c.Span(record.Kernel, c.Shared(row.Text("kernel_name")), track, start, end)
	c.correlate(row)
	if row.Has("symbol") {
		c.Arg(record.ArgSymbol, record.String(c.Shared(strings.TrimSuffix(row.Text("symbol"), ".kd"))))
	}
	c.Launch(dimensions(row, "grid_size", "grid_size_x", "grid_size_y", "grid_size_z"),
		dimensions(row, "workgroup_size", "workgroup_size_x", "workgroup_size_y", "workgroup_size_z"))
	c.Ints(row, record.ArgStream, "stream_id", record.ArgQueue, "queue_id",
		record.ArgVGPRs, "vgpr_count", record.ArgAGPRs, "accum_vgpr_count", record.ArgSGPRs, "sgpr_count",
		record.ArgLDS, "lds_block_size", record.ArgLDS, "group_segment_size",
		record.ArgScratch, "scratch_size", record.ArgScratch, "private_segment_size")
}

// counter adds to a hardware counter of the Event, summing over instances.
func (c *converter) counter(name string, value float64) {
	const maxArgs = 1 << 12
	name = c.Shared(record.ArgCounterPrefix + name)
	for i, arg := range c.Event.Args {
		if arg.Name == name {
			c.Event.Args[i].Value = record.Float(arg.Value.Float() + value)
			return
		}
	}
	if len(c.Event.Args) < maxArgs {
		c.Arg(name, record.Float(value))
	}
}

// countedKernel is kernel for a record of counters. The dispatch's plain
// record, if the run has one too, is then passed over.
func (c *converter) countedKernel(row build.Row) error {
	c.kernel(row)
	c.counted[row.Int("dispatch_id")] = true
	return tooMany(len(c.counted), "dispatches with counters")
}

func (c *converter) emitKernel(row build.Row) error {
	if len(c.counted) > 0 && c.counted[row.Int("dispatch_id")] {
		return nil
	}
	c.kernel(row)
	return c.Emit()
}

func tooMany(n int, what string) error {
	if n > maxRemembered {
		return fmt.Errorf("the trace has more %s than the limit of %d; record a shorter run", what, maxRemembered)
	}
	return nil
}

func (c *converter) emitCopy(row build.Row) error {
	start, end := times(row)
	name := build.CopyName(strings.ToUpper(row.Text("direction")))
	source, target := row.Int("source_agent_id"), row.Int("destination_agent_id")
	if name == record.CopyDtoD && source != target {
		name = record.CopyPtoP
	}
	device := source
	if name == record.CopyHtoD {
		device = target
	}
	track := record.Track{Kind: record.StreamTrack, Process: c.process, Device: c.Device(c.process, int(device)), ID: copyLane, Name: "Copies"}
	c.Span(record.Copy, name, c.Track(track), start, end)
	c.correlate(row)
	c.Ints(row, record.ArgStream, "stream_id")
	if name != record.CopyHtoD && name != record.CopyHtoH {
		c.Int(record.ArgSource, source)
	}
	if name != record.CopyDtoH && name != record.CopyHtoH {
		c.Int(record.ArgTarget, target)
	}
	if row.Has("bytes") {
		c.Bytes(row.Int("bytes"))
	}
	return c.Emit()
}

// emitAllocation writes an allocation or a free. A free's record has only
// the address, so the rest is remembered from the allocation.
func (c *converter) emitAllocation(row build.Row) error {
	name, address := record.AllocName, row.Int("address")
	a, known := c.live[address]
	if strings.Contains(strings.ToUpper(row.Text("operation")), "FREE") {
		if name = record.FreeName; !known {
			return nil
		}
		delete(c.live, address)
	} else {
		a = allocation{row.Int("agent_id"), row.Int("allocation_size")}
		c.live[address] = a
	}
	c.Instant(record.Memory, name, c.Thread(c.process, row.Int("thread_id")), row.Int("end_timestamp"))
	c.Int(record.ArgBytes, a.bytes)
	c.Arg(record.ArgAddress, record.Pointer(uint64(address)))
	if a.agent != 0 && !c.cpus[int(a.agent)] { // node 0 is always a CPU
		c.Int(record.ArgDevice, a.agent)
	}
	if err := tooMany(len(c.live), "live allocations"); err != nil {
		return err
	}
	return c.Emit()
}
