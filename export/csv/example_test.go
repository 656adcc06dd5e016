package csv_test

import (
	"log"
	"os"
	"strings"

	"gotrace/export/csv"
	"gotrace/importer"
)

// Any writer is a sink for any reader. This lists the HIP calls of a Kineto
// trace as rocprofv3 would.
func Example() {
	kineto := strings.NewReader(`{"traceEvents": [
		{"ph": "X", "cat": "cuda_runtime", "name": "hipMalloc", "pid": 7, "tid": 7, "ts": 1.5, "dur": 8}]}`)
	w := csv.NewWriter(os.Stdout, csv.Options{Table: csv.HIPCalls})
	run, err := importer.Read(kineto, w)
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Finish(run); err != nil {
		log.Fatal(err)
	}
	// Output:
	// "Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp","Rank"
	// "HIP_RUNTIME_API","hipMalloc",7,7,0,1500,9500,
}
