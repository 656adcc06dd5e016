package ranks

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gotrace/internal/communicator"
	"gotrace/record"
)

// A sequence is one member's kernels in one group, in order.
type sequence struct {
	*member
	kernels []record.Window
	// shift added to a place in the group's longest sequence gives the place here.
	shift int
}

// groups lists the sequences that belong together.
func groups(members []*member) (list [][]*sequence) {
	byKey := map[groupKey][]*sequence{}
	for _, m := range members {
		uses := communicator.FirstUses{}
		for key, kernels := range m.groups {
			slices.SortFunc(kernels, func(a, b record.Window) int { return cmp.Compare(a.Start, b.Start) })
			uses.Note(key.communicator, kernels[0].Start)
		}
		shared := uses.Shared()
		for key, kernels := range m.groups {
			key.communicator = shared[key.communicator]
			byKey[key] = append(byKey[key], &sequence{member: m, kernels: kernels})
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(byKey), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(a.communicator, b.communicator), cmp.Compare(a.operation, b.operation))
	}) {
		list = append(list, byKey[key])
	}
	return list
}

// align finds how far a sequence is shifted, when its trace began earlier or
// later. Rightly aligned, the ends differ by a constant: the clocks' offset.
func align(reference, kernels []record.Window) int {
	const (
		reach, widest  = 64, 4096 // how far to look past either end, and in between
		samples, least = 256, 4
	)
	type fit struct {
		shift          int
		offset, spread float64
	}
	var fits []fit
	var offsets []int64
	shortfall := len(kernels) - len(reference)
	for shift := shortfall - reach; shift <= reach; shift++ {
		from, to := max(0, -shift), min(len(reference), len(kernels)-shift)
		if to-from < max(min(least, len(kernels)), len(kernels)/2) || min(-shift, shift-shortfall) > widest {
			continue
		}
		offsets = offsets[:0]
		for i := from; i < to; i += (to - from + samples - 1) / samples {
			offsets = append(offsets, int64(kernels[i+shift].End-reference[i].End))
		}
		f := fit{shift: shift, offset: float64(median(offsets))}
		for _, offset := range offsets {
			f.spread += math.Abs(float64(offset)-f.offset) / float64(len(offsets))
		}
		fits = append(fits, f)
	}
	// Steps may be so regular that several shifts fit. Traces of equal length
	// then most likely began together; for the rest the clocks decide.
	tolerated := 3*slices.MinFunc(fits, func(a, b fit) int { return cmp.Compare(a.spread, b.spread) }).spread + 1000
	if shortfall == 0 && slices.ContainsFunc(fits, func(f fit) bool { return f.shift == 0 && f.spread <= 3*tolerated }) {
		return 0
	}
	fits = slices.DeleteFunc(fits, func(f fit) bool { return f.spread > tolerated })
	return slices.MinFunc(fits, func(a, b fit) int { return cmp.Compare(math.Abs(a.offset), math.Abs(b.offset)) }).shift
}

// match splits each of a group's collectives into waiting and transfer.
func (r *Result) match(group []*sequence) {
	longest := slices.MaxFunc(group, func(a, b *sequence) int { return len(a.kernels) - len(b.kernels) })
	for _, s := range group {
		if r.Unmatched += len(s.kernels); s != longest {
			s.shift = align(longest.kernels, s.kernels)
		}
	}
	var present []*sequence
	var waits []int64
	for i := range longest.kernels {
		present = present[:0]
		for _, s := range group {
			if at := i + s.shift; at >= 0 && at < len(s.kernels) {
				present = append(present, s)
			}
		}
		// A rank that is missing may be the one that the rest waited for.
		if len(present) < max(len(group), 2) {
			continue
		}
		r.Collectives++
		r.Unmatched -= len(present)
		took := func(s *sequence) int64 { return int64(s.kernels[i+s.shift].End - s.kernels[i+s.shift].Start) }
		last := slices.MinFunc(present, func(a, b *sequence) int { return cmp.Compare(took(a), took(b)) })
		waits = waits[:0]
		for _, s := range present {
			wait := took(s) - took(last)
			s.Collectives++
			s.WaitingNS += wait
			s.TransferNS += took(last)
			last.CausedNS += wait
			if s != last {
				waits = append(waits, wait)
			}
		}
		late := median(waits)
		last.Last++
		last.late = append(last.late, late)
		if late > last.WorstNS {
			last.WorstAt, last.WorstNS = last.kernels[i+last.shift].Start-record.Time(late), late
		}
	}
}
