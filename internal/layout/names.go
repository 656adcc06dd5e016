package layout

import (
	"cmp"
	"fmt"
	"strings"

	"gotrace/record"
)

// Shown returns text as a viewer can take it: valid UTF-8 without NUL.
func Shown(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// ProcessName labels a process, with its rank and host if it has a rank.
func ProcessName(p *record.Process) string {
	name := cmp.Or(p.Name, "Process")
	if p.Rank == record.NoRank {
		return Shown(name)
	}
	name = fmt.Sprintf("Rank %d: %s", p.Rank, name)
	if p.Host != "" {
		name += " on " + p.Host
	}
	return Shown(name)
}

// DeviceName labels a GPU.
func DeviceName(d *record.Device) string {
	if model := cmp.Or(d.Model, d.Arch); model != "" {
		return Shown(fmt.Sprintf("GPU %d (%s)", d.Index, model))
	}
	return fmt.Sprintf("GPU %d", d.Index)
}

// TrackName labels a track among those of its process or device.
func TrackName(t *record.Track) string {
	switch {
	case t.Kind == record.CPUTrack:
		return Shown(fmt.Sprintf("%s %d on the CPU", cmp.Or(t.Name, "Thread"), t.ID))
	case t.Name != "":
		return Shown(t.Name)
	case t.Kind == record.ThreadTrack:
		return "Thread"
	case t.Kind == record.StreamTrack:
		return fmt.Sprintf("Stream %d", t.ID)
	case t.Kind == record.RangeTrack && t.Device != nil:
		return fmt.Sprintf("Stream %d ranges", t.ID)
	case t.Kind == record.RangeTrack:
		return "Ranges"
	}
	return "Counter"
}

// A TrackKey is equal for tracks that are the same in every detail.
type TrackKey struct {
	Process   record.Process
	Device    record.Device
	HasDevice bool
	track     record.Track
}

// KeyOf returns t's key.
func KeyOf(t *record.Track) TrackKey {
	k := TrackKey{Process: *t.Process, track: *t}
	if t.Device != nil {
		k.Device, k.HasDevice = *t.Device, true
	}
	k.track.Process, k.track.Device = nil, nil
	return k
}

// Tracks gives equal tracks one pointer, and likewise their processes and the
// devices of a process. The zero value is ready to use.
type Tracks struct {
	tracks    map[record.Track]*record.Track
	processes map[record.Process]*record.Process
	devices   map[processDevice]*record.Device
}

type processDevice struct {
	process *record.Process
	device  record.Device
}

// Len returns the number of distinct tracks.
func (s *Tracks) Len() int { return len(s.tracks) }

// Get returns the one track that equals t.
func (s *Tracks) Get(t record.Track) *record.Track {
	t.Process = canonical(&s.processes, *t.Process, *t.Process)
	if t.Device != nil {
		t.Device = canonical(&s.devices, processDevice{t.Process, *t.Device}, *t.Device)
	}
	return canonical(&s.tracks, t, t)
}

func canonical[K comparable, V any](m *map[K]*V, key K, value V) *V {
	p := (*m)[key]
	if p == nil {
		if *m == nil {
			*m = map[K]*V{}
		}
		p = new(value)
		(*m)[key] = p
	}
	return p
}

// FlagNames has the name of each bit of record.Flags, lowest first.
var FlagNames = [...]string{"unfinished", "failed", "repaired", "suspect", "clipped"}
