package perfetto_test

import (
	"bytes"
	"fmt"
	"log"

	"gotrace/export/perfetto"
	"gotrace/importer"
	"gotrace/record"
)

// This writes a launch and its kernel, which Perfetto joins with an arrow, and
// reads them back.
func Example() {
	process := &record.Process{PID: 100, Name: "app", Rank: record.NoRank}
	thread := &record.Track{Kind: record.ThreadTrack, Process: process, ID: 100}
	stream := &record.Track{Kind: record.StreamTrack, Process: process, Device: &record.Device{Model: "MI300X"}, ID: 1}

	var file bytes.Buffer
	w := perfetto.NewWriter(&file, perfetto.Options{})
	for _, e := range []record.Event{
		{Category: record.HIP, Name: "hipLaunchKernel", Track: thread, Start: 1000, End: 4000, Correlation: 1, Caused: 1},
		{Category: record.Kernel, Name: "saxpy", Track: stream, Start: 9000, End: 34000, Correlation: 1,
			Args: []record.Arg{{Name: record.ArgGrid, Value: record.Dim3(4096, 1, 1)}}},
	} {
		if err := w.Write(&e); err != nil {
			log.Fatal(err)
		}
	}
	if err := w.Finish(&record.Run{Recorder: "example"}); err != nil {
		log.Fatal(err)
	}

	run, err := importer.Read(&file, record.SinkFunc(func(e *record.Event) error {
		fmt.Println(e.Category, e.Name, e.Duration(), e.Args)
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("complete:", run.Complete())
	// Output:
	// hip hipLaunchKernel 3µs []
	// kernel saxpy 25µs [{grid 4096,1,1}]
	// complete: true
}
