//go:build linux && amd64

package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gotrace/analysis/summary"
	"gotrace/internal/clock"
	"gotrace/internal/rank"
	"gotrace/internal/report"
	"gotrace/internal/version"
	"gotrace/record"
	"gotrace/tracer/attach"
)

// Attach traces a running process until it ends, o.For has passed or ctx is
// done. Of the options it also heeds Output, Compression and Messages.
func Attach(ctx context.Context, pid int, o Options) (*Result, error) {
	// Taken first, so that it cannot be of a later process with the same id.
	pidfd, pidfdErr := unix.PidfdOpen(pid, 0)
	if pidfdErr == nil {
		defer unix.Close(pidfd)
	}
	env := environment(fromProc(pid, "environ"))
	place, command := rank.Of(env.get), fromProc(pid, "cmdline")
	host, _ := os.Hostname()
	process := &record.Process{PID: pid, Name: programName(command, "process"), Host: host, Rank: place.Rank}

	var files *destination
	totals := summary.New()
	session, err := attach.Open(process, record.SinkFunc(func(e *record.Event) error {
		return errors.Join(totals.Write(e), files.Write(e))
	}))
	if err != nil {
		return nil, fmt.Errorf("cannot attach to process %d: %w", pid, err)
	}
	unixOffset := clock.UnixOffset()
	describe := func(func(int) bool) *record.Run {
		run := &record.Run{
			Recorder: "gotrace", RecorderVersion: version.Version, Command: command, Host: host, Env: env.allowed(),
			Traced: []string{"hip", "marker"}, Job: place.Job, WorldSize: place.Size, UnixOffset: unixOffset,
		}
		session.Describe(run)
		return run
	}
	o.Command = []string{process.Name}
	// With a size of one, the file has the very name that was asked for.
	if files, err = openDestination(&o, rank.Place{Rank: place.Rank, Size: 1}); err != nil {
		session.Abandon()
		return nil, err
	}
	until := "Ctrl-C stops"
	if o.For > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.For)
		defer cancel()
		until = fmt.Sprint("recording for ", o.For)
	}
	fmt.Fprintf(o.Messages, "gotrace: attached to %s (%d); %s\n", report.Printable(process.Name), pid, until)

	ended := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}
	for nap, tidied := busyNap, (time.Time{}); ctx.Err() == nil && ended[0].Revents == 0; {
		if nap = min(2*nap, idleNap); session.Drain() {
			nap = busyNap
		}
		if time.Since(tidied) >= checkpointEvery {
			session.Tidy()
			if tidied = time.Now(); files.checkpoint(describe) != nil {
				break // finish has the error too
			}
		}
		_, _ = unix.Poll(ended, int(nap.Milliseconds())) // if it is interrupted, the next turn asks again
	}
	session.Close()
	if ended[0].Revents != 0 {
		fmt.Fprintf(o.Messages, "gotrace: process %d has ended\n", pid)
	}
	result := &Result{Summary: totals.Result(describe(everyRank))}
	result.Files, result.WriteError = files.finish(describe)
	return result, nil
}
