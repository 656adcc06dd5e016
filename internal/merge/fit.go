package merge

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gotrace/record"
)

// A collective is one rank's kernel for an operation that several take part in.
// It starts when that rank arrives, but ends at nearly the same moment on all.
type collective struct {
	start, end record.Time
	label      uint64 // equal for kernels that could be the same operation
}

const (
	// reach is how many places either side of a guess two series are tried at.
	reach = 48
	// maxDrift is far beyond any working clock; NTP slews by 500 ppm at most.
	maxDrift = 2e-3
	// fewPairs is the least that say anything about scatter or drift.
	fewPairs = 5
	// maxByTime bounds the work of pairing by time, which is done for each guess.
	maxByTime = 1024
)

// A line says how far one clock is ahead of another at each of its own times.
type line struct {
	at     record.Time
	offset record.Time // at that time
	drift  float64
}

func (l line) ahead(t record.Time) record.Time {
	if l.drift == 0 {
		return l.offset
	}
	return l.offset + record.Time(math.Round(l.drift*float64(t-l.at)))
}

// A fit is a line with how well it is known.
type fit struct {
	line
	err       float64 // in nanoseconds, anywhere in the trace
	pairs     int
	ambiguous bool // other pairings fit as well; the wall clocks chose
}

// match finds how far the clock of series b is ahead of a's, for a trace that
// covers span.
func match(a, b []collective, span record.Window) (fit, bool) {
	shift, ambiguous, ok := pairUp(a, b)
	if !ok {
		return fit{}, false
	}
	f := fitLine(overlap(a, b, shift), span)
	f.ambiguous = ambiguous
	// If either lacks some collectives, no shift pairs them. Pairing by time
	// does, but among its many guesses one may fit by chance, so it has to be
	// far better.
	const guesses, margin = 10, 10
	best, a, b := f, a[:min(len(a), maxByTime)], b[:min(len(b), maxByTime)]
	if spacing := float64(b[len(b)-1].end-b[0].end) / float64(len(b)); f.err < spacing/margin {
		return f, true
	}
	for _, x := range a[:min(len(a), guesses)] {
		for _, y := range b[:min(len(b), guesses)] {
			if p := byTime(a, b, y.end-x.end); len(p.a) >= max(fewPairs, min(len(a), len(b))/2) {
				if g := fitLine(p, span); g.err < f.err/margin && g.err < best.err {
					best = g
				}
			}
		}
	}
	return best, true
}

// byTime pairs the collectives that end nearest to each other and ran at a
// common moment, supposing that b's clock is ahead by offset.
func byTime(a, b []collective, offset record.Time) (p pairs) {
	distance := func(x, y collective) time.Duration { return (y.end - offset).Sub(x.end).Abs() }
	for len(a) > 0 && len(b) > 0 {
		switch x, y := a[0], b[0]; {
		case len(a) > 1 && distance(a[1], y) < distance(x, y):
			a = a[1:]
		case len(b) > 1 && distance(x, b[1]) < distance(x, y):
			b = b[1:]
		default:
			if x.label == y.label && y.start-offset < x.end && x.start < y.end-offset {
				p.a, p.b = append(p.a, x), append(p.b, y)
			}
			a, b = a[1:], b[1:]
		}
	}
	return p
}

type pairs struct{ a, b []collective }

// overlap pairs b[i] with a[i+shift].
func overlap(a, b []collective, shift int) pairs {
	a, b = a[min(max(shift, 0), len(a)):], b[min(max(-shift, 0), len(b)):]
	n := min(len(a), len(b))
	return pairs{a[:n], b[:n]}
}

func (p pairs) gap(i int) record.Time { return p.b[i].end - p.a[i].end }

// roughness is how much the gap changes from one pair to the next. Neither
// offset nor drift raises it, but a wrong pairing does.
func (p pairs) roughness() (_ float64, alike bool) {
	const samples = 256
	var changes []float64
	unlike, tried := 0, 0
	for i, step := 0, len(p.a)/samples|1; i < len(p.a); i += step {
		if tried++; p.a[i].label != p.b[i].label {
			unlike++
		}
		if i > 0 {
			changes = append(changes, math.Abs(float64(p.gap(i)-p.gap(i-1))))
		}
	}
	// A high quantile, since in a regular loop only the intervals between steps
	// tell pairings apart.
	return quantile(changes, 0.8), unlike <= tried/10
}

