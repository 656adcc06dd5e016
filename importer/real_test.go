package importer_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/importer"
	"gotrace/internal/testenv"
)

// figures are what expected.json holds for each trace of another tool.
type figures struct {
	Kernels        int64  `json:"kernels"`
	KernelNS       int64  `json:"kernel_ns"`
	Names          int    `json:"distinct_kernel_names"`
	TopKernel      string `json:"top_kernel"`
	TopKernelCount int64  `json:"top_kernel_count"`
	TopKernelNS    int64  `json:"top_kernel_ns"`
	Copies         int64  `json:"copies"`
	CopyNS         int64  `json:"copy_ns"`
	Memsets        int64  `json:"memsets"`
	Calls          int64  `json:"api_calls"`
	HSACalls       int64  `json:"hsa_api_calls"`
}

func figuresOf(t *testing.T, path string) figures {
	t.Helper()
	s := summary.New()
	run, err := importer.ReadFile(path, s)
	if err != nil {
		t.Fatal(err)
	}
	r := s.Result(run)
	if !r.Complete {
		t.Errorf("%s is said to be incomplete: %+v", path, run)
	}
	f := figures{
		Kernels: r.Kernels.Count, KernelNS: r.Kernels.TotalNS, Names: len(r.Kernels.ByName),
		Copies: r.Copies.Count, CopyNS: r.Copies.TotalNS, Memsets: r.Fills.Count,
		Calls: r.Calls.Count, HSACalls: r.Calls.ByCategory["hsa"],
	}
	if f.Names > 0 {
		top := r.Kernels.ByName[0]
		f.TopKernel, f.TopKernelCount, f.TopKernelNS = top.Name, top.Count, top.TotalNS
	}
	return f
}

func TestRealTraces(t *testing.T) {
	dir := testenv.Outside(t, "traces/other-tools")
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	var expected map[string]figures
	if err := json.Unmarshal(text, &expected); err != nil || len(expected) == 0 {
		t.Fatalf("expected.json has %d entries: %v", len(expected), err)
	}
	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			if got := figuresOf(t, filepath.Join(dir, name)); got != want {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestRealRocprofv3Folder(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Outside(t, "traces/other-tools"), "rocprofv3-gfx1035-matmul_*"))
	dir := t.TempDir()
	for _, file := range files {
		if err := os.Symlink(file, filepath.Join(dir, filepath.Base(file))); err != nil {
			t.Fatal(err)
		}
	}
	got := figuresOf(t, dir)
	if got.Kernels != 1 || got.Copies != 3 || got.Calls != 48 || got.HSACalls != 681 {
		t.Errorf("got %+v", got)
	}
}
