package record

// TrackKind says what a track's events have in common.
type TrackKind uint8

// The kinds of track.
const (
	ThreadTrack  TrackKind = iota // a host thread; ID is its thread id
	StreamTrack                   // GPU work; ID is the stream's number
	RangeTrack                    // ranges of no one thread; with a Device, those drawn over stream ID
	CounterTrack                  // samples of one quantity, of the Device if there is one
	CPUTrack                      // the Sched spans and Sample instants of a host thread; ID is its thread id
)

// A Track is a row of the timeline. A source uses one *Track for all of a
// row's events, and changes neither it nor what it points to after first use.
type Track struct {
	Kind    TrackKind
	Process *Process // never nil
	Device  *Device  // nil on the host
	ID      int64
	Name    string // optional, except for counters
	Unit    string // counters: "bytes", "count", "ns", or a symbol such as "W"

	// Nested is the source's word that the track's spans nest like the calls
	// of a thread and that, of two with the same Start or which touch, the
	// outer or earlier one is written first. Exporters then keep them on one
	// row in whatever order they come. Without it, a span that overlaps
	// another or comes out of order may be given a row of its own.
	Nested bool
}

// NoRank is the Rank of a process that is not part of a parallel job.
const NoRank = -1

// A Process is one process on one host.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name,omitempty"`
	Host string `json:"host,omitempty"`
	Rank int    `json:"rank"` // NoRank if it has none
}

// A Device is a GPU as one process sees it. Unknown details are zero.
type Device struct {
	Index        int    `json:"index"` // as the program counts its devices
	Model        string `json:"model,omitempty"`
	Arch         string `json:"arch,omitempty"` // such as "gfx90a" or "sm_90"
	PCI          string `json:"pci,omitempty"`  // such as "0000:c1:00.0"
	ComputeUnits int    `json:"compute_units,omitempty"`
	ClockMHz     int    `json:"clock_mhz,omitempty"` // the highest
	MemoryBytes  int64  `json:"memory_bytes,omitempty"`
}
