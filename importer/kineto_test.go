package importer_test

import (
	"bufio"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/importer"
	"gotrace/record"
)

// writeKineto writes a trace of n launches, about 2 kB each, laid out as
// Kineto does and with its mix of operators, Python frames, calls and arrows.
func writeKineto(out io.Writer, n int) {
	w := bufio.NewWriter(out)
	defer w.Flush()
	fmt.Fprint(w, "{\n  \"schemaVersion\": 1,\n  \"traceEvents\": [")
	event := func(category, name string, pid, tid int, ts, dur float64, args string, values ...any) {
		fmt.Fprintf(w, "\n  {\n    \"ph\": \"X\", \"cat\": %q, \"name\": %q, \"pid\": %d, \"tid\": %d,\n    \"ts\": %.3f, \"dur\": %.3f,\n    \"args\": {\n      ", category, name, pid, tid, ts, dur)
		fmt.Fprintf(w, args+"\n    }\n  },", values...)
	}
	for i := range n {
		ts, kind := 7336798463082.428+float64(i)*31.417, i*7%60
		kernel := fmt.Sprintf("void at::native::kernel_%d<%sfloat>(int, float*)", kind, strings.Repeat("at::native::Functor<c10::BFloat16>, ", kind%12))
		for depth := range 2 {
			event("python_function", fmt.Sprintf("torch/nn/modules/module.py(%d): _call_impl", 1700+kind+depth), 664, 664, ts+float64(depth), 25,
				`"Python parent id": %d, "Python id": %d, "Ev Idx": %d`, 2*i+depth, 2*i+depth+1, 4*i+depth)
			event("cpu_op", fmt.Sprint("aten::op", kind+depth), 664, 664, ts+2+float64(depth), 15,
				`"External id": %d,"Record function id": 0, "Input type": ["float", "Scalar"], "Input Dims": [[%d, 1024], []], "Ev Idx": %d`, i, kind, 4*i+2+depth)
		}
		event("cuda_runtime", "hipLaunchKernel", 664, 664, ts+5, 4.25, `"External id": %d, "cid": 107, "correlation": %d, "grid": [%d, 1, 1], "block": [256, 1, 1]`, i, i+1, kind+1)
		event("kernel", kernel, 2, 0, ts+12, 5+float64(i%997)/50, `"External id": %d, "device": 2, "stream": 0, "correlation": %d, "kind": "Dispatch Kernel"`, i, i+1)
		for _, phase := range "sf" {
			fmt.Fprintf(w, "\n  {\n    \"ph\": \"%c\", \"id\": %d, \"pid\": 664, \"tid\": 664, \"ts\": %.3f,\n    \"cat\": \"ac2g\", \"name\": \"ac2g\"\n  },", phase, i+1, ts+5)
		}
	}
	fmt.Fprint(w, "\n  {\"ph\": \"M\", \"name\": \"process_name\", \"pid\": 664, \"args\": {\"name\": \"python\"}}\n  ]\n}\n")
}

func TestLongTraceStreamsInLittleMemory(t *testing.T) {
	const launches = 30_000 // 60 MB
	r, w := io.Pipe()
	go func() { writeKineto(w, launches); w.Close() }()
	s, seen := summary.New(), 0
	var start, now runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&start)
	run, err := importer.Read(r, record.SinkFunc(func(e *record.Event) error {
		if seen++; seen == 6*launches {
			runtime.GC()
			runtime.ReadMemStats(&now)
		}
		return s.Write(e)
	}))
	if err != nil {
		t.Fatal(err)
	}
	if got := s.Result(run).Kernels.Count; got != launches || now.HeapAlloc == 0 || now.HeapAlloc > start.HeapAlloc+10<<20 {
		t.Errorf("%d kernels; the heap went from %d to %d bytes", got, start.HeapAlloc, now.HeapAlloc)
	}
}