// pairUp finds which collectives of two ranks are the same. The traces may have
// begun at different ones, and the wall clocks may be out by many.
func pairUp(a, b []collective) (shift int, ambiguous, ok bool) {
	if len(a) == 0 || len(b) == 0 {
		return 0, false, false
	}
	byEnd := func(c collective, t record.Time) int { return cmp.Compare(c.end, t) }
	inA, _ := slices.BinarySearchFunc(a, b[0].end, byEnd)
	inB, _ := slices.BinarySearchFunc(b, a[0].end, byEnd)
	scores, best := map[int]float64{}, math.Inf(1)
	shorter := min(len(a), len(b))
	for _, guess := range []int{0, len(a) - len(b), inA - inB} {
		for s := guess - reach; s <= guess+reach; s++ {
			p := overlap(a, b, s)
			if _, tried := scores[s]; tried || len(p.a) < max(min(shorter/2, 64), min(shorter, fewPairs)) {
				continue
			}
			if score, alike := p.roughness(); alike {
				scores[s], best = score, min(best, score)
			}
		}
	}
	var plausible []int
	for s, score := range scores {
		if score <= 2*best+100 {
			plausible = append(plausible, s)
		}
	}
	switch {
	case len(plausible) == 0:
		return 0, false, false
	case len(a) == len(b) && slices.Contains(plausible, 0): // both saw them all
		return 0, false, true
	}
	distance := func(s int) time.Duration { return time.Duration(overlap(a, b, s).gap(0)).Abs() }
	shift = slices.MinFunc(plausible, func(x, y int) int { return cmp.Or(cmp.Compare(distance(x), distance(y)), x-y) })
	return shift, len(plausible) > 1, true
}

// fitLine fits a line through the gaps by medians, which a few wild pairs do
// not move. It applies only what stands out from the scatter.
//
// The error is the scatter of the gaps, since one rank may end every collective
// that much later than another, plus three standard errors of the line at the
// trace's farther end, plus whatever was not applied.
func fitLine(p pairs, span record.Window) fit {
	n := len(p.a)
	f := fit{line: line{at: p.b[n/2].end, offset: p.gap(n / 2)}, pairs: n}
	x := func(i int) float64 { return float64(p.b[i].end - f.at) }
	y := func(i int) float64 { return float64(p.gap(i) - f.offset) }
	each := func(n int, value func(i int) float64) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = value(i)
		}
		return values
	}
	var slope, slopeErr, scatter float64
	if n >= fewPairs {
		slope = quantile(each(n/2, func(i int) float64 { return (y(i+n-n/2) - y(i)) / max(x(i+n-n/2)-x(i), 1) }), 0.5)
		if math.Abs(slope) > maxDrift {
			slope = 0
		}
	}
	level := quantile(each(n, func(i int) float64 { return y(i) - slope*x(i) }), 0.5)
	residuals := each(n, func(i int) float64 { return math.Abs(y(i) - slope*x(i) - level) })
	if n >= fewPairs {
		// The standard deviation, if they are normal. A fitted line hugs few points.
		scatter = 1.4826 * quantile(residuals, 0.5) * (1 + 20/float64(n))
		var squares float64
		for i := range n {
			squares += x(i) * x(i)
		}
		slopeErr = min(1.5*scatter/math.Sqrt(squares+1), maxDrift/3)
	} else {
		// All that is known is that the two kernels ran at some common moment.
		scatter = max(slices.Max(residuals), slices.Min(each(n, func(i int) float64 {
			return float64(max(p.a[i].end-p.a[i].start, p.b[i].end-p.b[i].start))
		})))
	}
	far := max(math.Abs(float64(span.Start-f.at)), math.Abs(float64(span.End-f.at)))
	f.err = 2 + scatter + 3*slopeErr*far // 2 for rounding
	if n >= fewPairs {
		f.err += 3 * 1.25 * scatter / math.Sqrt(float64(n))
	}
	f.offset += record.Time(math.Round(level))
	if math.Abs(slope) > 3*slopeErr {
		f.drift = slope
	} else {
		f.err += math.Abs(slope) * far
	}
	if size := math.Abs(float64(f.offset)); f.drift == 0 && size <= scatter {
		f.offset, f.err = 0, f.err+size
	}
	return f
}

// quantile sorts values, and returns 0 if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	at := q * float64(len(values)-1)
	low, high := values[int(at)], values[int(math.Ceil(at))]
	return low + (high-low)*(at-math.Floor(at))
}
