package record

// A Run describes a trace as a whole. Unknown details are zero.
type Run struct {
	// Recorder is the tool that recorded the trace: "gotrace", "kineto",
	// "rocprofv3", "rocprof" or "rpd". Conversion does not change it.
	Recorder        string `json:"recorder"`
	RecorderVersion string `json:"recorder_version,omitempty"`

	Command []string          `json:"command,omitempty"`
	Host    string            `json:"host,omitempty"`
	Env     map[string]string `json:"env,omitempty"`    // only variables on an allow-list
	Traced  []string          `json:"traced,omitempty"` // the layers asked for, such as "hip"

	// Job is the same for all parts of one parallel job, and WorldSize is how
	// many ranks that job has.
	Job       string `json:"job,omitempty"`
	WorldSize int    `json:"world_size,omitempty"`

	Start Time `json:"start_ns,omitempty"`
	End   Time `json:"end_ns,omitempty"`
	// UnixOffset, added to a Time, gives nanoseconds since 1970.
	UnixOffset int64 `json:"unix_offset_ns,omitempty"`
	// Windows are the stretches that were kept. None means the whole run.
	Windows []Window `json:"windows,omitempty"`

	Processes []Process `json:"processes,omitempty"`
	Devices   []Device  `json:"devices,omitempty"`
	Libraries []Library `json:"libraries,omitempty"`
	// Simulated is set when GPU times come from the software GPU.
	Simulated bool `json:"simulated,omitempty"`

	// Launches counts the kernels that calls asked for, and Launched those of
	// them that are in the trace, finished or not.
	Launches int64 `json:"launches,omitempty"`
	Launched int64 `json:"launched,omitempty"`
	// Dropped counts events that were lost, by cause.
	Dropped map[string]int64 `json:"dropped,omitempty"`
	// Gaps names what is missing but cannot be counted, such as a layer that
	// could not be hooked. Each is a sentence with the cause and the remedy.
	Gaps []string `json:"gaps,omitempty"`
	// Truncated is set by a reader when the file ends early.
	Truncated bool `json:"truncated,omitempty"`
	// Repairs counts impossible timestamps, by what was wrong.
	Repairs map[string]int64 `json:"repairs,omitempty"`
	// Notes are sentences that a reader should see, though nothing was lost.
	Notes []string `json:"notes,omitempty"`

	// Exit is how the program ended; nil if it had not, or if that is unknown.
	Exit *Exit `json:"exit,omitempty"`
	// OverheadNS estimates the time that recording added to the program's
	// threads, summed over them.
	OverheadNS int64 `json:"overhead_ns,omitempty"`
}

// A Window is a stretch of time.
type Window struct {
	Start Time `json:"start_ns"`
	End   Time `json:"end_ns"`
}

// A Library is a GPU runtime that the program loaded.
type Library struct {
	Name    string `json:"name"` // such as "HIP"
	Version string `json:"version,omitempty"`
	Path    string `json:"path,omitempty"`
}

// Exit is how a program ended.
type Exit struct {
	Status int    `json:"status"`           // 128+n after signal n
	Signal string `json:"signal,omitempty"` // such as "SIGABRT"
}

// TotalDropped returns how many events were lost, whatever the cause.
func (r *Run) TotalDropped() int64 {
	var total int64
	for _, n := range r.Dropped {
		total += n
	}
	return total
}

// Complete reports whether nothing was lost. A crash or a window does not
// make a trace incomplete.
func (r *Run) Complete() bool {
	return r.TotalDropped() == 0 && len(r.Gaps) == 0 && !r.Truncated && r.Launched >= r.Launches
}
