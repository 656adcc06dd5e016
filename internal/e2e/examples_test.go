//go:build linux && amd64

package e2e

import (
	"path/filepath"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
	"gotrace/record"
)

func example(t testing.TB, r rocmtest.Runtime, name string) string {
	return r.Build(t, filepath.Join(testenv.Root(), "examples", name+".hip"))
}

func TestExamplesMatchTheLog(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		for _, name := range []string{"pipeline", "graph", "wasteful"} {
			trace := rocmtest.Job{}.Run(t, example(t, r, name)).CheckKernels()
			if len(trace.Of(record.Kernel)) == 0 || len(trace.Of(record.Marker)) == 0 {
				t.Errorf("%s has no kernels or no markers", name)
			}
		}
	})
}
