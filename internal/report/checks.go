package report

// A Verdict is the outcome of a Check.
type Verdict string

// The verdicts. Absent is for something optional that is not there.
const (
	OK     Verdict = "ok"
	Absent Verdict = "absent"
	Warn   Verdict = "warn"
	Fail   Verdict = "fail"
)

// A Check is one thing that was looked at, and what to do about it.
type Check struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Finding string  `json:"finding"`
	Remedy  string  `json:"remedy,omitempty"`
}

// A Section is checks that belong together.
type Section struct {
	Title  string  `json:"title"`
	Checks []Check `json:"checks"`
}

// Checks presents what doctor found.
func Checks(sections []Section) *Document {
	tones := map[Verdict]tone{Absent: faint, Warn: caution, Fail: bad}
	d := &Document{}
	for _, s := range sections {
		d.heading(strong, "%s", s.Title)
		for _, c := range s.Checks {
			d.line(tones[c.Verdict], "%-6s  %s: %s", c.Verdict, c.Subject, c.Finding)
			if c.Remedy != "" {
				d.detail("remedy: %s", c.Remedy)
			}
		}
	}
	return d
}
