// Package rpd reads the traces of rocmProfileData.
//
// It is not part of the promised Go API; use package importer.
package rpd

import (
	"gotrace/importer/internal/build"
	"gotrace/record"
)

// Recorder is the name of the tool in a record.Run.
const Recorder = "rpd"

// UserMarker is the name of a call that stands for a range; the range's own
// name is in its arguments.
const UserMarker = "UserMarker"

// Operation makes GPU work of the given kind the builder's Event.
func Operation(b *build.Builder, track *record.Track, kind, description string, start, end int64) {
	category, name := build.Operation(kind)
	if category == record.Kernel {
		if name = description; name == "" {
			name = kind
		}
	}
	b.Span(category, name, track, start, end)
	b.Int(record.ArgQueue, track.ID)
}

// Call makes a host event the builder's Event: a call, a range, or rpd's own work.
func Call(b *build.Builder, track *record.Track, name, args string, start, end int64) {
	if name == UserMarker {
		b.Span(record.Marker, args, track, start, end)
		return
	}
	b.Span(build.CallCategory(name), name, track, start, end)
	if args != "" {
		b.Arg("args", record.String(args))
	}
}

// Monitor makes a sample of one of a GPU's sensors the builder's Event.
func Monitor(b *build.Builder, p *record.Process, device int, sensor string, at int64, value float64) {
	// Sensors number the GPUs differently from operations, and cover idle
	// ones too, so their tracks belong to no device.
	track := record.Track{Kind: record.CounterTrack, Process: p, ID: int64(device)}
	track.Name = sensor + " of card " + record.Int(int64(device)).String()
	if sensor == "sclk" {
		track.Unit = "MHz"
	}
	e := b.Instant(record.Telemetry, track.Name, b.Track(track), at)
	e.Kind, e.Value = record.Counter, value
}
