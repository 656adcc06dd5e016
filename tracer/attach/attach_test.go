//go:build linux && amd64

package attach

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"gotrace/internal/bpf"
	"gotrace/internal/symbols"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

func planOf(name string) int {
	return slices.IndexFunc(functions(), func(f function) bool { return f.Name == name })
}

func TestEveryFunctionFitsTheProbes(t *testing.T) {
	for _, f := range functions() {
		bytes := 0
		for _, c := range f.plan.Captures[:f.plan.Count] {
			if c.What == probesWhatWHAT_BYTES {
				bytes += int(c.Bytes)
			} else {
				bytes += mostBytes
			}
		}
		if f.plan.Words > uint32(probesLimitMOST_WORDS) || bytes > 2*mostBytes+1024 {
			t.Errorf("%s has %d words and captures %d bytes", f.Name, f.plan.Words, bytes)
		}
		if f.Has("launch") && !strings.HasSuffix(f.Name, "MultiDevice") && !strings.HasPrefix(f.Params[f.kernel].Name, "f") {
			t.Errorf("%s launches %s", f.Name, f.Params[f.kernel].Name)
		}
	}
}

func TestCallingConvention(t *testing.T) {
	for name, want := range map[string][]int{
		"hipLaunchKernel":             {0, 1, 3, 5, 6, 7}, // a dim3 takes two registers
		"hipMemset3D":                 {6, 0, 10},         // a large struct takes none
		"hipTexRefSetMipmapLevelBias": {0, -1},
	} {
		if got := functions()[planOf(name)].words; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestSeccompGuard(t *testing.T) {
	const filtered, free = "Name:\tx\nTgid:\t7\nSeccomp:\t2\n", "Name:\tx\nTgid:\t7\nSeccomp:\t0\n"
	for release, crashes := range map[[2]uint32]bool{
		{8, 0}: false, {11, 0}: true, {11, 11}: true, {12, 13}: true, {12, 14}: false, {13, 2}: true, {13, 3}: false, {14, 0}: false,
	} {
		kernel := bpf.Release{Major: 6, Minor: release[0], Patch: release[1]}
		if refused := checkTarget(7, filtered, kernel) != nil; refused != crashes || checkTarget(7, free, kernel) != nil {
			t.Errorf("on %+v, refused is %v", kernel, refused)
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, name := range []string{"hipModuleLaunchKernel", "hipModuleGetFunction", "hipGetErrorName", "roctxRangePushA", "hipTexRefSetMipmapLevelBias"} {
		f.Add(uint32(planOf(name)), uint64(1), []byte("\x03\x00\x00\x00abc\xff\xff\xff\xff"))
	}
	f.Fuzz(func(t *testing.T, plan uint32, word uint64, captured []byte) {
		var events tracetest.Events
		d := newDecoder(&events, &record.Process{}, func(uint64) (symbols.Place, bool) { return symbols.Place{}, false })
		call := probesCall{Plan: plan, Result: word, Words: [22]uint64{word, word, word}}
		b, _ := binary.Append(make([]byte, 0, unsafe.Sizeof(call)), binary.LittleEndian, call)
		known := d.returned(append(b, captured...)) >= 0
		d.unfinished(&call, 1)
		if known && functions()[plan].category == record.HIP && len(events) != 2 {
			t.Errorf("got %v", events)
		}
	})
}
