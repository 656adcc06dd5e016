package counters

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unsafe"

	"gotrace/record/wire"
)

var mi210 = describeGPU(7, "simd_count 416\nsimd_per_cu 4\narray_count 8\nsimd_arrays_per_engine 1\nwave_front_size 64\ngfx_target_version 90010\n")

// The same counters in each of ROCm's forms.
var forms = fstest.MapFS{
	"6/share/rocprofiler-sdk/counter_defs.yaml": {Data: []byte(`
HITS:
  architectures:
    gfx942/gfx90a: {block: TCC, event: 17}
    gfx908: {block: TCC, event: 1}
  description: 'Hits,
    of the cache.'
PER_CU: {architectures: {gfx90a: {expression: "reduce(HITS,max)/CU_NUM"}}}
`)},
	"7/share/rocprofiler-sdk/config.yaml": {Data: []byte(`
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: HITS
    description: Hits, of the cache.
    properties: []
    definitions:
    - {architectures: [gfx908], block: TCC, event: 1}
    - {architectures: [gfx90a, gfx942], block: TCC, event: 17}
  - {name: PER_CU, definitions: [{architectures: [gfx90a], expression: "reduce(HITS,max)/CU_NUM"}]}
  - {name: LATER, definitions: a shape that is yet to come}
`)},
	"5/lib/rocprofiler/basic.xml": {Data: []byte(`<gfx9><metric name="HITS" block=TCC event=1 descr="# > 1"></metric></gfx9>
<gfx90a base="gfx9">
  <metric name="HITS" block=TCC event=17 descr="Hits, of the cache."></metric>
  # <metric name="HITS" block=TCC event=2></metric>
</gfx90a>`)},
	"5/lib/rocprofiler/metrics.xml": {Data: []byte(`#include "basic.xml"
<gfx90a_expr base="gfx90a_expr"><metric
    name="PER_CU" expr=max(HITS,32)/CU_NUM
  ></metric></gfx90a_expr>
<gfx90a base="gfx90a_expr"></gfx90a>
<global><metric name="PER_CU" expr=0></metric></global>`)},
}

func talliesOf(list ...wire.Tally) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), len(list)*int(unsafe.Sizeof(wire.Tally{})))
}

func TestEachFormOfROCmsDefinitions(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, forms); err != nil {
		t.Fatal(err)
	}
	// rocprof's max is of the instances' sums, and the SDK's of their samples.
	for release, perCU := range map[string]int{"5": 3, "6": 2, "7": 2} {
		catalog, source, err := LoadCatalog("gfx90a", "", []string{filepath.Join(root, release)})
		if err != nil || source == "" || catalog["HITS"].description != "Hits, of the cache." {
			t.Fatalf("ROCm %s: %q, %v, %+v", release, source, err, catalog["HITS"])
		}
		var plan Plan
		if n, err := plan.Add(mi210, catalog, []string{"HITS", "PER_CU", "SQ_WAVES", "HITS"}); n != 1 || plan.String() != "7 TCC 17 SQ 4;" {
			t.Fatalf("ROCm %s: %s, %v", release, &plan, err)
		}
		values, ok := plan.Values(0, talliesOf(wire.Tally{Samples: 2, Sum: 312, Least: 104, Most: 208},
			wire.Tally{Samples: 2, Sum: 8, Least: 1, Most: 7}, wire.Tally{Event: 1, Samples: 1, Sum: 5, Least: 5, Most: 5}))
		if want := fmt.Sprintf("[{HITS 320} {PER_CU %d} {SQ_WAVES 5}]", perCU); !ok || fmt.Sprint(values) != want {
			t.Errorf("ROCm %s: %v, want %s", release, values, want)
		}
		if _, other, _ := LoadCatalog("gfx1100", source, nil); other != "" {
			t.Errorf("ROCm %s has definitions for a GPU that it does not name", release)
		}
	}
	broken := filepath.Join(root, "counter_defs.yaml")
	if err := os.WriteFile(broken, []byte("a: ["), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := LoadCatalog("gfx90a", root, nil); err == nil || !strings.Contains(err.Error(), broken) {
		t.Errorf("a broken file: %v", err)
	}
}

func TestEveryBuiltInCounterCanBeCounted(t *testing.T) {
	for _, arch := range []string{"gfx90a", "gfx942", "gfx950", "gfx1100"} {
		if catalog := builtinCatalog(arch); len(catalog) < 3 || len(catalog.Offers(mi210)) != len(catalog) {
			t.Errorf("%s has %d, and offers %v", arch, len(catalog), catalog.Offers(mi210))
		}
	}
}

func TestExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		"A - B*2 + 1.5":                 "[{M 31.5}]",
		"(A-B) / SE_NUM":                "[{M 3.75}]",
		"reduce(A,avr)+reduce(A,min)+B": "[{M 12.5}]",
		"avr(A,2) + min(A,2) + B":       "[{M 25}]",
		"1 / (A/B)":                     "[]",
		"M + 1":                         "circular",
		"A + Z":                         "Z is not defined",
		"2 * CU_NUM":                    "a constant",
		"A + B + C":                     "one pass",
		"reduce(accumulate(A, X), sum)": "cannot work out",
		"select(A, [DIMENSION_XCC=0])":  "cannot work out",
		"A % 2":                         "cannot work out",
	} {
		catalog, plan := Catalog{}, Plan{}
		for i, name := range []string{"A", "B", "C"} {
			catalog.define(name, "", "TA", fmt.Sprint(i), "")
		}
		catalog.define("M", "", "", "", expression)
		_, err := plan.Add(mi210, catalog, []string{"M"})
		values, _ := plan.Values(0, talliesOf(wire.Tally{Samples: 2, Sum: 10, Least: 5, Most: 5},
			wire.Tally{Samples: 2, Sum: 20, Least: 6, Most: 14}, wire.Tally{Event: 1, Samples: 1}))
		if got := fmt.Sprint(values, err); !strings.Contains(got, want) || (err == nil) != (want[0] == '[') {
			t.Errorf("%s: %s, want %s", expression, got, want)
		}
	}
}

func TestGroupsKeepAMetricTogetherAndShareEvents(t *testing.T) {
	var plan Plan
	n, err := plan.Add(mi210, builtinCatalog("gfx90a"), []string{"TCC_HIT", "FETCH_SIZE", "WRITE_SIZE", "L2CacheHit", "GPUBusy"})
	if want := "7 TCC 17 TCC 38 TCC 39 TCC 19 GRBM 2 GRBM 0;7 TCC 26 TCC 27;"; n != 2 || err != nil || plan.String() != want {
		t.Errorf("%s, %v; want %s", &plan, err, want)
	}
	for _, tallies := range [][]byte{nil, talliesOf(wire.Tally{Samples: 1}), talliesOf(wire.Tally{Event: 2, Samples: 1}), talliesOf(wire.Tally{})[:8]} {
		if _, ok := plan.Values(1, tallies); ok {
			t.Errorf("%v passed for a group's tallies", tallies)
		}
	}
}

func TestGPUsPassOverCPUsAndHiddenGPUs(t *testing.T) {
	gpus := GPUs(func(path string) ([]byte, error) {
		text, ok := map[string]string{
			"0/gpu_id": "0\n", "1/gpu_id": "", "2/gpu_id": "4242\n", "2/properties": "gfx_target_version 110001\nlocation_id 49409\ndomain 2\n",
		}[strings.TrimPrefix(path, "devices/virtual/kfd/kfd/topology/nodes/")]
		if !ok {
			return nil, fs.ErrNotExist
		} else if text == "" {
			return nil, fs.ErrPermission
		}
		return []byte(text), nil
	})
	if len(gpus) != 1 || gpus[0].Arch != "gfx1101" || gpus[0].PCI != "0002:c1:00.1" || gpus[0].id != 4242 || mi210.Arch != "gfx90a" {
		t.Errorf("%+v", gpus)
	}
}

func FuzzDefinitions(f *testing.F) {
	for _, file := range forms {
		f.Add(string(file.Data), talliesOf(wire.Tally{Samples: 1, Sum: 1}))
	}
	f.Fuzz(func(t *testing.T, text string, tallies []byte) {
		fromYAML, _ := parseYAML([]byte(text), "gfx90a")
		gpu := describeGPU(1, text)
		for _, catalog := range []Catalog{fromYAML, parseXML(text, "gfx90a")} {
			for _, offer := range catalog.Offers(gpu) {
				var plan Plan
				if n, err := plan.Add(gpu, catalog, []string{offer.Name}); n != 1 {
					t.Errorf("%q is offered, but %v", offer.Name, err)
				}
				plan.Values(0, append(make([]byte, 0, 64), tallies...))
			}
		}
	})
}
