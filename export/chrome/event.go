package chrome

import (
	"math"
	"strconv"
	"strings"

	"gotrace/internal/chromekeys"
	"gotrace/internal/jsontext"
	"gotrace/internal/layout"
	pb "gotrace/internal/perfettopb"
	"gotrace/record"
)

// kinetoCategories has the categories that Kineto calls something else.
var kinetoCategories = [256]string{
	record.HIP: "cuda_runtime", record.CUDA: "cuda_runtime", record.Copy: "gpu_memcpy", record.Fill: "gpu_memset",
	record.Marker: "user_annotation", record.GPUMarker: "gpu_user_annotation", record.Operator: "cpu_op",
}

// shownName returns the name by which Kineto's analysers know an event.
func shownName(e *record.Event) string {
	switch {
	case e.Kind == record.Counter:
		return layout.TrackName(e.Track)
	case e.Category == record.Copy && strings.HasPrefix(e.Name, record.CopyUnknown):
		return "Memcpy" + e.Name[len(record.CopyUnknown):]
	case e.Category == record.Fill && e.Name == record.FillName:
		return "Memset"
	}
	return e.Name
}

func (w *Writer) event(r *row, e *record.Event) {
	start := min(max(e.Start, w.base), w.base+min(maxTime, math.MaxInt64-w.base))
	end, phase := start, `"ph":"B"`
	switch {
	case e.Kind == record.Instant:
		phase = `"ph":"i","s":"t"`
	case e.Kind == record.Counter:
		phase = `"ph":"C"`
	case e.Flags&record.Unfinished == 0:
		phase = `"ph":"X"`
		end += min(max(e.End, start)-start, maxTime)
	}
	tid := w.lane(r, e, start, end)

	category, name := kinetoCategories[e.Category], shownName(e)
	if category == "" {
		category = e.Category.String()
	}
	b := append(append(append(w.open(), phase...), `,"cat":"`...), category...)
	b, exact := jsontext.AppendString(append(b, `","name":`...), name)
	at := len(b)
	b = appendInt(appendInt(b, `,"pid":`, r.pid), `,"tid":`, tid)
	b = appendMicroseconds(append(b, `,"ts":`...), start-w.base)
	var storage [80]byte
	place := append(storage[:0], b[at:]...)
	if phase == `"ph":"X"` {
		b = appendMicroseconds(append(b, `,"dur":`...), end-start)
	}
	b, argsExact := appendArgs(append(b, `,"args":{`...), e)
	b = append(append(b, `},"gotrace":{"cat":"`...), e.Category.String()...)
	b = append(b, '"')
	if name != e.Name {
		b, exact = jsontext.AppendString(append(b, `,"name":`...), e.Name)
	}
	if e.Start != start {
		b = appendInt(b, `,"start":`, int64(e.Start))
	}
	if e.End != end {
		b = appendInt(b, `,"end":`, int64(e.End))
	}
	w.buf = append(appendExtra(b, e, exact && argsExact), "}}"...)

	switch {
	case e.Correlation == 0 || e.Kind != record.Span:
	case e.Category.IsGPUWork():
		w.flow(`"ph":"f","bp":"e"`, e.Correlation, e.Ordinal, place)
	case e.Caused <= pb.MaxOrdinal:
		for i := range e.Caused {
			w.flow(`"ph":"s"`, e.Correlation, i, place)
		}
	}
}

// flow writes one end of an arrow. Analysers expect its id to be the
// correlation id, which only the first of a call's arrows can have.
func (w *Writer) flow(phase string, id record.CorrelationID, ordinal uint32, place []byte) {
	b := append(append(w.open(), phase...), `,"cat":"ac2g","name":"ac2g","id":`...)
	w.buf = append(append(strconv.AppendUint(b, uint64(id)+uint64(ordinal)*pb.MaxCorrelation, 10), place...), '}')
}

