//go:build linux && amd64

package nvidia

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"gotrace/analysis/diff"
	"gotrace/internal/perfettotest"
	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
)

func TestExampleTraces(t *testing.T) {
	if *gotrace != "" {
		t.Skip("this runs in the source tree")
	}
	base, head := filepath.Join(testenv.Root(), "examples/traces/train.pftrace"), filepath.Join(testenv.Root(), "examples/traces/train-worse.pftrace")
	for _, path := range []string{base, head} {
		trace := rocmtest.ReadTrace(t, path)
		wantComplete(t, trace)
		equal(t, "host, command and environment", []any{trace.Host, len(trace.Command), len(trace.Env)}, []any{"host-1", 0, 0})
		equal(t, "arrows to kernels in Perfetto", perfettotest.Query(t, path,
			`select count(*) from flow join slice on slice.id = slice_in where category = 'kernel'`)[0],
			perfettotest.Table{{int64(len(trace.Of(record.Kernel)))}})
	}
	var result diff.Result
	check(t, json.Unmarshal([]byte(job{untraced: true, status: 1}.run(t,
		rocmtest.Gotrace(t), "diff", "--json", "--range=step", base, head).Stdout), &result))
	equal(t, "changes", len(result.Changes), 2)
}
