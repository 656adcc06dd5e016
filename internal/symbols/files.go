//go:build linux

package symbols

import (
	"cmp"
	"debug/elf"
	"debug/gosym"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"sort"

	"github.com/ianlancetaylor/demangle"
)

// Files holds the symbols of each file once, whichever processes map it. The
// zero value is ready for use, by one goroutine.
type Files struct{ known map[FileID]*File }

// A File is the symbols of a program or a library.
type File struct {
	Name string // without its folder

	loaded   chan struct{}
	segments []elf.ProgHeader
	symbols  []symbol // by address
}

type symbol struct {
	address, size uint64
	name          string
}

// A Place is an address in terms that outlast its process.
type Place struct {
	File   *File
	Offset uint64
}

// Place returns where an address within m is. A new file's symbols are read in
// the background, since a large library's take a second.
func (f *Files) Place(pid int, m *Mapping, address uint64) Place {
	file := f.known[m.FileID]
	if file == nil {
		file = &File{Name: filepath.Base(cmp.Or(m.Path, "[generated code]")), loaded: make(chan struct{})}
		if f.known == nil {
			f.known = map[FileID]*File{}
		}
		f.known[m.FileID] = file
		contents, err := m.Open(pid)
		go func() {
			defer close(file.loaded)
			if err == nil {
				defer contents.Close()
				file.load(contents)
			}
		}()
	}
	return Place{file, address - m.Start + m.Offset}
}

// Ready reports whether Symbol would answer at once.
func (p Place) Ready() bool {
	select {
	case <-p.File.loaded:
		return true
	default:
		return false
	}
}

// Symbol returns the name of the function or variable there, as the file has it, or "".
func (p Place) Symbol() string {
	f := p.File
	<-f.loaded
	for _, s := range f.segments {
		if p.Offset-s.Off >= s.Filesz {
			continue
		}
		address := p.Offset - s.Off + s.Vaddr
		i := sort.Search(len(f.symbols), func(i int) bool { return f.symbols[i].address > address }) - 1
		if i >= 0 && address-f.symbols[i].address < f.symbols[i].size {
			return f.symbols[i].name
		}
	}
	return ""
}

var versionInName = regexp.MustCompile(`\.so\.(\d+(?:\.\d+)*)`)

// VersionIn returns the version that a library's file name has after ".so.", or "".
func VersionIn(path string) string {
	if match := versionInName.FindStringSubmatch(filepath.Base(path)); match != nil {
		return match[1]
	}
	return ""
}

// Demangle returns a C++ or Rust symbol as it was written, and others as they are.
func Demangle(symbol string, options ...demangle.Option) string {
	return demangle.Filter(symbol, append(options, demangle.MaxLength(14))...)
}

const debugFolder = "/usr/lib/debug/.build-id"

// load reads what it can. A file without symbols leaves its addresses nameless.
func (f *File) load(contents io.ReaderAt) {
	defer func() {
		if recover() != nil { // debug/elf and debug/gosym do not promise to survive a damaged file
			f.symbols = nil
		}
	}()
	file, err := elf.NewFile(contents)
	if err != nil {
		return
	}
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD {
			f.segments = append(f.segments, p.ProgHeader)
		}
	}
	if !f.addGo(file) && !f.add(file.Symbols()) {
		if debug, err := elf.Open(debugPath(file)); err == nil {
			f.add(debug.Symbols())
			debug.Close()
		}
	}
	f.add(file.DynamicSymbols())
	// Of several names for one address, the shortest is mostly the public one.
	slices.SortFunc(f.symbols, func(a, b symbol) int {
		if a.address != b.address {
			return cmp.Compare(a.address, b.address)
		}
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	f.symbols = slices.CompactFunc(f.symbols, func(a, b symbol) bool { return a.address == b.address })
}

func (f *File) add(symbols []elf.Symbol, err error) bool {
	for _, s := range symbols {
		if kind := elf.ST_TYPE(s.Info); (kind == elf.STT_FUNC || kind == elf.STT_OBJECT) && s.Section != elf.SHN_UNDEF && s.Size > 0 {
			f.symbols = append(f.symbols, symbol{s.Value, s.Size, s.Name})
		}
	}
	return err == nil
}

// addGo reads the table that a Go program keeps even when it is stripped.
func (f *File) addGo(file *elf.File) bool {
	section, text := file.Section(".gopclntab"), file.Section(".text")
	if section == nil || text == nil || file.SectionByType(elf.SHT_SYMTAB) != nil {
		return false
	}
	data, err := section.Data()
	if err != nil {
		return false
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, goTextStart(file, section, text)))
	if err != nil {
		return false
	}
	for _, function := range table.Funcs {
		f.symbols = append(f.symbols, symbol{function.Entry, function.End - function.Entry, function.Name})
	}
	return true
}

// goTextStart returns the address from which the table counts. With cgo, C code
// comes before it.
func goTextStart(file *elf.File, table, text *elf.Section) uint64 {
	// In words: where the table's header had it until Go 1.25, and where the module's data has.
	const inHeader, inModule = 3, 22
	source, word := table, int64(inHeader)
	if module := file.Section(".go.module"); module != nil {
		source, word = module, inModule
	}
	var raw [8]byte
	if _, err := source.ReadAt(raw[:], 8*word); err == nil && file.ByteOrder.Uint64(raw[:])-text.Addr < text.Size {
		return file.ByteOrder.Uint64(raw[:])
	}
	return text.Addr
}

// debugPath returns where a distribution's package would put the file's symbols.
func debugPath(file *elf.File) string {
	const noteHeader = 16
	if section := file.Section(".note.gnu.build-id"); section != nil {
		if note, _ := section.Data(); len(note) > noteHeader+1 {
			return fmt.Sprintf("%s/%02x/%x.debug", debugFolder, note[noteHeader], note[noteHeader+1:])
		}
	}
	return ""
}
