//go:build linux

package correlate

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gotrace/internal/symbols"
	"gotrace/record"
	"gotrace/record/wire"
	"gotrace/tracer/hip"
)

func (p *Process) onLibrary(r incoming, text *wire.Text) {
	if r.ID >= wire.APICount {
		return
	}
	path := string(wire.Tail[wire.Text](r.bytes, text.Length))
	if !filepath.IsAbs(path) {
		if dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.info.PID)); err == nil {
			path = filepath.Join(dir, path)
		}
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	library := record.Library{Name: apiNames[r.ID], Path: path, Version: symbols.VersionIn(path)}
	if r.ID == wire.APIHIP {
		if known, ok := p.libraries[path]; ok {
			library = known
		} else if !p.inspectHIP(&library) {
			return // a preloaded library that stands between the agent and HIP
		}
		p.libraries[path] = library
		p.decoders[wire.APIHIP].Legacy = strings.HasPrefix(library.Version+".", "5.")
	}
	addOnce(&p.run.Libraries, library)
}

// inspectHIP reads a library's own symbols, for its version and for functions
// that the agent does not wrap. It returns false if the library is not HIP.
func (s *Session) inspectHIP(library *record.Library) bool {
	if stat, err := os.Stat(library.Path); err != nil || !stat.Mode().IsRegular() {
		return true
	}
	file, err := elf.Open(library.Path)
	if err != nil {
		return true
	}
	defer file.Close()
	exports, _ := file.DynamicSymbols()
	if !slices.ContainsFunc(exports, func(s elf.Symbol) bool {
		return s.Name == "hipRuntimeGetVersion" && s.Section != elf.SHN_UNDEF
	}) {
		return false
	}
	if names, _ := file.DynString(elf.DT_SONAME); library.Version == "" && len(names) > 0 {
		library.Version = symbols.VersionIn(names[0])
	}
	if missing := hip.Untraced(exports); len(missing) > 0 {
		const shown = 8
		s.Note("this HIP has %d functions that gotrace does not know; they pass through untraced: %s",
			len(missing), strings.Join(missing[:min(shown, len(missing))], ", "))
	}
	return true
}
