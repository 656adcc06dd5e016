// Package runs turns a path into runs, and reads a run as one stream.
//
// A file is a run. In a folder, files that are distinct ranks or parts of one
// job form one run; otherwise each file or subfolder is a run.
package runs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"gotrace/importer"
	"gotrace/record"
)

// maxDepth is how many levels of folders are searched.
const maxDepth = 4

// A Run is one execution of a program, in one or more parts.
type Run struct {
	// Name is the file or folder, for messages.
	Name  string
	Parts []*Part
}

// A Part is the trace that one recorder wrote.
type Part struct {
	Trace importer.Trace
	// Info describes the part. It is set whenever the run has several.
	Info *record.Run

	lowID, highID record.CorrelationID // of its correlation ids
	idShift       record.CorrelationID
}

// One returns the run at path, which must hold exactly one.
func One(path string) (*Run, error) {
	found, err := Find(path)
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("%s: the folder holds %d separate runs, not the ranks of one; name one, such as %s", path, len(found), found[0].Name)
	}
	return found[0], nil
}

// Join returns the runs at all the paths as one, whatever their ranks.
func Join(paths ...string) (*Run, error) {
	var parts []*Part
	for _, path := range paths {
		top, err := scan(path, 0)
		if err != nil {
			return nil, err
		}
		parts = append(parts, top.all()...)
	}
	return newRun(strings.Join(paths, ", "), parts)
}

// Find returns the runs at path, at least one.
func Find(path string) ([]*Run, error) {
	top, err := scan(path, 0)
	if err != nil {
		return nil, err
	}
	for len(top.parts) == 0 && len(top.folders) == 1 { // rocprofv3 adds a folder for the host
		top = top.folders[0]
	}
	all := top.all()
	if len(all) == 1 {
		return []*Run{{Name: all[0].Trace[0], Parts: all}}, nil
	}
	// Telling ranks from runs costs a reading of every file. That is spared
	// when the first could not be a part of anything.
	if err := describe(all[:1]); err != nil {
		return nil, err
	}
	var groups [][]*Part
	if info := all[0].Info; len(Ranks(info)) > 0 || info.Job != "" || info.Recorder == "rocprofv3" {
		if err := describe(all); err != nil {
			return nil, err
		}
		if distinctRanks(all) || len(group(all)) == 1 {
			run, err := newRun(top.path, all)
			return []*Run{run}, err
		}
		groups = group(top.parts)
	} else {
		groups = slices.Collect(slices.Chunk(top.parts, 1))
	}
	var found []*Run
	for _, parts := range groups {
		run, err := newRun(parts[0].Trace[0], parts)
		if err != nil {
			return nil, err
		}
		found = append(found, run)
	}
	for _, sub := range top.folders {
		run, err := newRun(sub.path, sub.all())
		if err != nil {
			return nil, err
		}
		found = append(found, run)
	}
	return found, nil
}

// A folder holds at least one trace, at some depth.
type folder struct {
	path    string
	parts   []*Part
	folders []*folder
}

func (f *folder) all() []*Part {
	parts := slices.Clone(f.parts)
	for _, sub := range f.folders {
		parts = append(parts, sub.all()...)
	}
	return parts
}

var errNoTrace = errors.New("the folder holds no trace; record one with 'gotrace record -o FOLDER/ PROGRAM'")

func scan(path string, depth int) (*folder, error) {
	f := &folder{path: path}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		f.parts = []*Part{{Trace: importer.Trace{path}}} // reading it will say what is wrong
		return f, nil
	}
	traces, err := importer.List(path)
	if err != nil {
		return nil, err
	}
	for _, t := range traces {
		f.parts = append(f.parts, &Part{Trace: t})
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if info, err := os.Stat(child); err != nil || !info.IsDir() || depth == maxDepth || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		switch sub, err := scan(child, depth+1); {
		case err == nil:
			f.folders = append(f.folders, sub)
		case !errors.Is(err, errNoTrace):
			return nil, err
		}
	}
	if len(f.parts)+len(f.folders) == 0 {
		return nil, fmt.Errorf("%s: %w", path, errNoTrace)
	}
	return f, nil
}

// InParallel calls read with each number below n, several at a time, and returns
// the error of the lowest that has one.
func InParallel(n int, read func(i int) error) error {
	const maxReaders = 8 // which bounds memory on a large machine
	var wg sync.WaitGroup
	slots := make(chan struct{}, min(runtime.GOMAXPROCS(0), maxReaders))
	errs := make([]error, n)
	for i := range n {
		slots <- struct{}{}
		wg.Go(func() {
			errs[i] = read(i)
			<-slots
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// describe reads each part that has no Info yet.
func describe(parts []*Part) error {
	return InParallel(len(parts), func(i int) (err error) {
		p := parts[i]
		if p.Info != nil {
			return nil
		}
		p.Info, err = p.Trace.Read(record.SinkFunc(func(e *record.Event) error {
			if id := e.Correlation; id != 0 {
				p.lowID, p.highID = min(cmp.Or(p.lowID, id), id), max(p.highID, id)
			}
			return nil
		}))
		return err
	})
}

func newRun(name string, parts []*Part) (*Run, error) {
	if len(parts) > 1 {
		if err := describe(parts); err != nil {
			return nil, err
		}
		// Each part's ids follow the last part's.
		next := record.CorrelationID(1)
		for _, p := range parts {
			p.idShift = next - p.lowID
			next += p.highID - p.lowID + 1
		}
	}
	return &Run{Name: name, Parts: parts}, nil
}

// Ranks returns the ranks that a trace holds, in order.
func Ranks(info *record.Run) []int {
	list := []int{}
	for _, p := range info.Processes {
		if p.Rank != record.NoRank {
			list = append(list, p.Rank)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

func distinctRanks(parts []*Part) bool {
	seen := map[int]bool{}
	for _, p := range parts {
		held := Ranks(p.Info)
		if len(held) == 0 || slices.ContainsFunc(held, func(rank int) bool { return seen[rank] }) {
			return false
		}
		for _, rank := range held {
			seen[rank] = true
		}
	}
	return true
}

// group puts each part in the first run that it can belong to.
func group(parts []*Part) [][]*Part {
	var groups [][]*Part
	for _, p := range parts {
		if i := slices.IndexFunc(groups, func(g []*Part) bool { return belongs(p.Info, g) }); i >= 0 {
			groups[i] = append(groups[i], p)
		} else {
			groups = append(groups, []*Part{p})
		}
	}
	return groups
}

func belongs(info *record.Run, parts []*Part) bool {
	held, related := Ranks(info), false
	for _, p := range parts {
		other, otherRanks := p.Info, Ranks(p.Info)
		if info.Job != other.Job || slices.ContainsFunc(held, func(rank int) bool { return slices.Contains(otherRanks, rank) }) {
			return false
		}
		// rocprofv3 stores neither rank nor job, but its processes of one job
		// run at the same time.
		together := info.Recorder == "rocprofv3" && other.Recorder == "rocprofv3" &&
			info.Start < other.End && other.Start < info.End && !slices.Equal(info.Processes, other.Processes)
		related = related || info.Job != "" || len(held) > 0 && len(otherRanks) > 0 || together
	}
	return related
}
