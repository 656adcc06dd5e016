package flight

import (
	"fmt"
	"strings"
	"time"

	"gotrace/record"
)

// A Trigger matches spans of one name that last too long.
type Trigger struct {
	kind   string
	name   string
	longer time.Duration
}

// ParseTrigger reads a condition such as "range:decode>200ms".
func ParseTrigger(text string) (Trigger, error) {
	var t Trigger
	kind, rest, _ := strings.Cut(text, ":")
	at := strings.LastIndexByte(rest, '>')
	if at < 0 || strings.TrimSpace(rest[:at]) == "" || kind != "range" && kind != "call" && kind != "kernel" {
		return t, fmt.Errorf("%q is not a condition; write range:NAME>TIME, call:NAME>TIME or kernel:NAME>TIME, "+
			"in quotes, as in 'range:decode>200ms'", text)
	}
	longer, err := time.ParseDuration(strings.TrimSpace(rest[at+1:]))
	if err != nil || longer < 0 {
		return t, fmt.Errorf("%q in %q is not a time; give it a unit, as in 200ms", rest[at+1:], text)
	}
	t.kind, t.name, t.longer = kind, strings.TrimSpace(rest[:at]), longer
	return t, nil
}

// Matches reports whether the event meets the condition. A kernel's name need
// only contain the condition's, since it has its parameters too.
func (t Trigger) Matches(e *record.Event) bool {
	if e.Duration() <= t.longer || e.Kind != record.Span {
		return false
	}
	switch t.kind {
	case "range":
		return e.Category == record.Marker && e.Name == t.name
	case "call":
		return e.Category.IsCall() && e.Name == t.name
	}
	return e.Category == record.Kernel && strings.Contains(e.Name, t.name)
}
