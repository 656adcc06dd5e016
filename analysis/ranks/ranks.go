// Package ranks finds which rank the others wait for.
//
// A collective ends on all ranks at about the same moment, so the rank whose
// kernel is shortest arrived last. Its time is the transfer, and what the
// others took beyond that is waiting. This needs no agreement between clocks.
// It uses repaired times.
//
// It is not part of the promised Go API, though its JSON form is stable.
package ranks

import (
	"cmp"
	"slices"

	"gotrace/analysis/summary"
	"gotrace/internal/kernelname"
	"gotrace/record"
)

// Result describes the collectives that could be matched across ranks.
type Result struct {
	Collectives int `json:"collectives"`
	// Unmatched counts the kernels with no counterpart on another rank.
	Unmatched int `json:"unmatched_kernels"`
	// WaitingNS and TransferNS are summed over the ranks.
	WaitingNS  int64 `json:"waiting_ns"`
	TransferNS int64 `json:"transfer_ns"`
	// Ranks is in falling order of the waiting that each caused.
	Ranks []Rank `json:"ranks"`
	// Straggler is the first of them, if it stands out.
	Straggler *Rank `json:"straggler"`
}

// A Rank is one process's part, on one GPU.
type Rank struct {
	summary.Owner
	Device      int `json:"device"`
	Collectives int `json:"collectives"`
	// Last is how often it arrived last. CausedNS is how long the others waited
	// then, and MedianLateNS how far behind them it typically was.
	Last         int   `json:"arrived_last"`
	CausedNS     int64 `json:"caused_waiting_ns"`
	MedianLateNS int64 `json:"median_late_ns"`
	WaitingNS    int64 `json:"waiting_ns"`
	TransferNS   int64 `json:"transfer_ns"`
	// ComputeNS is the time of its other kernels, and ComputeChange how much
	// that exceeds the other ranks' median, as a fraction.
	ComputeNS     int64   `json:"compute_ns"`
	ComputeChange float64 `json:"compute_change"`
	// WorstAt is when the others began their longest wait for it, on its clock.
	WorstAt record.Time `json:"worst_at_ns"`
	WorstNS int64       `json:"worst_ns"`

	late        []int64
	first, last record.Time
}

type memberKey struct {
	process record.Process
	device  int
}

// Collectives of one kind on one communicator run in the same order everywhere.
type groupKey struct{ communicator, operation string }

type member struct {
	Rank
	groups map[groupKey][]record.Window
}

// An Analysis is a record.Sink. It keeps 16 bytes for each collective kernel.
type Analysis struct {
	members    map[memberKey]*member
	collective map[string]bool
}

// New returns an empty Analysis.
func New() *Analysis { return &Analysis{map[memberKey]*member{}, map[string]bool{}} }

// Write takes an event. It never fails.
func (a *Analysis) Write(e *record.Event) error {
	if e.Category != record.Kernel || e.Kind != record.Span || e.Flags&record.Unfinished != 0 || e.Track.Device == nil {
		return nil
	}
	key := memberKey{*e.Track.Process, e.Track.Device.Index}
	m := a.members[key]
	if m == nil {
		m = &member{Rank{Owner: summary.OwnerOf(e.Track.Process), Device: key.device, first: e.Start, last: e.End}, map[groupKey][]record.Window{}}
		a.members[key] = m
	}
	m.first, m.last = min(m.first, e.Start), max(m.last, e.End)
	byName, known := a.collective[e.Name]
	if !known {
		byName = kernelname.IsCollective(e.Name)
		a.collective[e.Name] = byName
	}
	switch operation := e.Arg(record.ArgCollective).String(); {
	case operation == "" && !byName:
		m.ComputeNS += int64(e.Duration())
	case !pointToPoint(operation):
		group := groupKey{e.Arg(record.ArgCommunicator).String(), cmp.Or(operation, e.Name)}
		m.groups[group] = append(m.groups[group], record.Window{Start: e.Start, End: max(e.Start, e.End)})
	}
	return nil
}

// pointToPoint operations pair up by their peers, not by their order.
func pointToPoint(operation string) bool {
	return slices.Contains([]string{"send", "recv", "Send", "Recv", "ncclSend", "ncclRecv"}, operation)
}

// Result returns nil unless some collective ran on two ranks. Call it once.
func (a *Analysis) Result() *Result {
	var members []*member
	for _, m := range a.members {
		members = append(members, m)
	}
	slices.SortFunc(members, func(m, n *member) int { return compareRanks(&m.Rank, &n.Rank) })
	r := &Result{}
	for _, group := range groups(members) {
		r.match(group)
	}
	if r.Collectives == 0 {
		return nil
	}
	var span int64
	for _, m := range members {
		if m.Collectives == 0 {
			continue
		}
		var others []int64
		for _, n := range members {
			if n != m && n.Collectives > 0 {
				others = append(others, n.ComputeNS)
			}
		}
		if typical := median(others); typical > 0 {
			m.ComputeChange = float64(m.ComputeNS)/float64(typical) - 1
		}
		m.MedianLateNS = median(m.late)
		r.WaitingNS, r.TransferNS, span = r.WaitingNS+m.WaitingNS, r.TransferNS+m.TransferNS, span+int64(m.last-m.first)
		r.Ranks = append(r.Ranks, m.Rank)
	}
	slices.SortStableFunc(r.Ranks, func(a, b Rank) int { return cmp.Compare(b.CausedNS, a.CausedNS) })
	// Some rank is always last. It is to blame when it causes twice the waiting
	// of any other, and that is a real part of the run.
	const leastShare = 0.02
	if top := &r.Ranks[0]; top.CausedNS > 2*r.Ranks[1].CausedNS && float64(top.CausedNS) > leastShare*float64(span) {
		r.Straggler = top
	}
	return r
}

func compareRanks(a, b *Rank) int {
	number := func(r *Rank) int { return *cmp.Or(r.Rank, new(record.NoRank)) }
	return cmp.Or(cmp.Compare(number(a), number(b)), cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID), cmp.Compare(a.Device, b.Device))
}

// median sorts values.
func median(values []int64) int64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}
