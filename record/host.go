package record

// The names of Sched spans. A thread is in one of these states at a time.
const (
	StateRunning  = "Running"
	StateRunnable = "Runnable" // ready to run, and waiting for a CPU
	StateSleeping = "Sleeping"
	StateBlocked  = "Blocked" // in a sleep that signals do not end, as for a disk
	StateStopped  = "Stopped" // by a signal or a debugger
	StateExited   = "Exited"  // only as the value of ArgThen
)

// Names of the arguments of Sched spans and Sample instants.
const (
	ArgCPU      = "cpu"      // where the thread ran, or was about to
	ArgPriority = "priority" // Running: the kernel's, which is 120 plus the nice value
	ArgThen     = "then"     // Running: the next state, absent if the trace ended first
	ArgWokenBy  = "woken_by" // Runnable: one of the Waker values, absent after preemption
	ArgWaker    = "waker"    // Runnable: the id of the traced thread that woke it

	// ArgStack has a line for each frame, innermost first: the function, then
	// " in ", then the name of its program or library.
	ArgStack    = "stack"
	ArgCutShort = "cut_short" // the outer frames are missing
	ArgInKernel = "in_kernel" // the thread was in a system call or a page fault
)

// The values of ArgWokenBy.
const (
	WakerThread    = "a traced thread"
	WakerInterrupt = "an interrupt" // of a timer or a device
	WakerKernel    = "a kernel thread"
	WakerOther     = "another process"
)
