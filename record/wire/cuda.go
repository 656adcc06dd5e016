package wire

// The kinds of record that only CUDA's hooks write.
const (
	KindCUDAStatus     = 64 + iota // CUDAStatus
	KindCUDAContext                // CUDAContext
	KindCUDAFunction               // Text: the name of the function whose Calls have this ID
	KindCUDASymbol                 // Marker: the mangled name of the kernel that is known by Range
	KindCUDANode                   // CUDANode
	KindCUDAKernel                 // CUDAKernel
	KindCUDACopy                   // CUDACopy
	KindCUDAFill                   // CUDAWork
	KindCUDANameStream             // Marker: Range is the stream's handle
	KindCUDAPopWithin              // Marker: a range at depth ID ended before one inside it
)

// The ID of a CUDA Call is APICUDA shifted by APIShift, plus CUDADriver for a
// function of the driver, plus CUPTI's number for the function.
const (
	CUDADriver    = 1 << 11
	CUDAFunctions = 2 * CUDADriver
)

// A CUDACall opens the arguments of a CUDA Call, whose Cause is CUPTI's
// correlation id. The function's own arguments follow.
type CUDACall struct {
	Symbol   uint64 // of the kernel that it launches
	Context  uint32
	Captured uint32 // 1 if it added to a graph, and so ran nothing
}

// What a CUDAStatus says.
const (
	CUDAAttached    = iota // Value is the driver's version
	CUDAMissing            // no CUPTI could be loaded; the text is the loader's reason
	CUDAUnsupported        // Value is CUPTI's version, and the text its path
	CUDARefused            // CUPTI failed with error Value; the text names it
	CUDAYielded            // the program's own profiler asked for CUPTI
	CUDADropped            // CUPTI lost Value records
	CUDAExiting            // the process exits, and all its earlier GPU work has been reported
)

// A CUDAStatus tells how things stand with CUPTI. Its ID says what.
type CUDAStatus struct {
	Header Header
	Value  uint64
	Length uint64
}

// A CUDAContext says which GPU context ID is on.
type CUDAContext struct {
	Header            Header
	MemoryBytes       uint64
	Device            uint32
	Major, Minor      uint32
	Multiprocessors   uint32
	Kilohertz         uint32
	Domain, Bus, Slot uint32
	Model             [64]byte
}

// A CUDANode is a new node of a graph, or a copy of node Original.
type CUDANode struct {
	Header   Header
	Node     uint64
	Original uint64
}

// CUDAWork is an operation on a GPU. Its ID is the correlation id of its call.
type CUDAWork struct {
	Header Header
	// Start and End are CLOCK_BOOTTIME. End is 0 if CUPTI has no times, and
	// Running is then 1 if that is because the process did not wait for it.
	Start, End     uint64
	Node           uint64 // the graph's number, then the node's, in 32 bits each
	Bytes          uint64 // of a copy or a fill
	Device, Stream uint32
	Running        uint64
}

// A CUDAKernel is the CUDAWork of a kernel.
type CUDAKernel struct {
	Work                 CUDAWork
	Symbol               uint64
	Grid, Block, Cluster [3]uint32
	Shared, Local        uint32 // bytes for each block, and for each thread
	Registers            uint32
}

// A CUDACopy is the CUDAWork of a copy.
type CUDACopy struct {
	Work                       CUDAWork
	Direction                  uint32 // CUpti_ActivityMemcpyKind
	Source, Target             uint32 // devices
	SourceMemory, TargetMemory uint32 // CUpti_ActivityMemoryKind
	_                          uint32
}
