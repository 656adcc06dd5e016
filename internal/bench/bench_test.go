//go:build linux && amd64

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/record"
)

type suite struct {
	*testing.B
	program string
	env     []string
	only    *regexp.Regexp
}

func (s *suite) cost(w way, workload string, count int) result {
	return w.run(s.B, s.env, s.program, workload, fmt.Sprint(count))
}

// batches is how many a program measures in one turn.
const batches = "7"

func (s *suite) floor() float64 {
	turn, stop := untraced.start(s.B, s.env, s.program, "floor", batches)
	defer stop()
	return turn()
}

// takeTurns returns the untraced cost, the floor, and what each way adds, in
// floors. Its processes take short turns, so that a change in the machine's
// speed falls on all alike.
func (s *suite) takeTurns(workload string, ways []way) []float64 {
	var stops []func()
	start := func(w way, workload string) func() float64 {
		turn, stop := w.start(s.B, s.env, s.program, workload, batches)
		stops = append(stops, stop)
		return turn
	}
	floorTurn, baseTurn := start(untraced, "floor"), start(untraced, workload)
	var turns []func() float64
	for _, w := range ways {
		turns = append(turns, start(w, workload))
	}
	m := medians(11, func() []float64 {
		floor, base := floorTurn(), baseTurn()
		figures := []float64{base, floor}
		for _, turn := range turns {
			figures = append(figures, (turn()-base)/floor)
		}
		return figures
	})
	for _, stop := range stops {
		stop()
	}
	return m
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func header(cells ...string) {
	fmt.Println()
	row(cells...)
	fmt.Println("|---" + strings.Repeat("|--:", len(cells)-1) + "|")
}

// BenchmarkCost prints its tables in Markdown. ONLY, a regular expression, picks rows.
func BenchmarkCost(b *testing.B) {
	runtime := rocmtest.Newest
	if os.Getenv("ROCM") == rocmtest.Oldest.Release {
		runtime = rocmtest.Oldest
	}
	roctx := rocmtest.ROCTx(b)
	s := &suite{
		B: b, program: runtime.Build(b, "testdata/cost.hip", roctx), only: regexp.MustCompile(os.Getenv("ONLY")),
		env: []string{"LD_LIBRARY_PATH=" + filepath.Dir(roctx)},
	}
	rocmtest.Gotrace(b)
	fmt.Printf("ROCm %s on the software GPU; medians of %d alternated rounds\n", runtime.Release, rounds())
	others := peers(b)
	s.callingThread(append([]way{paused, recording}, others...))
	header("Recorder", "Measured")
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"cpu", s.recorderCPU}, {"steady", s.steady}, {"size", func() { s.fileSize(others) }}, {"packets", s.packets},
		{"scaling", s.scaling}, {"start", s.startUp}, {"real", s.realProgram}, {"idle", s.idle},
	} {
		if s.only.MatchString(part.name) {
			part.run()
		}
	}
}

func (s *suite) callingThread(ways []way) {
	titles := []string{"Added to the calling thread", "untraced", "floor"}
	for _, w := range ways {
		titles = append(titles, w.name)
	}
	header(titles...)
	for _, c := range []struct{ title, workload string }{
		{"HIP call", "call"}, {"HIP call, 2 threads", "call2"}, {"Kernel launch", "launch"},
		{"Node of a 1,000-node graph", "graph"}, {"Copy by an engine", "copy"}, {"ROCTx push and pop", "marker"},
	} {
		if !s.only.MatchString(c.workload) {
			continue
		}
		m := medians(rounds(), func() []float64 { return s.takeTurns(c.workload, ways) })
		cells := []string{c.title, fmt.Sprintf("%.0f ns", m[0]), fmt.Sprintf("%.1f ns", m[1])}
		for _, floors := range m[2:] {
			cells = append(cells, fmt.Sprintf("%.2f × floor", floors))
		}
		row(cells...)
	}
}

