package runs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gotrace/record"
)

// Read passes the part's events to sink on the part's own clock. Their
// correlation ids differ from those of the run's other parts.
func (p *Part) Read(sink record.Sink) (*record.Run, error) { return p.read(sink, 0) }

func (p *Part) read(sink record.Sink, shift record.Time) (*record.Run, error) {
	if p.idShift == 0 && shift == 0 {
		return p.Trace.Read(sink)
	}
	var moved record.Event
	return p.Trace.Read(record.SinkFunc(func(e *record.Event) error {
		moved = *e
		if moved.Correlation != 0 {
			moved.Correlation += p.idShift
		}
		moved.Start += shift
		moved.End += shift
		if moved.Flags&record.Repaired != 0 {
			moved.RawStart += shift
			moved.RawEnd += shift
		}
		return sink.Write(&moved)
	}))
}

// Read passes the events of one part after another to sink, and returns the
// description of the whole. Parts on other clocks are put on the first part's
// by their wall clocks, which is only as exact as those agree.
func (r *Run) Read(sink record.Sink) (*record.Run, error) {
	return r.ReadEach(func(part Source) (*record.Run, error) { return part(sink) })
}

// A Source passes a trace's events to a sink.
type Source = func(record.Sink) (*record.Run, error)

// ReadEach is Read for a caller that reads each part itself.
func (r *Run) ReadEach(read func(part Source) (*record.Run, error)) (*record.Run, error) {
	var infos []*record.Run
	for _, p := range r.Parts {
		var shift record.Time
		if len(infos) > 0 {
			shift = clockShift(p.Info, infos[0])
		}
		info, err := read(func(sink record.Sink) (*record.Run, error) { return p.read(sink, shift) })
		if err != nil {
			return nil, err
		}
		info.Start += shift
		info.End += shift
		for i := range info.Windows {
			info.Windows[i].Start += shift
			info.Windows[i].End += shift
		}
		infos = append(infos, info)
	}
	return Combine(infos), nil
}

// SameClock reports whether two recordings of ours are from one boot of one
// host, and so share a clock exactly. Their ideas of when that boot was differ a
// little: each reads two clocks, and the wall clock may be stepped.
func SameClock(a, b *record.Run) bool {
	const slack = 500 * time.Millisecond
	return a.Recorder == "gotrace" && b.Recorder == "gotrace" && a.Host != "" && a.Host == b.Host &&
		time.Duration(a.UnixOffset-b.UnixOffset).Abs() < slack
}

// clockShift returns what moves a time from one trace's clock to another's.
func clockShift(from, to *record.Run) record.Time {
	if SameClock(from, to) || from.UnixOffset == 0 || to.UnixOffset == 0 {
		return 0
	}
	return record.Time(from.UnixOffset - to.UnixOffset)
}

// Combine describes a run from its parts, whose times must be on one clock.
func Combine(parts []*record.Run) *record.Run {
	if len(parts) == 1 {
		return parts[0]
	}
	first := parts[0]
	all := &record.Run{
		Recorder: first.Recorder, RecorderVersion: first.RecorderVersion,
		Command: first.Command, Host: first.Host, Env: first.Env, Job: first.Job,
		Start: first.Start, End: first.End, UnixOffset: first.UnixOffset,
	}
	for _, p := range parts {
		if p.Host != all.Host {
			all.Host = ""
		}
		all.WorldSize = max(all.WorldSize, p.WorldSize)
		all.Start, all.End = min(all.Start, p.Start), max(all.End, p.End)
		all.Processes = append(all.Processes, p.Processes...)
		all.Traced = union(all.Traced, p.Traced)
		all.Windows = union(all.Windows, p.Windows)
		all.Devices = union(all.Devices, p.Devices)
		all.Libraries = union(all.Libraries, p.Libraries)
		all.Gaps = union(all.Gaps, p.Gaps)
		all.Notes = union(all.Notes, p.Notes)
		all.Dropped = addCounts(all.Dropped, p.Dropped)
		all.Repairs = addCounts(all.Repairs, p.Repairs)
		all.Simulated = all.Simulated || p.Simulated
		all.Truncated = all.Truncated || p.Truncated
		// One part's surplus must not hide another's missing kernels.
		all.Launches += max(p.Launches, p.Launched)
		all.Launched += p.Launched
		all.OverheadNS += p.OverheadNS
		if p.Exit != nil && (all.Exit == nil || all.Exit.Status == 0) {
			all.Exit = p.Exit
		}
	}
	if missing := MissingRanks(all); missing != "" {
		all.Notes = union(all.Notes, []string{fmt.Sprintf("Of %d ranks, these have no trace here: %s.", all.WorldSize, missing)})
	}
	return all
}

// MissingRanks lists, as in "2,5-7", the ranks of the job that a run lacks.
func MissingRanks(run *record.Run) string {
	var spans []string
	next := 0
	for _, rank := range append(Ranks(run), run.WorldSize) {
		switch last := min(rank, run.WorldSize) - 1; {
		case last == next:
			spans = append(spans, fmt.Sprint(next))
		case last > next:
			spans = append(spans, fmt.Sprintf("%d-%d", next, last))
		}
		next = max(next, rank+1)
	}
	return strings.Join(spans, ",")
}

func union[T comparable](list, more []T) []T {
	for _, v := range more {
		if !slices.Contains(list, v) {
			list = append(list, v)
		}
	}
	return list
}

func addCounts(total, more map[string]int64) map[string]int64 {
	for name, n := range more {
		if total == nil {
			total = map[string]int64{}
		}
		total[name] += n
	}
	return total
}
