//go:build linux && amd64

package recorder

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"gotrace/internal/clock"
	"gotrace/internal/correlate"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/ringbuf"
)

// batch is how many records one process may have in a turn. It keeps the
// heartbeat going, and the other processes served, however far behind it is.
const batch = 1 << 14

// A traced is a process whose rings are being drained.
type traced struct {
	*correlate.Process
	reader *ringbuf.Reader
	pid    int
	pidfd  int // -1 where the kernel has none
	ended  bool
	left   int // once it has ended: how many more records its memory could hold
}

// boottime is the Clock of records that need no conversion.
type boottime struct{}

func (boottime) Time(ticks uint64) record.Time { return record.Time(ticks) }

// A load is how much a turn found to do.
type load int

const (
	idle load = iota
	busy
	behind
)

// turn admits new processes, and drains a batch from each.
func (r *recorder) turn() load {
	found := idle
	for _, a := range r.door.admit() {
		r.admit(a)
		found = behind // more may wait at the door
	}
	for _, s := range r.sources {
		if s.drain(clock.Now()) {
			found = max(found, busy)
		}
	}
	if len(r.traced) == 0 {
		return found
	}
	r.noteEnded()
	var ticks uint64
	now := clock.Now()
	if r.tsc != nil {
		ticks = r.tsc.Sync()
	}
	r.shareMemory(now)
	r.traced = slices.DeleteFunc(r.traced, func(t *traced) bool {
		cut := uint64(now)
		if t.reader.UsesTSC() {
			cut = ticks
		}
		records, operations := t.Drain(cut, now, batch)
		if records > 0 || operations > 0 {
			found = max(found, busy)
		}
		if t.left -= records; records >= batch && (!t.ended || t.left > 0) {
			found = behind
		} else if t.ended {
			t.finish(now)
			return true
		}
		return false
	})
	return found
}

func (r *recorder) admit(a arrival) {
	r.admitted++
	if a.err == nil && a.reader.UsesTSC() && r.tsc == nil {
		a.reader.Close()
		a.err = errors.New("its rings were overwritten")
	}
	if a.err != nil {
		r.session.Gap("process %d is not traced: %v", a.pid, a.err)
		return
	}
	var c correlate.Clock = boottime{}
	if a.reader.UsesTSC() {
		c = r.tsc
	}
	for _, t := range r.traced {
		if t.pid == a.pid && t.reader.FromAgent() && a.reader.FromAgent() {
			t.end() // it has executed another program
		}
	}
	t := &traced{Process: r.session.NewProcess(a.reader, c, a.pid, r.base.Start, clock.Now()), reader: a.reader, pid: a.pid}
	var err error
	if t.pidfd, err = unix.PidfdOpen(a.pid, 0); err != nil {
		t.pidfd = -1
	}
	r.traced = append(r.traced, t)
}

func (t *traced) end() {
	if !t.ended {
		t.ended, t.left = true, t.reader.Used()*wire.CellsPerChunk
	}
}

func (t *traced) finish(now record.Time) {
	t.Finish(now)
	t.reader.Close()
	unix.Close(t.pidfd)
}

// noteEnded marks the processes that have ended, whose rings are then final.
func (r *recorder) noteEnded() {
	r.polled = r.polled[:0]
	for _, t := range r.traced {
		r.polled = append(r.polled, unix.PollFd{Fd: int32(t.pidfd), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(r.polled, 0) // if it is interrupted, the next turn asks again
	for i, t := range r.traced {
		if r.polled[i].Revents != 0 || t.pidfd < 0 && errors.Is(unix.Kill(t.pid, 0), unix.ESRCH) {
			t.end()
		}
	}
}

// shareMemory offers each process an equal part of the budget that is left.
func (r *recorder) shareMemory(now record.Time) {
	left := r.budget
	for _, t := range r.traced {
		left -= t.reader.Used()
	}
	for _, t := range r.traced {
		t.reader.Allow(t.reader.Used()+max(left, 0)/len(r.traced), uint64(now))
	}
}

// catchUp drains what the processes have written so far. One that writes as
// fast as it is drained is cut off after a budget's worth.
func (r *recorder) catchUp() {
	for turns := (r.budget + wire.SpareChunks) * wire.CellsPerChunk / batch; turns > 0 && r.turn() == behind; {
		turns--
	}
}

// finishProcesses writes all that is left, and names the processes that still run.
func (r *recorder) finishProcesses() (outliving []string) {
	for _, t := range r.traced {
		t.reader.SetOpen(false)
	}
	r.catchUp()
	for _, t := range r.traced {
		if !t.ended {
			outliving = append(outliving, fmt.Sprintf("%s (%d)", t.Info().Name, t.pid))
		}
		t.finish(clock.Now())
	}
	r.traced = nil
	return outliving
}