const eventsPerLaunch = 4 // three calls and a kernel

// The runs differ by 200,000 launches, which leaves out the cost of starting.
func (s *suite) recorderCPU() {
	m := medians(rounds(), func() []float64 {
		few, many := s.cost(recording, "varied", 20_000), s.cost(recording, "varied", 220_000)
		return []float64{(many.figures["cpu"] - few.figures["cpu"]) / (200_000 * eventsPerLaunch) / s.floor()}
	})
	row("CPU per event, ring to file", fmt.Sprintf("%.1f × floor", m[0]))
}

func (s *suite) steady() {
	trace := s.cost(recording, "steady", 1_000_000).Trace()
	row("250,000 calls a second for 4 s", fmt.Sprintf("%d stalls, %d drops", len(trace.Of(record.Recorder, "Waiting")), trace.TotalDropped()))
}

func (s *suite) fileSize(others []way) {
	const launches = 200_000
	for _, w := range append([]way{recording}, others...) {
		if bytes := s.cost(w, "varied", launches).bytesWritten(); bytes > 0 {
			row("File per launch, "+w.name, fmt.Sprintf("%.1f bytes", bytes/launches))
		}
	}
}

func (s *suite) packets() {
	command := []string{s.program, "varied", "50000"}
	before, after := rocmtest.Job{Untraced: true, Env: s.env}.Run(s, command...).Truth(), rocmtest.Job{Env: s.env}.Run(s, command...).Truth()
	row("Packets added to the queues by 50,000 launches", fmt.Sprint(len(after)-len(before)))
}

func (s *suite) scaling() {
	m := medians(min(rounds(), 5), func() []float64 {
		few, many := s.cost(recording, "steady", 250_000).figures, s.cost(recording, "steady", 2_500_000).figures
		return []float64{many["peak"] / few["peak"], few["peak"] / 1e6, many["finish"] / few["finish"], few["finish"] / 1e6}
	})
	row("Peak memory at ten times the events", fmt.Sprintf("%.2f × %.0f MB", m[0], m[1]))
	row("Exit to finished file at ten times the events", fmt.Sprintf("%.2f × %.0f ms", m[2], m[3]))
}

// compareWall prints how much longer a command takes when recorded.
func (s *suite) compareWall(title string, env []string, command ...string) {
	m := medians(2*rounds()+1, func() []float64 {
		base := untraced.run(s.B, env, command...).figures["wall"]
		return []float64{recording.run(s.B, env, command...).figures["wall"] / base, base / 1e6}
	})
	row(title, fmt.Sprintf("%.3f × %.0f ms", m[0], m[1]))
}

func (s *suite) startUp() {
	s.compareWall("A one-kernel program, start to finished file", s.env, s.program, "small", "0")
	const children = 1000
	shell := []string{"sh", "-c", fmt.Sprintf("for i in $(seq %d); do /bin/true; done", children)}
	m := medians(rounds(), func() []float64 {
		base := way{job: rocmtest.Job{NoGPU: true, Untraced: true}}.run(s.B, nil, shell...).figures["wall"]
		return []float64{way{job: rocmtest.Job{NoGPU: true}}.run(s.B, nil, shell...).figures["wall"] / base, base / children / 1e6}
	})
	row("A child that does nothing and never uses the GPU", fmt.Sprintf("%.3f × %.2f ms", m[0], m[1]))
}

func (s *suite) realProgram() {
	loader := rocmtest.Debian13().Library(s, "ld-linux-x86-64.so.2")
	s.compareWall("rocRAND's tests on 5.7.1, start to finished file", nil, loader, "--library-path", filepath.Dir(loader),
		filepath.Join(rocmtest.Debian13Root(), "usr/libexec/rocm/librocrand1-tests/test_rocrand_generate"))
}

func (s *suite) idle() {
	row("Agent and recorder of an idle program", fmt.Sprintf("%.2f%% of a core", 100*s.cost(recording, "idle", 5).figures["share"]))
}
