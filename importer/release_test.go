package importer_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/importer"
)

// contains reports whether got has everything that want has. Later releases may
// add to a summary, but not take away or change.
func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key := range want {
			if !contains(got[key], want[key]) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		for i := range min(len(got), len(want)) {
			if !contains(got[i], want[i]) {
				return false
			}
		}
		return len(got) == len(want)
	}
	return got == want
}

// Each release adds a folder to testdata/releases, with a trace that it recorded,
// that trace as Chrome JSON, and its "summary --json". None is ever rewritten.
func TestTracesOfEveryReleaseStillOpen(t *testing.T) {
	traces, _ := filepath.Glob("testdata/releases/*/trace.*")
	if len(traces) == 0 {
		t.Fatal("there are no traces")
	}
	for _, path := range traces {
		s := summary.New()
		run, err := importer.ReadFile(path, s)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := json.Marshal(s.Result(run))
		then, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "summary.json"))
		var got, want map[string]any
		if json.Unmarshal(now, &got) != nil || json.Unmarshal(then, &want) != nil || len(want) == 0 {
			t.Fatalf("%s: a summary is missing or is not JSON", path)
		}
		for key := range want {
			if !contains(got[key], want[key]) {
				t.Errorf("%s: %s is now %v, and was %v", path, key, got[key], want[key])
			}
		}
	}
}
