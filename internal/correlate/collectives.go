//go:build linux

package correlate

import (
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/rccl"
)

// maxGrouped bounds the collectives remembered for one group.
const maxGrouped = 1 << 12

// collectiveEntered notes that an open RCCL call is about to launch.
func (p *Process) collectiveEntered(t *thread, f *function, args []byte) {
	if !t.inRCCL && f.collective {
		e := p.begin(record.Span, record.RCCL, f.Name, t.track, 0, 0)
		e.Args, _ = p.decoders[wire.APIRCCL].Passed(e.Args, f.Func, args)
		t.collectives = append(t.collectives, rccl.ReadCollective(e))
	}
	t.inRCCL = true
}

// collectiveReturned gives a call its size. Within a group, its kernel is yet to come.
func (p *Process) collectiveReturned(t *thread, f *function, e *record.Event) {
	if f.collective {
		c := rccl.ReadCollective(e)
		addArg(e, record.ArgBytes, record.Uint(c.Bytes))
		if !t.inRCCL && len(t.collectives) < maxGrouped {
			t.collectives = append(t.collectives, c)
		}
	}
	if t.inRCCL = false; t.groupDepth == 0 {
		t.collectives = t.collectives[:0]
	}
}

func (p *Process) groupChanged(t *thread, f *function, _ *record.Event) {
	if f.Name == "ncclGroupStart" {
		t.groupDepth++
	} else if t.groupDepth = max(t.groupDepth-1, 0); t.groupDepth == 0 {
		t.collectives = t.collectives[:0]
	}
}

// collectiveOn returns the operations that a kernel launched on that stream
// carries out, as one. RCCL may launch on a stream of its own, so the whole
// group's are taken if none names the stream.
func (t *thread) collectiveOn(stream uint64) *rccl.Collective {
	var merged *rccl.Collective
	for _, anyStream := range []bool{false, true} {
		for _, c := range t.collectives {
			switch {
			case c.Stream != stream && !anyStream:
			case merged == nil:
				merged = &c
			default:
				if merged.Bytes += c.Bytes; merged.Name != c.Name {
					merged.Name = "Group"
				}
				if merged.Communicator != c.Communicator {
					merged.Communicator = 0
				}
			}
		}
		if merged != nil {
			break
		}
	}
	return merged
}
