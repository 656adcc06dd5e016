package perfettopb

import "gotrace/record"

// NewTrack returns the declaration of t under the given id.
func NewTrack(id uint64, t *record.Track) *Track {
	p := t.Process
	m := &Track{
		Id: &id, Kind: new(uint32(t.Kind)), Number: new(t.ID), Name: []byte(t.Name), Unit: []byte(t.Unit), Nested: new(t.Nested),
		Process: &Process{Pid: new(int64(p.PID)), Name: []byte(p.Name), Host: []byte(p.Host), Rank: new(int64(p.Rank))},
	}
	if d := t.Device; d != nil {
		m.Device = &Device{
			Index: new(int64(d.Index)), Model: []byte(d.Model), Arch: []byte(d.Arch), Pci: []byte(d.PCI),
			ComputeUnits: new(int64(d.ComputeUnits)), ClockMhz: new(int64(d.ClockMHz)), MemoryBytes: new(d.MemoryBytes),
		}
	}
	return m
}

// Model is the inverse of NewTrack. Its Process and Device are new values.
func (m *Track) Model() record.Track {
	p := m.GetProcess()
	t := record.Track{
		Kind: record.TrackKind(m.GetKind()), ID: m.GetNumber(), Name: string(m.Name), Unit: string(m.Unit), Nested: m.GetNested(),
		Process: &record.Process{PID: int(p.GetPid()), Name: string(p.GetName()), Host: string(p.GetHost()), Rank: int(p.GetRank())},
	}
	if d := m.Device; d != nil {
		t.Device = &record.Device{
			Index: int(d.GetIndex()), Model: string(d.Model), Arch: string(d.Arch), PCI: string(d.Pci),
			ComputeUnits: int(d.GetComputeUnits()), ClockMHz: int(d.GetClockMhz()), MemoryBytes: d.GetMemoryBytes(),
		}
	}
	return t
}
