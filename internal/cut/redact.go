package cut

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gotrace/internal/layout"
	"gotrace/record"
)

const (
	hiddenPath = "<path>"
	maxCached  = 1 << 14
)

var (
	// pathInText finds paths that are absolute, start with a dot or end in an
	// extension. "layer0/attention" is a range's name, and stays.
	pathInText = regexp.MustCompile(`(^|[\s"'=:(\[,<])(?:(?:~?/|\.\.?/|[A-Za-z]:\\)[^\s"'(),\]]+|[\w.~-]+/[^\s"'(),\]]*\.[A-Za-z]\w*)`)
	pciAddress = regexp.MustCompile(`\b[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]\b`)
	// privateArg matches the names of arguments that are dropped whatever they hold.
	privateArg = regexp.MustCompile(`(?i)path|file|fname|uri$|uuid|pci|hostname|serial`)
)

// A Redactor removes host names, paths, the command line, the environment and
// the identities of GPUs. Kernels keep their names, and ranges do but for any
// of those within them.
type Redactor struct {
	hosts    map[string]string // their replacements
	hostName *regexp.Regexp    // nil if there are none
	programs map[string]bool

	texts    map[string]string
	private  map[string]bool
	tracks   map[*record.Track]*record.Track
	distinct layout.Tracks
	event    record.Event
}

// NewRedactor returns a Redactor for the trace that run describes.
func NewRedactor(run *record.Run) *Redactor {
	r := &Redactor{
		hosts: map[string]string{}, programs: map[string]bool{},
		texts: map[string]string{}, private: map[string]bool{}, tracks: map[*record.Track]*record.Track{},
	}
	r.host(run.Host)
	for _, p := range run.Processes {
		r.host(p.Host)
		r.programs[p.Name] = true
	}
	for _, host := range slices.Sorted(maps.Keys(r.hosts)) {
		if short, _, _ := strings.Cut(host, "."); short != "" && r.hosts[short] == "" {
			r.hosts[short] = r.hosts[host]
		}
	}
	var patterns []string
	for host := range r.hosts {
		patterns = append(patterns, regexp.QuoteMeta(layout.Shown(host)))
	}
	if len(patterns) > 0 {
		if r.hostName, _ = regexp.Compile(`\b(?:` + strings.Join(patterns, "|") + `)\b`); r.hostName == nil {
			r.hostName = regexp.MustCompile(`.+`) // too many to look for, so no text is safe
		}
		r.hostName.Longest()
	}
	return r
}

func (r *Redactor) host(name string) string {
	if name != "" && r.hosts[name] == "" {
		r.hosts[name] = fmt.Sprint("host-", len(r.hosts)+1)
	}
	return r.hosts[name]
}

func (r *Redactor) text(text string) string {
	clean, known := r.texts[text]
	if known {
		return clean
	}
	clean = pciAddress.ReplaceAllString(pathInText.ReplaceAllString(text, "${1}"+hiddenPath), "<pci>")
	if r.hostName != nil {
		clean = r.hostName.ReplaceAllStringFunc(clean, func(host string) string { return r.hosts[host] })
	}
	if len(r.texts) == maxCached {
		clear(r.texts)
	}
	r.texts[text] = clean
	return clean
}

func (r *Redactor) isPrivate(argName string) bool {
	private, known := r.private[argName]
	if !known {
		if private = privateArg.MatchString(argName); len(r.private) < maxCached {
			r.private[argName] = private
		}
	}
	return private
}

func (r *Redactor) process(p record.Process) record.Process {
	return record.Process{PID: p.PID, Host: r.host(p.Host), Rank: p.Rank}
}

func (r *Redactor) track(t *record.Track) *record.Track {
	if clean := r.tracks[t]; clean != nil {
		return clean
	}
	clean := *t
	if clean.Process, clean.Name = new(r.process(*t.Process)), r.text(t.Name); r.programs[t.Name] || t.Name == t.Process.Name {
		clean.Name = "" // threads are named after the program
	}
	if t.Device != nil {
		clean.Device = new(*t.Device)
		clean.Device.PCI = ""
	}
	// Processes that differed only by name now share rows, so spans may overlap.
	clean.Nested = false
	r.tracks[t] = r.distinct.Get(clean)
	return r.tracks[t]
}

// Sink returns a sink that passes events on to next, redacted.
func (r *Redactor) Sink(next record.Sink) record.Sink {
	return record.SinkFunc(func(e *record.Event) error {
		args := r.event.Args[:0]
		for _, a := range e.Args {
			if r.isPrivate(a.Name) {
				continue
			}
			if a.Value.Type() == record.TypeString && a.Name != record.ArgSymbol {
				if text := a.Value.String(); strings.HasPrefix(text, "/") { // a whole path, spaces and all
					a.Value = record.String(hiddenPath)
				} else {
					a.Value = record.String(r.text(text))
				}
			}
			args = append(args, a)
		}
		r.event = *e
		if r.event.Args, r.event.Track = args, r.track(e.Track); e.Category != record.Kernel {
			r.event.Name = r.text(e.Name)
		}
		return next.Write(&r.event)
	})
}

// Run returns run, redacted. It copies only the fields that are known to be safe.
func (r *Redactor) Run(run *record.Run) *record.Run {
	clean := &record.Run{
		Recorder: run.Recorder, RecorderVersion: run.RecorderVersion, Host: r.host(run.Host), Traced: run.Traced, WorldSize: run.WorldSize,
		Start: run.Start, End: run.End, UnixOffset: run.UnixOffset, Windows: run.Windows, Simulated: run.Simulated,
		Launches: run.Launches, Launched: run.Launched, Dropped: run.Dropped, Truncated: run.Truncated, Repairs: run.Repairs,
		Exit: run.Exit, OverheadNS: run.OverheadNS,
	}
	for _, p := range run.Processes {
		clean.Processes = append(clean.Processes, r.process(p))
	}
	for _, d := range run.Devices {
		d.PCI = ""
		clean.Devices = append(clean.Devices, d)
	}
	for _, l := range run.Libraries {
		clean.Libraries = append(clean.Libraries, record.Library{Name: l.Name, Version: l.Version})
	}
	for _, gap := range run.Gaps {
		clean.Gaps = append(clean.Gaps, r.text(gap))
	}
	for _, note := range run.Notes {
		clean.Notes = append(clean.Notes, r.text(note))
	}
	clean.Notes = append(clean.Notes, "Host names, paths, the command line, the environment and GPU addresses were removed.")
	return clean
}
