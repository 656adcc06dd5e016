//go:build linux

package correlate

import (
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hsa"
)

var apiNames = [wire.APICount]string{
	wire.APIHIP: "HIP", wire.APIHSA: "HSA", wire.APIRCCL: "RCCL", wire.APIROCTx: "ROCTx", wire.APICUDA: "CUPTI",
}

func (p *Process) onNotice(r incoming, notice *wire.Notice) {
	switch value := notice.Value; r.ID {
	case wire.NoticeHooked:
		p.hooked, p.hipLoaded = true, value != 0
	case wire.NoticeTooDeep:
		p.run.Dropped[lostToDepth]++
	case wire.NoticeNoIntercept:
		p.Gap("a GPU queue could not be intercepted (HSA status %#x), so its kernels are missing; "+
			"run without any other tool that intercepts queues", value)
	case wire.NoticeRuntimeSignals:
		p.Note("the GPU could not be given gotrace's own signals, so the runtime's were used: " +
			"launches cost more, and the last moments before a crash are less exact")
	case wire.NoticeNewerTable:
		p.Note("this HSA runtime has %d functions that are newer than gotrace; they pass through untraced", value)
	case wire.NoticeUnhooked:
		if funcs := hsa.API().Funcs; value < uint64(len(funcs)) {
			p.Gap("the program used %s, whose GPU work gotrace cannot time; upgrade gotrace", funcs[value].Name)
		}
	case wire.NoticeNoROCTx:
		p.Note("the program found ROCTx by a weak reference, which it would not have done untraced; " +
			"its markers are recorded")
	case wire.NoticeSecondCopy:
		if value < wire.APICount {
			p.Gap("the program uses a second copy of the %s library, whose calls are not traced; "+
				"make it load only one", apiNames[value])
		}
	}
}

// launches compares the kernels that calls asked for with those that came.
type launches struct {
	asked, seen int64
	unlinked    int64 // asked for by calls that reserved no queue slot themselves
	orphans     int64 // kernels that came with no call
}

// A tally counts what the agent did, for the estimate of its cost.
type tally struct{ calls, markers, operations, stalledNS int64 }

// What the agent adds to a thread, in multiples of two clock reads, as
// docs/performance.md measures it.
const (
	callCost      = 0.8
	markerCost    = 0.7
	operationCost = 10 // between a graph's node and a launch
)

func (p *Process) addTotals(run *record.Run) {
	l, t := p.launches, p.tally
	floors := callCost*float64(t.calls) + markerCost*float64(t.markers) + operationCost*float64(t.operations)
	run.OverheadNS += int64(floors*p.options.FloorNS) + t.stalledNS
	run.Launches += l.asked + l.unlinked
	run.Launched += l.seen + min(l.unlinked, l.orphans)
}

// explainLaunches says why launches and kernels did not meet, if they did not.
func (p *Process) explainLaunches() {
	switch l := p.launches; {
	case l.unlinked > 0 && !p.hooked:
		p.Gap("HIP launched kernels, but the HSA runtime never loaded gotrace's hooks; " +
			"another profiler may have claimed it, or HIP may not run on ROCr here; try 'gotrace doctor'")
	case l.asked+l.unlinked > l.seen+l.orphans && p.run.Dropped[lostToMemory] == 0:
		p.Gap("%d kernels that calls asked for never came to a queue that gotrace watches; "+
			"the HIP library named above, or another tool in the process, kept them back", l.asked+l.unlinked-l.seen-l.orphans)
	case l.unlinked > 0 && l.orphans > 0:
		p.Note("HIP submitted work from a thread of its own, so those kernels have no arrow from " +
			"their launch and no stream; unset AMD_DIRECT_DISPATCH to get them")
	case l.orphans > 0 && p.usesHIP && !p.windowed:
		p.Note("some kernels have no HIP call: the program wrote them to a queue itself, or reached HIP " +
			"in a way that bypasses preloading (RTLD_DEEPBIND, or a reference with no symbol version)")
	case l.orphans > 0 && !p.usesHIP && p.hipLoaded:
		p.Gap("HIP is loaded but none of its calls reached gotrace: it is linked statically, or bound with " +
			"RTLD_DEEPBIND or without symbol versions; GPU work is recorded")
	}
}
