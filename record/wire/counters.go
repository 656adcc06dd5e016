package wire

// Counters are the hardware counts of the Packet whose Ticket is ID. Their text
// is a Tally for each instance of each event of that Group of the plan.
type Counters struct {
	Header  Header
	Group   uint32
	Outcome uint32
	Length  uint64
}

// The outcomes of Counters, other than the usual 0.
const (
	CountersOverlapped = 1 + iota // another kernel was let run beside this one
	CountersUnread                // aqlprofile could not give the counts
	CountersRefused               // device ID counts nothing, and the text says why
)

// A Tally is what one instance of a block counted, in each place that has it.
type Tally struct {
	Event            uint32 // its position in the group
	Samples          uint32
	Sum, Least, Most uint64
}
