// Gomarks ends its ranges on other goroutines than began them.
package main

import (
	"fmt"
	"sync"

	"gotrace/tracer/marker"
)

func main() {
	whole := marker.Start("whole")
	var ending sync.WaitGroup
	for i := range 5000 {
		ending.Go(marker.Start(fmt.Sprint("request ", i)).End)
	}
	ending.Wait()
	marker.Mark("done")
	whole.End()
}
