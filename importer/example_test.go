package importer_test

import (
	"fmt"
	"log"

	"gotrace/importer"
	"gotrace/record"
)

func ExampleReadFile() {
	run, err := importer.ReadFile("testdata/rocprofv3", record.SinkFunc(func(e *record.Event) error {
		if e.Category == record.Kernel {
			fmt.Println(e.Name, "took", e.Duration(), "with the grid", e.Arg(record.ArgGrid))
		}
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("recorded by", run.Recorder, "on", run.Devices[0].Model)
	// Output:
	// scale took 700ns with the grid 1,1,1
	// add(int*, int) took 500ns with the grid 4,2,1
	// recorded by rocprofv3 on MI300X
}
