//go:build linux

package correlate

import (
	"math"

	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/cuda"
)

// cudaWork is a kernel, a copy or a fill, as CUPTI reported it.
type cudaWork struct {
	wire.CUDAWork
	category record.Category
	reported record.Time
	kernel   *kernel
	launch   wire.CUDAKernel
	copy     wire.CUDACopy

	// From its call.
	earliest    record.Time
	correlation record.CorrelationID
	ordinal     uint32
}

func (p *Process) onCUDAKernel(r incoming, w *wire.CUDAKernel) {
	p.reported(&cudaWork{CUDAWork: w.Work, category: record.Kernel, reported: r.at, kernel: p.cuda.kernelAt(w.Symbol), launch: *w})
}

func (p *Process) onCUDACopy(r incoming, w *wire.CUDACopy) {
	p.reported(&cudaWork{CUDAWork: w.Work, category: record.Copy, reported: r.at, copy: *w})
}

func (p *Process) onCUDAFill(r incoming, w *wire.CUDAWork) {
	p.reported(&cudaWork{CUDAWork: *w, category: record.Fill, reported: r.at})
}

func (p *Process) reported(w *cudaWork) {
	if q := p.cuda.requests[w.Header.ID]; q != nil {
		p.fulfil(q, w)
	} else if p.inWindow(w) {
		p.cuda.early = append(p.cuda.early, *w)
	}
}

// inWindow reports whether work that has no call is to be kept. CUPTI reports
// while the window is closed, too.
func (p *Process) inWindow(w *cudaWork) bool {
	if !p.windowed {
		return true
	}
	start, n := record.Time(w.Start), len(p.whole.Windows)
	if w.End == 0 {
		start = w.reported
	}
	return p.open && n > 0 && start >= p.whole.Windows[n-1].Start
}

// matchEarly writes the work whose call has come since, and without a call the
// work that was reported before a time: that of the driver itself, for example.
func (p *Process) matchEarly(before record.Time) {
	c := p.cuda
	waiting := c.early[:0]
	for i := range c.early {
		w := &c.early[i]
		if q := c.requests[w.Header.ID]; q != nil {
			p.fulfil(q, w)
		} else if w.reported < before {
			p.writeWork(w, nil)
		} else {
			waiting = append(waiting, *w)
		}
	}
	c.early = waiting
}

func (p *Process) fulfil(q *request, w *cudaWork) {
	w.earliest, w.correlation, w.ordinal = q.start+1, q.correlation, q.seen // a viewer drops an arrow that points backwards
	q.seen++
	q.lastSeen = w.reported
	// A graph's branches run on streams of the driver's own; its first node on that of the launch.
	if l := q.lane; l.stream == nil || l.stream.number == 0 || l.stream.number > unreportedStreams {
		l.stream = p.cuda.streamOf(w)
		if name := p.cuda.nameOf(l); name != l.stream.name {
			l.stream.name, l.stream.rows = name, nil
		}
	}
	if w.End != 0 {
		q.lane.done = max(q.lane.done, q.start)
	}
	p.writeWork(w, q.within)
	if !q.fn.many {
		p.conclude(q)
	}
}

func (c *cudaState) nameOf(l *lane) string {
	if name := c.streamNames[l.handle]; name != "" || l.handle != nullStream {
		return name
	}
	return "Default stream"
}

func (c *cudaState) streamOf(w *cudaWork) *cudaStream {
	id := cudaStreamID{w.Device, w.Stream}
	s := c.streams[id]
	if s == nil {
		s = &cudaStream{stream: stream{number: int64(w.Stream)}}
		c.streams[id] = s
	}
	return s
}

func (p *Process) writeWork(w *cudaWork, within *span) {
	c := p.cuda
	if w.Running != 0 {
		if w.earliest == 0 {
			w.earliest = w.reported
		}
		c.running = append(c.running, *w)
		return
	}
	p.countLaunch(w.category == record.Kernel, true)
	e, s := p.timedWorkEvent(w), c.streamOf(w)
	if e.Flags&record.Repaired != 0 {
		p.run.Repairs[p.faultOf(w)]++
	}
	p.write(e)
	if s.finished++; e.End >= s.last.end {
		s.last = done{e.Category, e.Name, e.Track, e.Start, e.End}
	}
	if within != nil {
		within.cover(p.rowsOf(&s.stream, c.gpu(w.Device)).ranges, e.Start, e.End)
	}
}

