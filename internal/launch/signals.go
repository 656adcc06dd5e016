//go:build linux && amd64

package launch

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// forwarded returns the signals by which people and job schedulers steer a program.
func forwarded() []syscall.Signal {
	const firstRealTime, lastRealTime = 35, 64 // the C library keeps those below
	list := []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1,
		syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGXCPU, syscall.SIGWINCH, syscall.SIGPWR,
	}
	for sig := syscall.Signal(firstRealTime); sig <= lastRealTime; sig++ {
		list = append(list, sig)
	}
	return list
}

// listen sends the forwarded signals to a channel, and keeps a closed stderr
// from ending gotrace. A handler becomes the default action in the program, so
// a signal that we were started ignoring, as under nohup, is left as it is for
// now. Go can tell that only of SIGHUP and SIGINT.
func listen() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range forwarded() {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// forward passes on the signals that were sent to gotrace alone. Those sent to
// its whole process group, as by Ctrl-C, have reached the program already.
func (p *Program) forward(signals chan os.Signal, w *witness) {
	for sig := range signals {
		toGroup := w.saw(sig.(syscall.Signal))
		if group, err := unix.Getpgid(p.PID); !toGroup || err != nil || group != unix.Getpgrp() {
			_ = p.process.Signal(sig) // it may have ended
		}
	}
}
