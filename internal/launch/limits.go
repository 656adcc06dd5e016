//go:build linux && amd64

package launch

import (
	"debug/elf"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WhyNotPreloaded says why the loader will not put the agent into the program
// at path, or returns "" if nothing stands in the way.
func WhyNotPreloaded(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) == nil && (stat.Mode&unix.S_ISUID != 0 && int(stat.Uid) != os.Getuid() ||
		stat.Mode&unix.S_ISGID != 0 && int(stat.Gid) != os.Getgid()) {
		return "it is set-user-id or set-group-id"
	}
	file, err := elf.Open(path)
	if err != nil {
		return "" // a script
	}
	defer file.Close()
	if file.Class != elf.ELFCLASS64 {
		return "it is a 32-bit program"
	}
	i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if name, _ := file.DynString(elf.DT_SONAME); i < 0 && len(name) > 0 {
		return "" // the loader itself, run as a program
	} else if i < 0 {
		return "it is statically linked"
	}
	if loader, _ := io.ReadAll(io.LimitReader(file.Progs[i].Open(), 4096)); strings.Contains(string(loader), "musl") {
		return "it uses musl, and ROCm needs glibc"
	}
	return ""
}
