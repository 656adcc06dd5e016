//go:build linux

// Package symbols names the addresses of another process, from the files that
// it has mapped.
package symbols

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"syscall"
)

// A Mapping is a stretch of a process's memory.
type Mapping struct {
	Start, End, Offset uint64
	Executable         bool
	FileID
	Deleted bool // the file has been removed or replaced since
}

// A FileID tells mapped files apart. Memory of no file has no inode, and may
// have a Path such as "[vdso]".
type FileID struct {
	Path   string
	device string
	inode  uint64
}

// Mappings are in the order of their addresses.
type Mappings []Mapping

// ReadMappings returns a process's mappings. One that has ended has none.
func ReadMappings(pid int) (Mappings, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	return parseMappings(string(text)), err
}

func parseMappings(text string) (all Mappings) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if len(fields) < 5 {
			continue
		}
		number := func(text string, base int) uint64 {
			n, _ := strconv.ParseUint(text, base, 64)
			return n
		}
		start, end, _ := strings.Cut(fields[0], "-")
		m := Mapping{
			Start: number(start, 16), End: number(end, 16), Offset: number(fields[2], 16), Executable: strings.Contains(fields[1], "x"),
			FileID: FileID{device: fields[3], inode: number(fields[4], 10)},
		}
		if len(fields) == 6 {
			m.Path, m.Deleted = strings.CutSuffix(strings.TrimLeft(fields[5], " "), " (deleted)")
		}
		// The list can change while it is read.
		if m.Start < m.End && (len(all) == 0 || all[len(all)-1].End <= m.Start) {
			all = append(all, m)
		}
	}
	return all
}

// At returns the mapping that holds an address, or nil.
func (all Mappings) At(address uint64) *Mapping {
	i := sort.Search(len(all), func(i int) bool { return all[i].End > address })
	if i == len(all) || all[i].Start > address {
		return nil
	}
	return &all[i]
}

// Open opens the very file that a process has mapped, in a container too.
func (m *Mapping) Open(pid int) (*os.File, error) {
	if m.inode == 0 {
		return nil, os.ErrNotExist
	}
	file, err := openPlain(fmt.Sprintf("/proc/%d/map_files/%x-%x", pid, m.Start, m.End))
	switch {
	case err == nil:
		return file, nil
	case m.Deleted:
		return nil, fmt.Errorf("%s was deleted or replaced after the process loaded it, and only root can reach the old one", m.Path)
	}
	if file, err = openPlain(fmt.Sprintf("/proc/%d/root%s", pid, m.Path)); err == nil {
		return file, nil
	}
	// The process may have ended.
	if info, statErr := os.Stat(m.Path); statErr == nil && info.Sys().(*syscall.Stat_t).Ino == m.inode {
		return openPlain(m.Path)
	}
	return nil, err
}

// openPlain keeps clear of devices, which programs map too.
func openPlain(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	return os.Open(path)
}
