//go:build linux && amd64

package host

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ianlancetaylor/demangle"

	"gotrace/internal/api"
	"gotrace/internal/symbols"
	"gotrace/record"
)

const (
	unknown = "[unknown]"
	// A library can be unloaded and another put in its place.
	mappingsLast = time.Second
	mostCached   = 1 << 16
)

// A sampler turns addresses into stacks.
type sampler struct {
	files  symbols.Files
	frames map[symbols.Place]*frame
	stacks api.Interner
	text   []byte

	samples  int64
	cutShort map[string]int64 // by the file in which the stack stopped
}

type frame struct {
	function, line string
	// outermost is set if a stack that has come this far is whole.
	outermost bool
	system    bool
}

// locate finds the frames of a sample while its process is still there to ask.
// Where a function keeps no frame pointer, the kernel goes on through whatever
// that register held, so the stack ends at the first address that is not code.
func (s *sampler) locate(p *process, addresses []byte, taken, now record.Time) []symbols.Place {
	places := make([]symbols.Place, 0, len(addresses)/8)
	for ; len(addresses) >= 8; addresses = addresses[8:] {
		address := binary.LittleEndian.Uint64(addresses)
		if len(places) > 0 {
			address-- // a return address may be past the end of the caller
		}
		m := p.mappings.At(address)
		if len(places) == 0 && taken > p.mapped && (m == nil || !m.Executable || taken.Sub(p.mapped) > mappingsLast) {
			if fresh, _ := symbols.ReadMappings(p.pid); len(fresh) > 0 {
				p.mappings = fresh
			}
			p.mapped, m = now, p.mappings.At(address)
		}
		if m == nil || !m.Executable {
			break
		}
		places = append(places, s.files.Place(p.pid, m, address))
	}
	return places
}

var (
	systemFile       = regexp.MustCompile(`^((libc|libpthread|libstdc\+\+|libgomp|libomp|ld)[.-]|\[vdso])`)
	startingFunction = regexp.MustCompile(`^(main|_start|start_thread|__libc_start_\w*main|runtime\.(goexit|mstart|rt0_go|mcall|systemstack|morestack))(\.abi0)?$`)
)

func (s *sampler) frame(p symbols.Place) *frame {
	if f := s.frames[p]; f != nil {
		return f
	}
	if len(s.frames) == mostCached || s.frames == nil {
		s.frames = map[symbols.Place]*frame{}
	}
	// Nameless addresses of a file count as one function, or they would scatter a flame graph.
	function := cmp.Or(symbols.Demangle(p.Symbol(), demangle.NoParams), "["+strings.Trim(p.File.Name, "[]")+"]")
	s.frames[p] = &frame{function, function + " in " + p.File.Name, startingFunction.MatchString(function), systemFile.MatchString(p.File.Name)}
	return s.frames[p]
}

func (s *sampler) describeSample(out *record.Event, e *entry) {
	out.Name, s.text = unknown, append(s.text[:0], unknown...)
	whole, own, last := false, false, ""
	for i, p := range e.frames {
		f := s.frame(p)
		if i == 0 {
			out.Name, s.text = f.function, s.text[:0]
		} else {
			s.text = append(s.text, '\n')
		}
		s.text, last = append(s.text, f.line...), p.File.Name
		// The system's libraries mostly have no names for the functions that start
		// threads, but seldom call the program's code for another reason.
		own, whole = own || !f.system, whole || f.outermost || own && f.system && i == len(e.frames)-1
	}
	out.Args = append(out.Args, record.Arg{Name: record.ArgStack, Value: record.String(s.stacks.Intern(s.text))})
	if e.Kind == probesKindKIND_KERNEL_SAMPLE {
		out.Args = append(out.Args, record.Arg{Name: record.ArgInKernel, Value: record.Bool(true)})
	}
	if s.samples++; !whole {
		out.Args = append(out.Args, record.Arg{Name: record.ArgCutShort, Value: record.Bool(true)})
		if s.cutShort == nil {
			s.cutShort = map[string]int64{}
		}
		s.cutShort[last]++
	}
}

// notes says how many stacks are not whole, if that is enough to mislead. It
// gives tenths, so that the run's description seldom changes.
func (s *sampler) notes() (notes []string) {
	tenths := func(n int64) int64 { return (20*n + s.samples) / max(2*s.samples, 1) }
	var cut int64
	var worst string
	for _, file := range slices.Sorted(maps.Keys(s.cutShort)) {
		if n := s.cutShort[file]; file != "" {
			if cut += n; worst == "" || n > s.cutShort[worst] {
				worst = file
			}
		}
	}
	if tenths(cut) > 0 {
		notes = append(notes, fmt.Sprintf("about %d0%% of the stacks are cut short for want of frame pointers, most of them in %s; "+
			"their innermost functions are right; for the callers, build with -fno-omit-frame-pointer", tenths(cut), worst))
	}
	if n := tenths(s.cutShort[""]); n > 0 {
		notes = append(notes, fmt.Sprintf("about %d0%% of the samples have no names, because their process ended, "+
			"or closed its memory map, before gotrace had read that", n))
	}
	return notes
}