// faultOf returns what is wrong with an operation's times, or "".
func (p *Process) faultOf(w *cudaWork) string {
	switch start, end := record.Time(w.Start), record.Time(w.End); {
	case end == 0:
		return faultUncollected
	case end < start:
		return faultReversed
	case start < p.started || end > w.reported+1000*skew:
		return faultWild
	case start < w.earliest:
		return faultEarly
	}
	return ""
}

// timedWorkEvent returns work that has ended, with its times made fit to show.
func (p *Process) timedWorkEvent(w *cudaWork) *record.Event {
	e := p.workEvent(w)
	e.Start, e.End = record.Time(w.Start), record.Time(w.End)
	if fault := p.faultOf(w); fault != "" {
		e.Flags, e.RawStart, e.RawEnd = record.Repaired, e.Start, e.End
		if fault == faultEarly {
			e.Start, e.End = w.earliest, w.earliest+e.End-e.Start
		} else {
			e.Flags |= record.Suspect
			e.Start = max(w.earliest, p.cuda.streamOf(w).last.end, p.started)
			e.End = e.Start
		}
		if fault == faultUncollected {
			e.RawStart, e.RawEnd = e.Start, e.End
		}
	}
	if w.Bytes > 0 && e.End > e.Start {
		addArg(e, record.ArgBandwidth, record.Float(math.Round(float64(w.Bytes)/float64(e.End-e.Start)*100)/100))
	}
	return e
}

func (p *Process) workEvent(w *cudaWork) *record.Event {
	c := p.cuda
	e := p.begin(record.Span, w.category, record.FillName, p.rowsOf(&c.streamOf(w).stream, c.gpu(w.Device)).work, 0, 0)
	e.Correlation, e.Ordinal = w.correlation, w.ordinal
	switch w.category {
	case record.Kernel:
		l := &w.launch
		e.Name = w.kernel.name
		e.Args = append(e.Args,
			record.Arg{Name: record.ArgSymbol, Value: record.String(w.kernel.symbol)},
			record.Arg{Name: record.ArgGrid, Value: record.Dim3(l.Grid[0], l.Grid[1], l.Grid[2])},
			record.Arg{Name: record.ArgBlock, Value: record.Dim3(l.Block[0], l.Block[1], l.Block[2])},
			record.Arg{Name: record.ArgLDS, Value: record.Int(int64(l.Shared))},
			record.Arg{Name: record.ArgScratch, Value: record.Int(int64(l.Local))},
			record.Arg{Name: record.ArgVGPRs, Value: record.Int(int64(l.Registers))})
		if l.Cluster[0] != 0 {
			addArg(e, "cluster", record.Dim3(l.Cluster[0], l.Cluster[1], l.Cluster[2]))
		}
	case record.Copy:
		direction := cuda.DirectionOf(w.copy.Direction)
		e.Name = direction.Name
		addArg(e, record.ArgBytes, record.Uint(w.Bytes))
		if direction.FromDevice {
			addArg(e, record.ArgSource, record.Int(int64(w.copy.Source)))
		}
		if direction.ToDevice {
			addArg(e, record.ArgTarget, record.Int(int64(w.copy.Target)))
		}
		addArg(e, "src_memory", record.String(cuda.MemoryKind(w.copy.SourceMemory)))
		addArg(e, "dst_memory", record.String(cuda.MemoryKind(w.copy.TargetMemory)))
	default:
		addArg(e, record.ArgBytes, record.Uint(w.Bytes))
	}
	addStream(e)
	if w.Node != 0 {
		addArg(e, record.ArgGraph, record.Int(int64(w.Node>>32)))
		addArg(e, record.ArgNode, record.Int(int64(uint32(w.Node))))
		if ranges := c.capturedIn[w.Node]; ranges != "" {
			addArg(e, record.ArgCapturedIn, record.String(ranges))
		}
	}
	return e
}

func addStream(e *record.Event) {
	e.Args = append(e.Args,
		record.Arg{Name: record.ArgDevice, Value: record.Int(int64(e.Track.Device.Index))},
		record.Arg{Name: record.ArgStream, Value: record.Int(e.Track.ID)},
		record.Arg{Name: record.ArgQueue, Value: record.Int(e.Track.ID)})
}

// lastFinishedCUDA is CUDA's part of WriteLastFinished.
func (p *Process) lastFinishedCUDA(sink record.Sink) {
	if p.cuda == nil {
		return
	}
	for _, s := range p.cuda.streams {
		if d := s.last; d.track != nil {
			e := p.begin(record.Span, d.category, d.name, d.track, d.start, d.end)
			addStream(e)
			addArg(e, "finished", record.Int(s.finished))
			_ = sink.Write(e) // a sink reports its error again when it is finished
		}
	}
}
