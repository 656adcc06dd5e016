//go:build linux && amd64

package recorder

import (
	"cmp"
	"path/filepath"
	"time"

	"gotrace/analysis/summary"
	"gotrace/internal/clock"
	"gotrace/internal/control"
	"gotrace/record"
)

// setOpen opens the window, for that long unless it is zero, or closes it.
func (r *recorder) setOpen(open bool, duration time.Duration) {
	r.door.setPaused(!open)
	if open {
		r.catchUp() // ranges that ended before now are not in the window
	}
	r.session.SetOpen(open, clock.Now())
	r.opening = false
	if r.window.Stop(); open && duration > 0 {
		r.window.Reset(duration)
	}
}

// obey answers a command of "gotrace ctl".
func (r *recorder) obey(request control.Request) {
	switch request.Command {
	case control.Start:
		r.setOpen(true, cmp.Or(request.For, r.options.For))
	case control.Stop:
		r.setOpen(false, 0)
	}
	r.catchUp()
	now := clock.Now()
	run := r.describer(now)(everyRank)
	reply := control.Reply{
		Name: r.options.Name, PID: r.program.PID, Recording: r.session.Recording(),
		Events: r.events, Dropped: run.TotalDropped(),
	}
	reply.File, _ = filepath.Abs(r.destination.main.working)
	switch request.Command {
	case control.Stop:
		r.tidy()
	case control.Status:
		result := r.inFlight(run, now)
		reply.Now, reply.Run, reply.InFlight, reply.Queues = now, run, result.InFlight, result.Queues
	case control.Dump:
		r.dump(request.Output, func(file File, err error) {
			if reply.File, _ = filepath.Abs(file.Path); err != nil {
				reply.Error = err.Error()
			}
			request.Reply <- reply
		})
		return
	}
	request.Reply <- reply
}

// inFlight summarises what is unfinished now, and what each queue last finished.
func (r *recorder) inFlight(run *record.Run, now record.Time) *summary.Result {
	s, finished := summary.New(), map[[2]int64]int64{}
	for _, t := range r.traced {
		t.WriteLastFinished(record.SinkFunc(func(e *record.Event) error {
			finished[[2]int64{int64(t.pid), e.Arg(record.ArgQueue).Int()}] = e.Arg("finished").Int()
			return s.Write(e)
		}))
	}
	r.writeUnfinished(s, now)
	result := s.Result(run)
	for i := range result.Queues {
		q := &result.Queues[i]
		q.Finished = finished[[2]int64{int64(q.PID), q.Queue}]
	}
	return result
}

// An openWriter is a source with spans that may be open at a dump.
type openWriter interface {
	WriteOpen(sink record.Sink, now record.Time)
}

func (r *recorder) writeUnfinished(sink record.Sink, now record.Time) {
	for _, t := range r.traced {
		t.WriteUnfinished(sink, now)
	}
	for _, s := range r.sources {
		if s, ok := s.(openWriter); ok {
			s.WriteOpen(sink, now)
		}
	}
}
