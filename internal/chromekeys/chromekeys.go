// Package chromekeys defines what gotrace adds to Chrome JSON so that its own
// files read back without loss. docs/trace-format.md describes the keys.
package chromekeys

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"gotrace/record"
)

// Version rises only when an older reader would misread a newer file.
const Version = 1

// The names of gotrace's metadata events.
const (
	TrackEvent = "gotrace_track" // its args are a Track
	RunEvent   = "gotrace_run"   // its args are a record.Run
)

// Letters has the letter of each record.Type.
const Letters = "niufbpsd"

// Extra is the value of an event's key "gotrace".
type Extra struct {
	Category string       `json:"cat"`
	Types    string       `json:"types"`
	Name     *string      `json:"name"`
	Flags    record.Flags `json:"flags"`
	Start    *record.Time `json:"start"`
	End      *record.Time `json:"end"`
	RawStart record.Time  `json:"raw_start"`
	RawEnd   record.Time  `json:"raw_end"`
	Caused   uint32       `json:"caused"`
	Ordinal  uint32       `json:"ordinal"`

	Correlation record.CorrelationID `json:"correlation"`
	Value       string               `json:"value"`
	Exact       []string             `json:"exact"`
}

// Apply completes e, which has its kind, track, name and times from the usual
// keys. For each letter of Types, e.Args must hold one of the first members of
// "args", in order: its key, and as a String its value (a string's text,
// otherwise the JSON). Apply gives them their real names and types, and drops
// any further ones.
func (x *Extra) Apply(e *record.Event) {
	e.Category, e.Flags = record.ParseCategory(x.Category), x.Flags
	e.RawStart, e.RawEnd = x.RawStart, x.RawEnd
	e.Correlation, e.Caused, e.Ordinal = x.Correlation, x.Caused, x.Ordinal
	if x.Name != nil {
		e.Name = *x.Name
	}
	if x.Start != nil {
		e.Start = *x.Start
	}
	if x.End != nil {
		e.End = *x.End
	}
	if x.Value != "" {
		e.Value, _ = strconv.ParseFloat(x.Value, 64)
	}
	if len(x.Exact) > 0 {
		e.Name, e.Args = Unquote(x.Exact[0]), e.Args[:0]
		for rest := x.Exact[1:]; len(rest) >= 2; rest = rest[2:] {
			e.Args = append(e.Args, record.Arg{Name: Unquote(rest[0]), Value: record.String(Unquote(rest[1]))})
		}
	}
	e.Args = e.Args[:min(len(e.Args), len(x.Types))]
	for i := range e.Args {
		a := &e.Args[i]
		if len(x.Exact) == 0 {
			a.Name = strings.TrimPrefix(a.Name, "_")
		}
		a.Value = ParseValue(x.Types[i], a.Value.String())
	}
}

// ParseValue returns the value of the type with the given letter that text
// spells, in JSON or as Value.String does.
func ParseValue(letter byte, text string) record.Value {
	switch letter {
	case 'i':
		n, _ := strconv.ParseInt(text, 10, 64)
		return record.Int(n)
	case 'u':
		n, _ := strconv.ParseUint(text, 10, 64)
		return record.Uint(n)
	case 'p':
		n, _ := strconv.ParseUint(text, 0, 64)
		return record.Pointer(n)
	case 'f':
		f, _ := strconv.ParseFloat(text, 64)
		return record.Float(f)
	case 'b':
		return record.Bool(text == "true")
	case 's':
		return record.String(text)
	case 'd':
		var dims [3]uint32
		for i := range dims {
			var part string
			part, text, _ = strings.Cut(text, ",")
			n, _ := strconv.ParseUint(strings.Trim(part, "[] \t\r\n"), 10, 32)
			dims[i] = uint32(n)
		}
		return record.Dim3(dims[0], dims[1], dims[2])
	}
	return record.Value{}
}

// Quote returns text as a Go string literal if JSON cannot hold it or if it
// looks like one, and otherwise as it is.
func Quote(text string) string {
	if utf8.ValidString(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.Quote(text)
}

// Unquote is the inverse of Quote.
func Unquote(text string) string {
	if strings.HasPrefix(text, `"`) {
		if exact, err := strconv.Unquote(text); err == nil {
			return exact
		}
	}
	return text
}

// Track is a record.Track whose texts went through Quote.
type Track struct {
	Kind    record.TrackKind `json:"kind"`
	Process record.Process   `json:"process"`
	Device  *record.Device   `json:"device,omitempty"`
	ID      int64            `json:"id"`
	Name    string           `json:"name,omitempty"`
	Unit    string           `json:"unit,omitempty"`
	Nested  bool             `json:"nested,omitempty"`
}

// NewTrack returns the declaration of t.
func NewTrack(t *record.Track) Track {
	return Track{t.Kind, *t.Process, t.Device, t.ID, t.Name, t.Unit, t.Nested}.with(Quote)
}

// Model is the inverse of NewTrack. Its Process and Device are new values;
// layout.Tracks gives equal tracks one pointer.
func (t Track) Model() record.Track {
	t = t.with(Unquote)
	return record.Track{Kind: t.Kind, Process: &t.Process, Device: t.Device, ID: t.ID, Name: t.Name, Unit: t.Unit, Nested: t.Nested}
}

func (t Track) with(change func(string) string) Track {
	texts := []*string{&t.Name, &t.Unit, &t.Process.Name, &t.Process.Host}
	if t.Device != nil {
		t.Device = new(*t.Device)
		texts = append(texts, &t.Device.Model, &t.Device.Arch, &t.Device.PCI)
	}
	for _, text := range texts {
		*text = change(*text)
	}
	return t
}
