package occupancy

import (
	"debug/elf"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gotrace/internal/testenv"
	"gotrace/tracer/hsa"
)

// A built is a kernel, with what the compiler reports of it by name.
type built struct {
	threads    uint32
	descriptor [64]byte
	reported   map[string]uint32
}

// build compiles empty kernels that claim random amounts of each resource.
func build(t *testing.T, arch string, flags []string) map[string]*built {
	const count = 40
	random, kernels := rand.New(rand.NewPCG(10, 1)), map[string]*built{}
	upTo := func(most int) int { return random.IntN(most >> random.IntN(4)) }
	var source strings.Builder
	for i := range count {
		name, threads := fmt.Sprint("k", i), []int{1, 32, 64, 96, 128, 192, 256, 256, 320, 448, 704, 1024}[random.IntN(12)]
		most := 256 // registers for a thread, in a block that must fit
		if threads > 256 {
			most = 60
		}
		claims := fmt.Sprintf(`"v%d", "s%d"`, upTo(most), 101-upTo(102))
		if gpus[arch].vgprs == 512 && gpus[arch].sgprs > 0 && i%3 == 0 {
			claims += fmt.Sprintf(`, "a%d"`, upTo(most))
		}
		fmt.Fprintf(&source, `__attribute__((address_space(3), loader_uninitialized)) char %[1]s_lds[%[2]d];
			__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(%[3]d, %[3]d)))
			void %[1]s(void) { __asm volatile("" : : "v"(%[1]s_lds) : %[4]s); }`+"\n", name, 1+upTo(64<<10)*(i%2), threads, claims)
		kernels[name] = &built{threads: uint32(threads), reported: map[string]uint32{}}
	}
	object := filepath.Join(t.TempDir(), "kernels.o")
	clang := exec.Command(testenv.Tool(t, "zig/bin/zig"), slices.Concat([]string{
		"clang", "-target", "amdgcn-amd-amdhsa", "-mcpu=" + arch, "-nogpulib", "-nostdinc", "-O1", "-w",
		"-Rpass-analysis=kernel-resource-usage", "-fno-caret-diagnostics", "-c", "-o", object, "-xc", "-",
	}, flags)...)
	clang.Stdin = strings.NewReader(source.String())
	remarks, err := clang.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%.2000s", err, remarks)
	}
	var k *built
	for _, m := range regexp.MustCompile(`remark: +(\w+)[^:\n]*: (\w+)`).FindAllStringSubmatch(string(remarks), -1) {
		if n, _ := strconv.Atoi(m[2]); m[1] == "Function" {
			k = kernels[m[2]]
		} else {
			k.reported[m[1]] = uint32(n)
		}
	}
	readDescriptors(t, object, kernels)
	return kernels
}

func readDescriptors(t *testing.T, object string, kernels map[string]*built) {
	data, err := os.Open(object)
	if err != nil {
		t.Fatal(err)
	}
	defer data.Close()
	file, err := elf.NewFile(data)
	if err != nil {
		t.Fatal(err)
	}
	symbols, _ := file.Symbols()
	for _, s := range symbols {
		if name, ok := strings.CutSuffix(s.Name, ".kd"); ok {
			if _, err := file.Sections[s.Section].ReadAt(kernels[name].descriptor[:], int64(s.Value)); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestDescriptorsAndOccupancyAgreeWithTheCompiler(t *testing.T) {
	limits, total := map[string]int{}, 0
	for _, arch := range slices.Sorted(maps.Keys(gpus)) {
		modes := [][]string{nil}
		if arch == "gfx1100" || arch == "gfx1102" {
			modes = append(modes, []string{"-mwavefrontsize64"}, []string{"-mcumode"})
		}
		for _, flags := range modes {
			for name, k := range build(t, arch, flags) {
				r, ok := hsa.ReadDescriptor(&k.descriptor, arch)
				about := fmt.Sprintf("%s %v %s, %d threads: the compiler reports %v, and the descriptor gives %+v", arch, flags, name, k.threads, k.reported, r)
				vgprs, agprs, sgprs := k.reported["VGPRs"], k.reported["AGPRs"], k.reported["TotalSGPRs"]
				if !ok || r.VGPRs < vgprs || r.VGPRs+r.AGPRs < vgprs+agprs || r.SGPRs < sgprs || agprs == 0 && r.AGPRs > 0 ||
					agprs > 4 && r.AGPRs < agprs || r.AGPRs >= agprs+8 {
					t.Error(about)
					continue
				}
				want := k.reported["Occupancy"]
				if gpus[arch].sgprs > 0 && sgprs > 96 && sgprs <= 100 {
					want = min(want, 7) // the compiler counts on 100, but has the GPU allocate 104
				}
				waves, limit := Of(arch, r).Launch(k.threads, k.reported["LDS"])
				if waves != want {
					t.Errorf("%d waves, limited by %s; %s", waves, limit, about)
				}
				limits[limit]++
				total++
			}
		}
	}
	if t.Logf("%d kernels, limited by %v", total, limits); len(limits) != 5 {
		t.Error("the kernels do not meet every limit")
	}
}

func TestWhatLimitsALaunch(t *testing.T) {
	small := hsa.Resources{VGPRs: 32, SGPRs: 48, Wavefront: 64}
	k := Of("gfx90a", small)
	for _, c := range []struct {
		k            *Kernel
		threads, lds uint32
		want         string
	}{
		{k, 256, 0, "8 none"},
		{k, 256, 0, "8 none"},
		{k, 256, 32 << 10, "2 LDS"},
		{k, 704, 0, "6 block size"},
		{k, 256, 65 << 10, "0 LDS"},
		{k, 1<<32 - 1, 0, "0 block size"},
		{k, 0, 0, "0 block size"},
		{Of("gfx950", small), 256, 32 << 10, "5 LDS"},
		{Of("gfx942", hsa.Resources{VGPRs: 128, AGPRs: 128, SGPRs: 48, Wavefront: 64}), 256, 0, "2 VGPRs"},
		{Of("gfx942", hsa.Resources{VGPRs: 32, SGPRs: 112, Wavefront: 64}), 256, 0, "7 SGPRs"},
	} {
		if waves, limit := c.k.Launch(c.threads, c.lds); fmt.Sprint(waves, " ", limit) != c.want {
			t.Errorf("%d threads and %d bytes: %d %s, want %s", c.threads, c.lds, waves, limit, c.want)
		}
	}
	if Of("gfx9999", small) != nil {
		t.Error("an unknown GPU has an occupancy")
	}
}
