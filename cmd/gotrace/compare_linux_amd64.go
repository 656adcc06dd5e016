package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, newCompare) }

// A contest records two commands in turn.
type contest struct {
	commands   [2]string
	runs       int
	keep       string
	showOutput bool
	passed     []string // flags for record
}

// recorderGrace is how long record has to finish its file, once interrupted.
const recorderGrace = 10 * time.Second

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 64 << 10
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(p), nil
}

var sideNames = [2]string{"base", "head"}

func newCompare() *cobra.Command {
	var g gate
	var c contest
	cmd := &cobra.Command{
		Use:   "compare --base CMD --head CMD",
		Short: "Record two commands alternately, then diff them",
		Long: `Compare records each command --runs times and then does what diff does. The
two take turns, so that a GPU which warms up or is shared affects both alike.

Each command is run by sh, and the end of its output is shown if it fails. The
exit status is diff's; it is 2 if a command fails.`,
		Example: `  gotrace compare --base old/bench --head new/bench
  gotrace compare --runs 8 --range step --skip 5 --keep traces/ \
      --base 'python main/train.py' --head 'python branch/train.py'
  gotrace compare --vgpu --runs 1 --base old/bench --head new/bench`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.commands[0] == "" || c.commands[1] == "" || c.runs < 1 {
				return usageError(cmd, errors.New("compare needs --base, --head and at least one run"))
			}
			if err := g.configure(cmd); err != nil {
				return err
			}
			for _, name := range []string{"vgpu", "trace"} {
				if flag := cmd.Flags().Lookup(name); flag.Changed {
					c.passed = append(c.passed, "--"+name+"="+flag.Value.String())
				}
			}
			dir := c.keep
			if dir == "" {
				var err error
				if dir, err = os.MkdirTemp("", "gotrace-compare-"); err != nil {
					return fmt.Errorf("%w; give a folder with --keep", err)
				}
				defer os.RemoveAll(dir)
			}
			traces, err := c.record(cmd, dir)
			if err != nil {
				return err
			}
			return g.judge(cmd, traces[0], traces[1])
		},
	}
	f := cmd.Flags()
	f.StringVar(&c.commands[0], "base", "", "the `CMD` to compare with")
	f.StringVar(&c.commands[1], "head", "", "the `CMD` that may have regressed")
	f.IntVar(&c.runs, "runs", 5, "record each command `N` times")
	f.StringVar(&c.keep, "keep", "", "keep the traces in base/ and head/ of this `FOLDER`")
	f.BoolVar(&c.showOutput, "show-output", false, "send what the commands and record print to standard error")
	f.String("trace", "", "the `LIST` of layers, as for record")
	f.Int("vgpu", 0, "run on `N` software GPUs, and compare work only")
	f.Lookup("vgpu").NoOptDefVal = "1"
	g.register(cmd)
	return cmd
}

// record returns the paths of each side's traces.
func (c *contest) record(cmd *cobra.Command, dir string) (traces [2][]string, err error) {
	self, err := os.Executable()
	if err != nil {
		return traces, err
	}
	for _, side := range sideNames {
		folder := filepath.Join(dir, side)
		if entries, _ := os.ReadDir(folder); len(entries) > 0 {
			return traces, fmt.Errorf("%s is not empty, and its files would mix with these runs; remove it or choose another --keep", folder)
		}
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return traces, err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for run := range c.runs {
		for turn := range sideNames {
			side := (run + turn) % 2 // base, head, head, base: a steady drift cancels
			path := filepath.Join(dir, sideNames[side], fmt.Sprintf("run-%d.pftrace", run+1))
			fmt.Fprintf(cmd.ErrOrStderr(), "gotrace: recording %s, run %d of %d\n", sideNames[side], run+1, c.runs)
			args := append(append([]string{"record", "-o", path}, c.passed...), "--", "sh", "-c", c.commands[side])
			recorder := exec.CommandContext(ctx, self, args...)
			var latest tail
			if recorder.Stderr = &latest; c.showOutput {
				recorder.Stderr = cmd.ErrOrStderr()
			}
			// A server that the command leaves running may keep the pipe open.
			recorder.Stdout, recorder.WaitDelay = recorder.Stderr, recorderGrace
			recorder.Cancel = func() error { return recorder.Process.Signal(syscall.SIGTERM) }
			if err := recorder.Run(); ctx.Err() != nil {
				return traces, errors.New("interrupted before the runs were done")
			} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
				_, _ = cmd.ErrOrStderr().Write(latest) // the error matters more
				return traces, fmt.Errorf("the %s command failed in run %d (%w); its output is above", sideNames[side], run+1, err)
			}
			traces[side] = append(traces[side], path)
		}
	}
	return traces, nil
}
