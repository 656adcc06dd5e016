// Package record is gotrace's event model: what the recorder and every
// importer produce, and what every exporter and analysis consumes.
//
// A trace is a stream of [Event] values, each on a [Track], plus one [Run]
// that describes the whole. Sources push events into a [Sink] in any order.
// The model names no vendor: a kernel is a kernel whichever runtime ran it.
//
// This package is part of the promised Go API. Its subpackage wire, the
// fixed-size records that pass from the agent to the recorder, is not.
package record