// appendArgs writes e's own arguments, then those that Kineto's analysers
// expect. It reports whether the former can be read back from there.
func appendArgs(b []byte, e *record.Event) (_ []byte, exact bool) {
	if e.Kind == record.Counter { // each argument would be drawn as a counter
		value := e.Value
		if math.IsNaN(value) || math.IsInf(value, 0) {
			value = 0
		}
		return strconv.AppendFloat(append(b, `"value":`...), value, 'g', -1, 64), len(e.Args) == 0
	}
	exact = true
	for i, a := range e.Args {
		if jsontext.Repeated(e.Args, i) {
			exact = false
			continue
		}
		name := a.Name
		switch { // analysers take whatever has a "stream" for GPU work
		case name == record.ArgStream && e.Category.IsCall():
			name = "_" + record.ArgStream
		case name == "correlation" || strings.HasPrefix(name, "_"):
			name = "_" + name
		}
		var nameExact, valueExact bool
		b, nameExact = jsontext.AppendString(b, name)
		b, valueExact = jsontext.AppendValue(append(b, ':'), a.Value)
		b, exact = append(b, ','), exact && nameExact && valueExact
	}
	add := func(name string, v record.Value) {
		for i := range e.Args {
			if e.Args[i].Name == name && name != "correlation" {
				return
			}
		}
		b, _ = jsontext.AppendValue(append(append(append(b, '"'), name...), `":`...), v)
		b = append(b, ',')
	}
	if e.Correlation != 0 {
		add("correlation", record.Uint(uint64(e.Correlation)))
		add("External id", record.Uint(uint64(e.Correlation)))
	}
	if e.Category.IsGPUWork() {
		if e.Track.Device != nil {
			add(record.ArgDevice, record.Int(int64(e.Track.Device.Index)))
		}
		add(record.ArgStream, record.Int(e.Track.ID))
		if v := e.Arg(record.ArgBandwidth); v.Type() != record.TypeNone {
			add("memory bandwidth (GB/s)", v)
		}
	}
	for i, name := range layout.FlagNames {
		if e.Flags&(1<<i) != 0 {
			add(name, record.Bool(true))
		}
	}
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return b, exact
}

// appendExtra writes the rest of a chromekeys.Extra.
func appendExtra(b []byte, e *record.Event, exact bool) []byte {
	if len(e.Args) > 0 {
		b = append(b, `,"types":"`...)
		for i := range e.Args {
			b = append(b, chromekeys.Letters[e.Args[i].Value.Type()])
		}
		b = append(b, '"')
	}
	for _, field := range [...]struct {
		key   string
		value uint64
	}{{`,"flags":`, uint64(e.Flags)}, {`,"correlation":`, uint64(e.Correlation)}, {`,"caused":`, uint64(e.Caused)}, {`,"ordinal":`, uint64(e.Ordinal)}} {
		if field.value != 0 {
			b = strconv.AppendUint(append(b, field.key...), field.value, 10)
		}
	}
	if e.Flags&record.Repaired != 0 {
		b = appendInt(appendInt(b, `,"raw_start":`, int64(e.RawStart)), `,"raw_end":`, int64(e.RawEnd))
	}
	if e.Kind == record.Counter {
		b = append(strconv.AppendFloat(append(b, `,"value":"`...), e.Value, 'g', -1, 64), '"')
	}
	if !exact {
		b, _ = jsontext.AppendString(append(b, `,"exact":[`...), strconv.Quote(e.Name))
		for _, a := range e.Args {
			b, _ = jsontext.AppendString(append(b, ','), strconv.Quote(a.Name))
			b, _ = jsontext.AppendString(append(b, ','), strconv.Quote(a.Value.String()))
		}
		b = append(b, ']')
	}
	return b
}

func appendInt(b []byte, key string, v int64) []byte {
	return strconv.AppendInt(append(b, key...), v, 10)
}

// appendMicroseconds writes t, which is not negative, with three decimals.
// Older releases of Perfetto multiply the float by 1000 and truncate, which
// can lose a nanosecond and make spans that touch overlap. There, a fourth
// decimal puts it right, and changes nothing for a reader that rounds.
func appendMicroseconds(b []byte, t record.Time) []byte {
	ns := t % 1000
	b = append(strconv.AppendInt(b, int64(t/1000), 10), '.', byte('0'+ns/100), byte('0'+ns/10%10), byte('0'+ns%10))
	if record.Time(float64(float64(t)/1000)*1000) < t {
		b = append(b, '2')
	}
	return b
}
