//go:build linux && amd64

package recorder

import (
	"fmt"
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
		r.setOpen(true, request.For)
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
	case control.Start:
	case control.Stop:
		r.tidy()
	case control.Status:
		inFlight := summary.New()
		for _, t := range r.traced {
			t.WriteLastFinished(inFlight)
		}
		r.writeUnfinished(inFlight, now)
		result := inFlight.Result(run)
		reply.Now, reply.Run, reply.InFlight, reply.Queues = now, run, result.InFlight, result.Queues
	case control.Dump:
		r.dump(request.Output, func(file File, err error) {
			if reply.File, _ = filepath.Abs(file.Path); err != nil {
				reply.Error = err.Error()
			}
			request.Reply <- reply
		})
		return
	default:
		reply.Error = fmt.Sprintf("recording %q does not know the command %q; use the gotrace that started it", r.options.Name, request.Command)
	}
	request.Reply <- reply
}

func (r *recorder) writeUnfinished(sink record.Sink, now record.Time) {
	for _, t := range r.traced {
		t.WriteUnfinished(sink, now)
	}
}
