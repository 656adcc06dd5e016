package diff

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// The times that are reported, and gated only when Options.Gate names them.
const (
	GateCopies      = "copies"
	GateCollectives = "collectives"
	GateHost        = "host"
)

// A Percent is a fraction that is written as "5%".
type Percent float64

// UnmarshalText reads "5%". A bare number is refused: 0.5 could mean either.
func (p *Percent) UnmarshalText(text []byte) error {
	number, ok := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !ok || err != nil || !(v >= 0 && v <= 1e6) {
		return fmt.Errorf(`%q is not a percentage; write it as "5%%"`, text)
	}
	*p = Percent(v / 100)
	return nil
}

// Set makes a Percent a flag.
func (p *Percent) Set(text string) error { return p.UnmarshalText([]byte(text)) }

// Type names the flag's value in help.
func (*Percent) Type() string { return "percent" }

func (p Percent) String() string { return strconv.FormatFloat(float64(p)*100, 'g', 6, 64) + "%" }

// Options are a gate's settings, under the keys of its configuration file.
type Options struct {
	// FailOver is the rise in a total time that matters, and KernelFailOver
	// that in one kernel which takes at least MinShare of GPU time.
	FailOver       Percent `toml:"fail-over"`
	KernelFailOver Percent `toml:"kernel-fail-over"`
	MinShare       Percent `toml:"min-share"`
	// Ignore has regular expressions for names to leave out.
	Ignore []string `toml:"ignore"`
	Gate   []string `toml:"gate"`
	// Range and Skip choose the steps that each Run was narrowed to.
	Range string `toml:"range"`
	Skip  int    `toml:"skip"`
}

// Defaults returns the usual settings. The total's threshold is a point below
// a kernel's: one of 5% would miss half of all slowdowns of exactly 5%.
func Defaults() Options { return Options{FailOver: 0.04, KernelFailOver: 0.05, MinShare: 0.01} }

// ParseOptions reads a configuration file over the defaults. There as on the
// command line, fail-over sets a kernel's threshold too unless that is given.
func ParseOptions(text string) (Options, error) {
	o := Defaults()
	meta, err := toml.Decode(text, &o)
	if err != nil {
		return o, err
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return o, fmt.Errorf("the key %q is unknown; use fail-over, kernel-fail-over, min-share, ignore, gate, range or skip", unknown[0].String())
	}
	if meta.IsDefined("fail-over") && !meta.IsDefined("kernel-fail-over") {
		o.KernelFailOver = o.FailOver
	}
	return o, nil
}

// Check reports the first setting that makes no sense.
func (o *Options) Check() error {
	for _, gate := range o.Gate {
		if !slices.Contains([]string{GateCopies, GateCollectives, GateHost}, gate) {
			return fmt.Errorf("cannot gate on %q; use copies, collectives or host", gate)
		}
	}
	if o.Skip < 0 || o.Skip > 0 && o.Range == "" {
		return fmt.Errorf("skip is %d; give a number of steps, and name their range with --range", o.Skip)
	}
	_, err := o.ignored()
	return err
}

func (o *Options) ignored() (func(name string) bool, error) {
	var patterns []*regexp.Regexp
	for _, text := range o.Ignore {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("cannot ignore %q: %w; write a regular expression", text, err)
		}
		patterns = append(patterns, pattern)
	}
	return func(name string) bool {
		return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
	}, nil
}
