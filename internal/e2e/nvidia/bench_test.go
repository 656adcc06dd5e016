//go:build linux && amd64

package nvidia

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gotrace/internal/rocmtest"
)

// A looper is a running launches.py.
type looper struct {
	*rocmtest.Run
	in   io.WriteCloser
	out  *bufio.Reader
	file string // its trace
}

func startLooper(b *testing.B, j job, kineto bool) *looper {
	l, command := &looper{}, python(b, "launches.py")
	if kineto {
		l.file = filepath.Join(b.TempDir(), "kineto.json")
		command = append(command, l.file)
	}
	if l.Run = j.prepare(b, command...); !kineto {
		l.file = l.TracePath
	}
	l.Cmd.Stdin, l.Cmd.Stdout = nil, nil
	l.in, _ = l.Cmd.StdinPipe() // these fail only if the command has its own
	out, _ := l.Cmd.StdoutPipe()
	l.out = bufio.NewReader(out)
	if err := l.Cmd.Start(); err != nil {
		b.Fatal(err)
	}
	return l
}

func (l *looper) launch(b *testing.B, n int) (microseconds float64) {
	fmt.Fprintln(l.in, n)
	if _, err := fmt.Fscanln(l.out, &microseconds); err != nil {
		l.Wait()
		b.Fatal(err, l.Stderr)
	}
	return microseconds
}

// BenchmarkLaunch runs a PyTorch loop of tiny launches under each tool. Several
// processes of each take short turns, so that all meet the same machine.
func BenchmarkLaunch(b *testing.B) {
	const copies, turns, each = 6, 10, 10_000
	inject := "CUDA_INJECTION64_PATH=" + bare(b)
	tools := []struct {
		name string
		job
		loopers                []*looper
		launch, finish, traced []float64
	}{
		{name: "untraced", job: untraced},
		{name: "bare, GPU work only", job: job{untraced: true, env: []string{inject}}},
		{name: "bare, with calls", job: job{untraced: true, env: []string{inject, "CALLS=1"}}},
		{name: "gotrace"},
		{name: "Kineto", job: untraced},
		{name: "bare, with callbacks", job: job{untraced: true, env: []string{inject, "CALLBACKS=1"}}},
	}
	inTurn := func(do func(i int, l *looper)) {
		for c := range copies {
			for i := range tools {
				do(i, tools[i].loopers[c])
			}
		}
	}
	for i := range tools {
		for range copies {
			tools[i].loopers = append(tools[i].loopers, startLooper(b, tools[i].job, tools[i].name == "Kineto"))
		}
	}
	inTurn(func(_ int, l *looper) { l.launch(b, 1) })
	for range turns {
		inTurn(func(i int, l *looper) { tools[i].launch = append(tools[i].launch, l.launch(b, each)) })
	}
	inTurn(func(i int, l *looper) {
		start := time.Now()
		l.in.Close()
		l.Wait()
		tools[i].finish = append(tools[i].finish, time.Since(start).Seconds())
		var size float64
		if info, err := os.Stat(l.file); err == nil {
			size = float64(info.Size())
		}
		tools[i].traced = append(tools[i].traced, size/(turns*each))
		if l.Status != 0 {
			b.Fatal(l.Stderr)
		} else if l.TracePath != "" {
			trace := l.Trace()
			if wantComplete(b, trace); trace.Launched < turns*each {
				b.Errorf("the trace has %d launches", trace.Launched)
			}
		}
	})

	added := func(i int) float64 { return median(tools[i].launch) - median(tools[0].launch) }
	finish := func(i int) float64 { return median(tools[i].finish) - median(tools[0].finish) }
	for i, tool := range tools {
		b.Logf("%-20s %5.2f µs a launch (%+.2f), %6.1f bytes a launch, %+.2f s to finish (exits took %.2f)",
			tool.name, median(tool.launch), added(i), median(tool.traced), finish(i), tool.finish)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(added(3)/added(2), "added/bare-with-calls")
	b.ReportMetric(added(3)/added(5), "added/bare-with-callbacks")
	b.ReportMetric(added(3)/added(1), "added/bare-work-only")
	b.ReportMetric(median(tools[3].traced)/median(tools[4].traced), "bytes/Kineto")
	b.ReportMetric(finish(3)/finish(4), "finish/Kineto")
}
