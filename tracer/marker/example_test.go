package marker_test

import (
	"fmt"

	"gotrace/tracer/marker"
)

// Under "gotrace record" this gives a range with a mark inside it.
func Example() {
	request := marker.Start("request")
	done := make(chan string)
	go func() {
		marker.Mark("cache miss")
		request.End() // on any goroutine
		done <- "served"
	}()
	fmt.Println(<-done)
	// Output: served
}
