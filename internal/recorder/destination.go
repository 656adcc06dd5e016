//go:build linux && amd64

package recorder

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/internal/rank"
	"gotrace/internal/tracefile"
	"gotrace/record"
)

// A destination is the Sink for a recording's files: one, or in a folder one
// for each rank.
type destination struct {
	options *Options
	main    *output
	ownRank int
	// folderStem is FOLDER/PROGRAM when ranks get files of their own.
	folderStem string
	byRank     map[int]*output
}

func openDestination(o *Options, place rank.Place) (*destination, error) {
	d := &destination{options: o, ownRank: place.Rank, byRank: map[int]*output{}}
	stem := filepath.Base(o.Command[0])
	var err error
	if isFolder(o.Output) {
		if err := os.MkdirAll(o.Output, 0o777); err != nil {
			return nil, cannotWrite(o.Output, err)
		}
		stem = filepath.Join(o.Output, stem)
		d.folderStem = stem
	} else if o.Output != "" {
		if _, format := splitName(o.Output); !format.IsTimeline() {
			return nil, fmt.Errorf("%s: record writes .pftrace, .json or .json.gz; record first, then use 'gotrace convert'", o.Output)
		}
		d.main, err = createAt(ofRank(o.Output, place), o.Compression)
		return d, err
	}
	d.main, err = createNumbered(stem+rankSuffix(place.Rank), tracefile.Perfetto, o.Compression)
	return d, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return strings.HasSuffix(path, "/") || err == nil && info.IsDir()
}

// ofRank returns this rank's variant of a name that every rank of a job was given.
func ofRank(path string, place rank.Place) string {
	if info, err := os.Stat(path); place.Size <= 1 || err == nil && info.Mode()&os.ModeDevice != 0 {
		return path
	}
	stem, _ := splitName(path)
	return stem + rankSuffix(place.Rank) + path[len(stem):]
}

func rankSuffix(rank int) string {
	if rank == record.NoRank {
		return ""
	}
	return fmt.Sprint("-rank", rank)
}

// Write implements [record.Sink].
func (d *destination) Write(e *record.Event) error {
	rank := e.Track.Process.Rank
	if d.folderStem == "" || rank == d.ownRank || rank == record.NoRank {
		return d.main.Write(e)
	}
	o := d.byRank[rank]
	if o == nil {
		var err error
		if o, err = createNumbered(d.folderStem+rankSuffix(rank), tracefile.Perfetto, d.options.Compression); err != nil {
			o = d.main // which keeps the events, if it can
		}
		d.byRank[rank] = o
	}
	return o.Write(e)
}

// A describer returns the description of the ranks for which include is true.
type describer func(include func(rank int) bool) *record.Run

func everyRank(int) bool { return true }

// outputs yields each file, with a test for the ranks that it holds.
func (d *destination) outputs(yield func(*output, func(int) bool) bool) {
	if !yield(d.main, func(rank int) bool { return d.byRank[rank] == nil || d.byRank[rank] == d.main }) {
		return
	}
	for _, own := range slices.Sorted(maps.Keys(d.byRank)) {
		if o := d.byRank[own]; o != d.main && !yield(o, func(rank int) bool { return rank == own }) {
			return
		}
	}
}

// checkpoint makes all events so far readable. It returns any error, once.
func (d *destination) checkpoint(describe describer) (err error) {
	for o, include := range d.outputs {
		var run *record.Run
		if describe != nil {
			run = describe(include)
		}
		if o.checkpoint(run); o.err != nil && !o.reported {
			o.reported, err = true, cannotWrite(o.path, o.err)
		}
	}
	return err
}

func (d *destination) finish(describe describer) (files []File, err error) {
	for o, include := range d.outputs {
		if o == d.main && o.events == 0 && len(d.byRank) > 0 {
			o.discard() // the launcher's, which did nothing itself
			continue
		}
		file, fileErr := o.finish(describe(include))
		if err = errors.Join(err, fileErr); fileErr == nil {
			files = append(files, file)
		}
	}
	return files, err
}
