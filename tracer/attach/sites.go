//go:build linux && amd64

package attach

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"gotrace/internal/bpf"
	"gotrace/internal/symbols"
	"gotrace/record"
)

// A site is where in a file a function is probed.
type site struct {
	offset uint64
	plan   int
	// stepped is set if the kernel must single-step the instruction that the
	// probe replaces, which costs several times more than emulating it.
	stepped bool
}

// runtimeIn returns "HIP" or "ROCTx" for a file that may be that library, as
// ROCm or a Python wheel names it, and otherwise "".
func runtimeIn(path string) string {
	switch name := filepath.Base(path); {
	case strings.HasPrefix(name, "libamdhip64"):
		return "HIP"
	case strings.HasPrefix(name, "libroctx64") || strings.HasPrefix(name, "librocprofiler-sdk-roctx"):
		return "ROCTx"
	}
	return ""
}

// inspect finds the known functions that a library exports, and its version.
func inspect(contents *os.File, library *record.Library) (sites []site, exported []elf.Symbol, err error) {
	file, err := elf.NewFile(contents)
	if err == nil {
		exported, err = file.DynamicSymbols()
	}
	if err != nil {
		return nil, nil, err
	}
	names, _ := file.DynString(elf.DT_SONAME)
	library.Version = cmp.Or(symbols.VersionIn(library.Path), symbols.VersionIn(strings.Join(names, " ")))
	plans := map[string]int{}
	for i, f := range functions() {
		if plans[f.Name] = i; f.Has("alias") {
			plans[f.Tags["alias"]] = i
		}
	}
	taken := map[uint64]bool{} // a function may have several names and versions
	for _, s := range exported {
		plan, known := plans[s.Name]
		if !known || elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Section == elf.SHN_UNDEF || taken[s.Value] {
			continue
		}
		taken[s.Value] = true
		for _, p := range file.Progs {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && s.Value-p.Vaddr < p.Filesz {
				sites = append(sites, siteAt(contents, s.Value-p.Vaddr+p.Off, plan))
			}
		}
	}
	return sites, exported, nil
}

// siteAt passes over an endbr64, which changes no register and would have to be stepped.
func siteAt(contents *os.File, offset uint64, plan int) site {
	start := make([]byte, 8)
	_, _ = contents.ReadAt(start, int64(offset)) // zeros count as stepped
	code, _ := bytes.CutPrefix(start, []byte{0xf3, 0x0f, 0x1e, 0xfa})
	isPush := func(b byte) bool { return b&^7 == 0x50 }
	isJump := code[0] == 0xe8 || code[0] == 0xe9 || code[0] == 0xeb
	return site{offset + uint64(len(start)-len(code)), plan, !isPush(code[0]) && (code[0] != 0x41 || !isPush(code[1])) && !isJump}
}

// probe puts probes at the sites of a file, for one process only.
func (o *probesObjects) probe(contents *os.File, pid int, sites []site) (links []link.Link, err error) {
	file, err := link.OpenExecutable(fmt.Sprint("/proc/self/fd/", contents.Fd()))
	if err != nil {
		return nil, err
	}
	options := &link.UprobeMultiOptions{PID: uint32(pid)}
	for _, s := range sites {
		options.Addresses, options.Cookies = append(options.Addresses, s.offset), append(options.Cookies, uint64(s.plan))
	}
	// Returns first, so that no call is seen to begin and never to end.
	returns, err := file.UretprobeMulti(nil, o.OnReturn, options)
	if err != nil {
		return nil, bpf.Explain(err, since)
	}
	calls, err := file.UprobeMulti(nil, o.OnCall, options)
	if err != nil {
		returns.Close()
		return nil, bpf.Explain(err, since)
	}
	return []link.Link{calls, returns}, nil
}

// remove closes links together, since each waits for running probes to finish.
func remove(links []link.Link) {
	var closing sync.WaitGroup
	for _, l := range links {
		closing.Go(func() { l.Close() })
	}
	closing.Wait()
}

// load loads the programs, with the plan of each function and one more, which is empty.
func (o *probesObjects) load() error {
	spec, err := loadProbes()
	if err != nil {
		return err
	}
	plans := spec.Maps[probesMapPlans]
	for i, f := range functions() {
		plans.Contents = append(plans.Contents, ebpf.MapKV{Key: uint32(i), Value: f.plan})
	}
	plans.MaxEntries = uint32(len(plans.Contents) + 1)
	return bpf.Load(spec, o, since)
}
