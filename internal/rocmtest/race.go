//go:build race

package rocmtest

var raceFlags = []string{"-race"}
