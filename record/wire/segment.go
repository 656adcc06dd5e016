package wire

// The geometry of a segment: a Segment, then MaxRings of Ring, then chunks.
const (
	// Magic opens every segment. Its last byte is the schema's version.
	Magic = 0x01_65_63_61_72_74_6f_67

	SlotBytes = 64
	// ChunkBytes is the step by which a ring grows. It holds the longest record.
	ChunkBytes = 128 << 10
	MaxChunks  = 1 << 16
	MaxRings   = 8192

	RingsOffset  = 1 << 20
	RingBytes    = 4096
	ChunksOffset = RingsOffset + MaxRings*RingBytes

	// FrameBytes holds a Call and the arguments that it was passed by value.
	FrameBytes = 256
	// MaxFrames is how deeply traced calls may nest.
	MaxFrames = 14

	// MaxText is where a record's text is cut.
	MaxText = 96 << 10

	// SpareChunks lie beyond the memory limit. They serve what cannot wait for
	// the recorder: each thread's current chunk, cells, and essential records.
	SpareChunks = 4096

	// PatienceNS is how long a producer waits on a recorder whose heartbeat
	// has stopped, before it drops instead.
	PatienceNS = 2_000_000_000
)

// Settings are bits of the first field of the variable GOTRACE_AGENT, which
// reads "SETTINGS:BUDGET:SOCKET", the budget in chunks.
const (
	SettingTSC            = 1 << iota // times are rdtsc ticks, not CLOCK_BOOTTIME
	SettingDrop                       // drop records when memory is full; do not wait
	SettingGPU                        // time GPU work
	SettingHSA                        // record HSA calls
	SettingRuntimeSignals             // time GPU work with the runtime's signals, not with cells
	SettingCUDA                       // record CUDA
	SettingFromGo                     // in a Segment only: its producer is not the agent
)

// Bits of Segment.Gate. Calls are recorded while any is set.
const (
	GateOpen = 1 // the window is open
	// GateCapture is added for each stream that is being captured into a
	// graph, whose launches matter to a later window.
	GateCapture = 2
)

// A Segment holds the control words of one process. Words with different
// writers lie on different cache lines.
type Segment struct {
	Magic       uint64
	Chunks      uint32 // how many the segment has room for
	Settings    uint32
	StartedOpen uint32 // the gate that the producer started with
	_           [44]byte

	Gate uint32 // written by both sides, read on every call
	_    [60]byte

	// Written by the recorder.
	Heartbeat uint64 // CLOCK_BOOTTIME of its latest sign of life
	Budget    uint32 // ChunksUsed may rise to this without waiting
	_         [52]byte

	// Written by producers.
	ChunksUsed uint32
	RingsUsed  uint32
	Dropped    uint64 // records of threads that could get no ring
	_          [48]byte

	FreeChunks FreeList
	FreeCells  FreeList // chunks of Cell, which the GPU has mapped
}

// A FreeList is a queue of chunk numbers from the recorder to producers.
type FreeList struct {
	Taken uint32 // advanced by producers, by compare-and-swap
	_     [60]byte
	Given uint32 // advanced by the recorder, after it has stored the item
	_     [60]byte
	Items [MaxChunks]uint32
}

// The states of a Ring.
const (
	RingFree    = iota
	RingClaimed // a producer is filling in the fields
	RingOpen
	RingClosed // the thread has ended; the recorder frees it once drained
)

// A Ring describes one thread's chain of chunks.
type Ring struct {
	Head    uint64 // segment offset just past the last whole record
	Dropped uint64
	State   uint32
	Thread  uint32
	First   uint32 // the chunk that the ring began in
	_       uint32
	Name    [16]byte
	_       [208]byte

	// Fold is a polling call and its identical repeats, not yet in the ring.
	Fold [FrameBytes]byte
	// Frames are the open calls, outermost first, up to the first of kind 0.
	Frames [MaxFrames][FrameBytes]byte
}

// CellsPerChunk is how many cells a chunk of cells has.
const CellsPerChunk = ChunkBytes / SlotBytes

// A Cell tells the recorder when one GPU operation ran. It is laid out as an
// amd_signal_t, so that the GPU itself can complete it, even while the program
// dies. Value falls from 1 to 0 after Start and End are written.
type Cell struct {
	Kind       int64
	Value      int64
	_          [16]byte
	Start, End uint64 // GPU ticks, or zero if the times were lost
	_          [8]byte
	Outcome    uint64
}

// The outcomes of a Cell, other than the usual 0.
const (
	CellHostClock = 1 + iota // the times are already CLOCK_BOOTTIME
	CellRefused              // the runtime refused the operation, which never ran
	CellOnLoan               // the agent completes it, some time after the GPU is done
)
