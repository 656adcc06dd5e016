package importer_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"gotrace/analysis/idle"
	"gotrace/analysis/ranks"
	"gotrace/analysis/summary"
	"gotrace/export/chrome"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// fuzz checks that whatever reads without an error can be analysed.
func fuzz(f *testing.F, names ...string) {
	for _, name := range names {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		events, run, err := read(data)
		if err != nil {
			return
		}
		s, gaps, collectives := summary.New(), idle.New(), ranks.New()
		for _, sink := range []record.Sink{s, gaps, collectives} {
			if err := events.Send(sink); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := json.Marshal([]any{s.Result(run), gaps.Result(), collectives.Result()}); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzChrome(f *testing.F) {
	var own bytes.Buffer
	w := chrome.NewWriter(&own, chrome.Options{})
	if err := tracetest.Launches(1, w); err != nil || w.Finish(&record.Run{Recorder: "gotrace"}) != nil {
		f.Fatal(err)
	}
	f.Add(own.Bytes())
	fuzz(f, "kineto.json", "plain.json", "rocprof.json", "rpd.json")
}

func FuzzRocprofv3JSON(f *testing.F) { fuzz(f, "rocprofv3.json") }

func FuzzCSV(f *testing.F) {
	fuzz(f, "rocprof.csv", "rocprofv3/9_kernel_trace.csv", "rocprofv3/9_counter_collection.csv",
		"rocprofv3/9_hip_api_trace.csv", "rocprofv3/9_memory_copy_trace.csv", "rocprofv3/9_agent_info.csv")
}

func FuzzSQLite(f *testing.F) { fuzz(f, "rocprof.sql", "rpd3.sql", "rocpd.sql") }

func FuzzCompressed(f *testing.F) {
	for _, format := range []string{"gzip", "zstd"} {
		f.Add(compressed(f, format, bytes.NewReader(sample(f, "plain.json"))))
	}
	fuzz(f)
}
