package perfetto_test

import (
	"testing"

	"gotrace/export/perfetto"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

type counter int

func (c *counter) Write(b []byte) (int, error) {
	*c += counter(len(b))
	return len(b), nil
}

// BenchmarkLaunch writes one kernel launch an operation. "source" is what
// making the events costs, which the other figures include.
func BenchmarkLaunch(b *testing.B) {
	measure := func(b *testing.B, work func() error) {
		b.ReportAllocs()
		before := tracetest.CPUTime()
		if err := work(); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(tracetest.CPUTime()-before)/float64(b.N*tracetest.EventsPerLaunch), "cpu-ns/event")
	}
	b.Run("source", func(b *testing.B) {
		measure(b, func() error {
			return tracetest.Launches(b.N, record.SinkFunc(func(*record.Event) error { return nil }))
		})
	})
	for _, c := range []perfetto.Compression{perfetto.None, perfetto.Zstd, perfetto.Deflate} {
		b.Run(c.String(), func(b *testing.B) {
			var size counter
			measure(b, func() error {
				w := perfetto.NewWriter(&size, perfetto.Options{Compression: c})
				if err := tracetest.Launches(b.N, w); err != nil {
					return err
				}
				return w.Finish(&record.Run{})
			})
			b.ReportMetric(float64(size)/float64(b.N), "bytes/launch")
		})
	}
}
