package record

// Category says what an event stands for.
type Category uint8

// The categories. Their names, not their numbers, are what a trace stores.
const (
	Other     Category = iota // anything else that another tool recorded
	HIP                       // a call of the HIP runtime
	HSA                       // a call of the HSA runtime
	RCCL                      // a call of a collectives library
	CUDA                      // a call of the CUDA runtime or driver
	Kernel                    // a kernel on the GPU
	Copy                      // a copy, by an engine or by a runtime's kernel
	Fill                      // a memset on the GPU
	Barrier                   // a GPU queue waiting
	Marker                    // a range or mark set by the program
	GPUMarker                 // a range, drawn over the GPU work launched inside it
	Operator                  // a framework's operator or Python function on the host
	Memory                    // an allocation or a free, and memory-in-use counters
	Runtime                   // queues, code objects, scratch, and queued-work counters
	Recorder                  // gotrace's own stalls, gaps and windows
	Telemetry                 // clocks, power, temperature and hardware counters
	Sched                     // a host thread's state: running, waiting for a CPU or asleep
	Sample                    // a host thread's call stack at one moment
)

var categoryNames = [...]string{
	Other: "other", HIP: "hip", HSA: "hsa", RCCL: "rccl", CUDA: "cuda",
	Kernel: "kernel", Copy: "copy", Fill: "fill", Barrier: "barrier",
	Marker: "marker", GPUMarker: "gpu_marker", Operator: "operator",
	Memory: "memory", Runtime: "runtime", Recorder: "gotrace", Telemetry: "telemetry",
	Sched: "sched", Sample: "sample",
}

// String returns the name under which traces store the category.
func (c Category) String() string {
	if int(c) >= len(categoryNames) {
		c = Other
	}
	return categoryNames[c]
}

// ParseCategory is the inverse of String. Unknown names give Other.
func ParseCategory(name string) Category {
	for c, n := range categoryNames {
		if n == name {
			return Category(c)
		}
	}
	return Other
}

// IsCall reports whether c is a call of a GPU runtime or library.
func (c Category) IsCall() bool { return c == HIP || c == HSA || c == RCCL || c == CUDA }

// IsGPUWork reports whether c is an operation in a GPU's queue.
func (c Category) IsGPUWork() bool { return c == Kernel || c == Copy || c == Fill || c == Barrier }
