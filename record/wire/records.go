package wire

// The kinds of record, each with the type that it has.
const (
	KindNone             = iota
	KindLink             // Header: the ring goes on in chunk ID
	KindProcess          // ProcessInfo
	KindLibrary          // Text: the path of the library that serves API ID
	KindStall            // Stall
	KindNotice           // Notice
	KindCall             // Call
	KindEnter            // Call: an open call that is about to cause GPU work
	KindMark             // Marker
	KindPush             // Marker
	KindPop              // Marker
	KindRangeStart       // Marker
	KindRangeStop        // Marker
	KindWindow           // Header: the program opened (ID 1) or closed (ID 0) the window
	KindNameThread       // Marker
	KindNameStream       // Marker: Range is the stream
	KindDevice           // Device
	KindPool             // Pool
	KindAnchor           // Anchor
	KindQueue            // Queue
	KindQueueEnd         // Queue
	KindCodeLoad         // Code
	KindCodeUnload       // Code
	KindSymbol           // Symbol
	KindAllocate         // Memory
	KindAllocatePhysical // Memory: Address is a handle, to be mapped later
	KindFree             // Memory
	KindMap              // Memory: Pool is the handle of physical memory, or 0 for another process's
	KindScratch          // Scratch
	KindPacket           // Packet
	KindCopy             // Copy
	KindCounters         // Counters
)

// Bits of Header.Flags.
const (
	FlagPaused = 1 << iota // the window was closed
	FlagFolded             // a Call whose Cause counts identical repeats
	FlagCut                // the text was longer than MaxText
)

// The APIs. A Call's ID is its API shifted by APIShift, plus the function's
// position in that API's description.
const (
	APIHIP = iota
	APIHSA
	APIRCCL
	APIROCTx
	APICUDA
	APICount

	APIShift = 16
)

// A cause is a call's number within its process, shifted by CauseShift, plus
// a count of its GPU operations (in a Call) or the position of one among them.
// Zero means that no call is known.
const CauseShift = 24

// After a call, the agent marks each pointer argument whose target it copied.
// The word of a string then holds its length instead of its address.
const (
	Captured    = 1 << 63
	CapturedCut = 1 << 62 // the string was longer than MaxText
)

// NoCell is the ID of an operation that is not timed.
const NoCell = 1<<32 - 1

// NoDevice is the ID of a Pool of host memory.
const NoDevice = 1<<32 - 1

// A Header opens every record.
type Header struct {
	Kind  uint8
	Flags uint8
	Slots uint16 // the record's length
	ID    uint32
	// Time orders records across rings: whatever a record depends on has an
	// earlier Time, or is earlier in the same ring.
	Time uint64
}

// A Text is followed by Length bytes. So is every other record with a Length.
type Text struct {
	Header Header
	Length uint64
}

// A ProcessInfo opens a segment. Its text is the environment, NUL-separated.
type ProcessInfo struct {
	Header Header
	Name   [64]byte
	Length uint64
}

// A Stall is a wait for the recorder, from Start to Time.
type Stall struct {
	Header Header
	Start  uint64
}

// What a Notice says.
const (
	NoticeTooDeep        = iota // a call nested beyond MaxFrames and is not recorded
	NoticeHooked                // the HSA runtime has loaded the agent; Value is 1 if HIP is in the process
	NoticeNoIntercept           // a queue could not be intercepted; Value is the status
	NoticeRuntimeSignals        // cells cannot be used, so the runtime's signals are
	NoticeNewerTable            // the HSA tables have Value entries that the agent does not know
	NoticeUnhooked              // HSA function Value, which makes GPU work that is not timed, was used
	NoticeNoROCTx               // ROCTx was called with no ROCTx library loaded
	NoticeSecondCopy            // the program looked up a function in a second copy of API Value
)

// A Notice tells of something that limits the trace. Its ID says what.
type Notice struct {
	Header Header
	Value  uint64
}

// A Call lasted from Start to Time. Its arguments follow, as package api lays
// them out.
type Call struct {
	Header Header
	Start  uint64
	Cause  uint64
	Result uint64
}

// A Marker is a mark or one end of a range. For a push or a pop, ID is how
// many ranges of the thread are open outside this one.
type Marker struct {
	Header Header
	Range  uint64
	Length uint64
}

// A Device is the ID-th GPU of the HSA runtime. Its text is the list by which
// the environment selects HIP's devices, or "*" if it has none.
type Device struct {
	Header       Header
	Agent        uint64
	MemoryBytes  uint64
	Domain, BDF  uint32
	ComputeUnits uint32
	ClockMHz     uint32
	Arch, Model  [64]byte
	UUID         [24]byte
	Length       uint64
}

// A Pool is a source of memory on device ID.
type Pool struct {
	Header Header
	Handle uint64
	Kind   uint64 // hsa_amd_memory_pool_global_flag_t
}

// An Anchor is one instant on device ID's clock and on CLOCK_BOOTTIME.
type Anchor struct {
	Header    Header
	GPU, Host uint64
}

// A Queue is the process's ID-th hardware queue.
type Queue struct {
	Header Header
	Device uint32
	Size   uint32
}

// Code is a code object of an executable. Its text is where it came from.
type Code struct {
	Header     Header
	Executable uint64
	Bytes      uint64
	Length     uint64
}

// A Symbol is a kernel on device ID. Its text is the mangled name.
type Symbol struct {
	Header     Header
	Executable uint64
	Object     uint64
	Descriptor [64]byte // zeros if it could not be read
	Length     uint64
}

// Memory is an allocation from Pool, or the end of one.
type Memory struct {
	Header  Header
	Address uint64
	Bytes   uint64
	Pool    uint64
}

// Scratch is an event of the runtime's scratch manager. ID is its
// hsa_amd_tool_event_kind_t.
type Scratch struct {
	Header Header
	Queue  uint32
	Flags  uint32
	Bytes  uint64
}

// A Packet went into a queue, and will complete cell ID.
type Packet struct {
	Header Header
	Cause  uint64
	Queue  uint32
	Ticket uint32 // of the Counters that will follow, or 0
	_      [32]byte
	AQL    [64]byte // as the program wrote it
}

// A Copy went to a copy engine, and will complete cell ID.
type Copy struct {
	Header                   Header
	Cause                    uint64
	Source, Target           uint64
	SourceAgent, TargetAgent uint64
	Bytes                    uint64
	Signal                   uint64
}
