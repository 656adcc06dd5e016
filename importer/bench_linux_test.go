package importer_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"gotrace/internal/testenv"
)

// cost runs a command, and returns its CPU seconds and its peak memory in MiB.
func cost(b *testing.B, stdin io.Reader, args ...string) (seconds, mebibytes float64) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin = testenv.Root(), stdin
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	state := cmd.ProcessState
	return (state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// BenchmarkSummaryAgainstPython runs "gotrace summary" and Python's json.load
// on one Kineto file of over 500 MB, then gotrace on ten times the events.
func BenchmarkSummaryAgainstPython(b *testing.B) {
	const launches = 290_000
	python, dir := testenv.Program(b, "python3"), b.TempDir()
	gotrace, path := filepath.Join(dir, "gotrace"), filepath.Join(dir, "kineto.json")
	cost(b, nil, "go", "build", "-o", gotrace, "./cmd/gotrace")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	writeKineto(file, launches)
	size, _ := file.Seek(0, io.SeekCurrent)
	for b.Loop() {
		ourTime, ourMemory := cost(b, nil, gotrace, "summary", path)
		theirTime, theirMemory := cost(b, nil, python, "-c", "import json, os, sys; d = json.load(open(sys.argv[1])); os._exit(0)", path)
		r, w := io.Pipe()
		go func() { writeKineto(w, 10*launches); w.Close() }()
		_, longMemory := cost(b, r, gotrace, "summary", "/dev/stdin")
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(size)/1e6, "file-MB")
		b.ReportMetric(ourTime, "CPU-s")
		b.ReportMetric(ourMemory, "MiB")
		b.ReportMetric(theirTime/ourTime, "x-python-speed")
		b.ReportMetric(ourMemory/theirMemory, "of-python-memory")
		b.ReportMetric(longMemory/ourMemory, "x-memory-at-10x")
	}
}
