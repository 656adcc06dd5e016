package summary

import (
	"cmp"
	"math/bits"
	"slices"
	"unsafe"

	"gotrace/record"
)

// subBits splits each doubling of a duration into 32 buckets, so a bucket's
// middle is within 1.6% of everything in it.
const subBits = 5

// A tally totals durations.
type tally struct {
	count, suspect  int64
	total, min, max int64
	low             int // the bucket that counts[0] stands for
	counts          []int64
}

func bucketOf(ns int64) int {
	shift := max(bits.Len64(uint64(ns))-subBits-1, 0)
	return shift<<subBits + int(ns>>shift)
}

func middleOf(bucket int) int64 {
	shift := max(bucket>>subBits-1, 0)
	return int64(bucket-shift<<subBits)<<shift + 1<<shift/2
}

func (t *tally) addEvent(e *record.Event) {
	if e.Flags&record.Suspect != 0 {
		t.count++
		t.suspect++
		return
	}
	start, end := e.Raw()
	t.add(int64(end - start))
}

func (t *tally) add(ns int64) {
	ns = max(ns, 0)
	bucket := bucketOf(ns)
	if uint(bucket-t.low) >= uint(len(t.counts)) {
		t.widen(bucket, ns)
	}
	t.counts[bucket-t.low]++
	t.count++
	t.total += ns
	t.min, t.max = min(t.min, ns), max(t.max, ns)
}

// widen makes room for a bucket, and for some beyond it.
func (t *tally) widen(bucket int, ns int64) {
	const margin = 8
	if t.counts == nil {
		t.low, t.min = bucket, ns
	}
	low, high := max(min(t.low, bucket-margin), 0), max(t.low+len(t.counts), bucket+margin)
	counts := make([]int64, high-low)
	copy(counts[t.low-low:], t.counts)
	t.low, t.counts = low, counts
}

func (t *tally) stat(name string) Stat {
	s := Stat{Name: name, Count: t.count, Suspect: t.suspect, TotalNS: t.total, MinNS: t.min, MaxNS: t.max}
	timed, below := t.count-t.suspect, int64(0)
	for i, n := range t.counts {
		if n == 0 {
			continue
		}
		ns := min(max(middleOf(t.low+i), t.min), t.max)
		s.Histogram = append(s.Histogram, Bucket{ns, n})
		if below*2 < timed {
			s.MedianNS = ns
		}
		if below*100 < timed*99 {
			s.P99NS = ns
		}
		below += n
	}
	return s
}

func byTime(a, b Stat) int {
	return cmp.Or(cmp.Compare(b.TotalNS, a.TotalNS), cmp.Compare(a.Name, b.Name))
}

// Limits on one table, past which new names are totalled as Others.
const (
	maxNames     = 1 << 15
	maxNameBytes = 64 << 20
)

// A table holds a T for each name. Sources reuse their strings, so a cache by
// address saves hashing names that run to kilobytes.
type table[T any] struct {
	byName map[string]*T
	bytes  int
	cache  [512]struct {
		name string
		item *T
	}
}

func (t *table[T]) get(name string) *T {
	address := uint64(uintptr(unsafe.Pointer(unsafe.StringData(name))))
	slot := &t.cache[address*0x9e3779b97f4a7c15>>55]
	if slot.item == nil || slot.name != name {
		slot.name, slot.item = name, t.find(name)
	}
	return slot.item
}

func (t *table[T]) find(name string) *T {
	item := t.byName[name]
	if item != nil {
		return item
	}
	if name != Others && (len(t.byName) >= maxNames || t.bytes >= maxNameBytes) {
		return t.find(Others)
	}
	if t.byName == nil {
		t.byName = map[string]*T{}
	}
	item = new(T)
	t.byName[name] = item
	t.bytes += len(name)
	return item
}

// rows converts a table's items, and sorts them by time.
func rows[T, R any](t *table[T], convert func(string, *T) R, stat func(R) Stat) []R {
	list := make([]R, 0, len(t.byName))
	for name, item := range t.byName {
		list = append(list, convert(name, item))
	}
	slices.SortFunc(list, func(a, b R) int { return byTime(stat(a), stat(b)) })
	return list
}
