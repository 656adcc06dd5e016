//go:build linux && amd64

package cuda_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gotrace/internal/api"
	"gotrace/internal/testenv"
	"gotrace/record/wire"
	"gotrace/tracer/cuda"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func structs(t *testing.T) (checks string) {
	for _, line := range regexp.MustCompile(`(?m)^struct .*(\n\t.*)*`).FindAllString(read(t, "runtime.txt")+read(t, "driver.txt"), -1) {
		words := strings.Fields(line)
		name := words[1]
		if strings.HasPrefix(name, "cuda") && !strings.HasSuffix(name, "_t") {
			name = "struct " + name
		}
		checks += fmt.Sprintf("SAME(sizeof(%s), %s)\n", name, words[2])
		for _, field := range words[3:] {
			checks += fmt.Sprintf("SAME(offsetof(%s, %s), %s)\n", name, field[:strings.Index(field, ":")], field[strings.Index(field, "@")+1:])
		}
	}
	return checks
}

// functions holds each description against the function that has its number in this release.
func functions(t *testing.T, include string) (checks string, checked int) {
	declared := read(t, include, "generated_cuda_runtime_api_meta.h") + read(t, include, "generated_cuda_meta.h")
	plain := regexp.MustCompile(`_pt[sd][sz]|_v\d+`) // 13 dropped some functions' _v2
	for first, file := range map[uint32]string{0: "cupti_runtime_cbid.h", wire.CUDADriver: "cupti_driver_cbid.h"} {
		for _, match := range regexp.MustCompile(`_CBID_(\w+) *= *(\d+),`).FindAllStringSubmatch(read(t, include, file), -1) {
			id, _ := strconv.Atoi(match[2])
			f, described := cuda.Lookup(first + uint32(id))
			if !described || match[1] == "SIZE" {
				continue
			}
			checked++
			if plain.ReplaceAllString(match[1], "") != plain.ReplaceAllString(f.Name, "") || f.PerThread != strings.Contains(match[1], "_pt") && !f.Has("ignore") {
				t.Errorf("number %d is %s, not %s (per thread: %t)", id, match[1], f.Name, f.PerThread)
			}
			params := match[1] + "_params"
			if len(f.Params) == 0 || !strings.Contains(declared, params) {
				continue
			}
			checks += fmt.Sprintf("SAME((sizeof(%s) + 7) / 8 * 8, %d)\n", params, f.Passed)
			for _, p := range f.Params {
				checks += fmt.Sprintf("SAME(offsetof(%s, %s), %d) SAME(sizeof(((%[1]s *)0)->%[2]s), %[4]d)\n", params, p.Name, p.Offset, p.Bytes)
				if p.Mode != api.ByValue {
					checks += fmt.Sprintf("SAME(sizeof(*((%s *)0)->%s), %d)\n", params, p.Name, p.Type.Size)
				}
			}
		}
	}
	return checks, checked
}

// The agent is built without NVIDIA's headers, so a compiler checks what it assumes against them.
func TestAgreesWithNVIDIAsHeaders(t *testing.T) {
	for release, current := range map[string]string{
		"12.4": "",
		"13.2": "#define CUpti_ActivityKernel9 CUpti_ActivityKernel11\n#define CUpti_ActivityMemcpy5 CUpti_ActivityMemcpy6\n",
	} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			include := testenv.Tool(t, "cuda-"+release+"/targets/x86_64-linux/include")
			checks, checked := functions(t, include)
			if checked < 250 {
				t.Errorf("only %d functions are in the headers", checked)
			}
			cc := exec.Command(testenv.Program(t, "cc"), "-fsyntax-only", "-w", "-I"+include, "-Icsrc", "-xc", "-")
			cc.Stdin = strings.NewReader(`#include <cupti.h>
#include <nvtx3/nvToolsExt.h>
` + current + `#include "abi.h"
#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a);
#define CONSTANT(ours, value, theirs) SAME(theirs, value)
#define FIELD(ours, theirs, type, member, at) SAME(offsetof(theirs, member), at) SAME(sizeof(((theirs *)0)->member), sizeof(type))
#define SLOT(function, module, slot, theirs) SAME(theirs, slot)
GT_CUDA_CONSTANTS(CONSTANT) GT_CUDA_FIELDS(FIELD) GT_NVTX_SLOTS(SLOT)
` + structs(t) + checks)
			if out, err := cc.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
