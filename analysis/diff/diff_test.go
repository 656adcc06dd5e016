package diff_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotrace/analysis/diff"
	"gotrace/analysis/summary"
	"gotrace/record"
)

type result = summary.Result

func stat(name string, count int64, ms float64) summary.Stat {
	return summary.Stat{Name: name, Count: count, TotalNS: int64(ms * 1e6)}
}

func kernel(name string, count int64, ms float64) summary.Kernel {
	return summary.Kernel{Stat: stat(name, count, ms)}
}

// side returns n runs of one program, which differ by 0.1% each, after a change.
func side(n int, change func(*result)) (runs []diff.Run) {
	for i := range n {
		r := &result{
			Complete: true, Run: &record.Run{Recorder: "gotrace"}, WallNS: 200e6,
			GPUs: []summary.GPU{{Device: record.Device{Model: "MI300X"}}},
			Kernels: summary.Kernels{Count: 1, ByName: []summary.Kernel{
				kernel("gemm", 100, 80), kernel("attention", 10, 10), kernel("triton_poi_add_3", 10, 6), kernel("triton_poi_add_4", 10, 3.5), kernel("tiny", 10, 0.5),
				{Stat: stat("ncclDevKernel", 5, 50), Collective: true},
			}},
			Copies: summary.Transfers{Count: 1, Bytes: 1, ByName: []summary.Transfer{{Stat: stat(record.CopyHtoD, 10, 2), Bytes: 1000}, {Stat: stat(record.CopyDtoD, 10, 1), Bytes: 1000}}},
			Calls: summary.Calls{Count: 1, ByName: []summary.Call{
				{Stat: stat("hipStreamSynchronize", 10, 1)}, {Stat: stat("hipEventQuery", int64(500+i), 1)}, {Stat: stat("hipMalloc", 3, 1)},
			}},
			Memory: []summary.Memory{{AllocatedBytes: 4096}},
		}
		if change != nil {
			change(r)
		}
		for k := range r.Kernels.ByName {
			r.Kernels.ByName[k].TotalNS += r.Kernels.ByName[k].TotalNS * int64(i) / 1000
		}
		runs = append(runs, diff.Run{Name: "run", Summary: r})
	}
	return runs
}

func scale(index int, factor float64) func(*result) {
	return func(r *result) {
		r.Kernels.ByName[index].TotalNS = int64(float64(r.Kernels.ByName[index].TotalNS) * factor)
	}
}

func both(changes ...func(*result)) func(*result) {
	return func(r *result) {
		for _, change := range changes {
			change(r)
		}
	}
}

func addKernel(r *result) { r.Kernels.ByName = append(r.Kernels.ByName, kernel("new", 10, 0.7)) }

func renumber(r *result) {
	r.Kernels.ByName[2].Name, r.Kernels.ByName[3].Name = "triton_poi_add_4", "triton_poi_add_5"
}

func TestVerdicts(t *testing.T) {
	simulated := func(r *result) { r.Simulated = true }
	for _, c := range []struct {
		name    string
		runs    int
		config  string
		change  func(*result)
		want    string // the verdict, then the changes
		mention string
	}{
		{"unchanged", 1, "", nil, "pass", ""},
		{"polling", 1, "", func(r *result) { r.Calls.ByName[1].Count *= 3 }, "pass", ""},
		{"synchronisation", 1, "", func(r *result) { r.Calls.ByName[0].Count++ }, "regression hipStreamSynchronize:count", "more synchronisations"},
		{"fewer synchronisations", 1, "", func(r *result) { r.Calls.ByName[0].Count-- }, "pass hipStreamSynchronize:count", ""},
		{"allocation", 1, "", func(r *result) { r.Calls.ByName[2].Count++ }, "regression hipMalloc:count", "more allocations"},
		{"allocated bytes", 1, "", func(r *result) { r.Memory[0].AllocatedBytes++ }, "regression GPU memory allocated:bytes", ""},
		{"bytes", 1, "", func(r *result) { r.Copies.ByName[0].Bytes++ }, "regression Copy HtoD:bytes", ""},
		{"copy through the host", 1, "", func(r *result) { r.Copies.ByName[0].Count++; r.Copies.ByName[1].Count-- }, "regression Copy HtoD:count Copy DtoD:count", "more host copies"},
		{"launch", 1, "", addKernel, "regression new:added", "more launches"},
		{"ignored", 1, `ignore = ["^new$"]`, addKernel, "pass", ""},
		{"renamed", 1, "", func(r *result) { r.Kernels.ByName[4].Name = "tinier" }, "pass tiny:removed tinier:added", ""},
		{"renumbered", 1, "", renumber, "pass", `"paired_triton_kernels":2`},
		{"slower, added and renumbered", 5, "", both(scale(1, 1.2), addKernel, renumber), "regression attention:slower new:added", ""},
		{"slower, noise unknown", 1, "", scale(1, 1.2), "inconclusive attention:slower", `"runs_needed":`},
		{"slower", 5, "", scale(1, 1.06), "regression attention:slower", `"detectable":`},
		{"below the threshold", 5, "", scale(1, 1.04), "pass", ""},
		{"threshold raised", 5, `fail-over = "25%"`, scale(1, 1.2), "pass", ""},
		{"too small to matter", 5, "", scale(4, 1.5), "pass", ""},
		{"faster", 5, "", scale(1, 0.5), "pass attention:faster", ""},
		{"fusion", 1, "", both(scale(0, 0.7), addKernel), "pass gemm:faster new:added", "clearly fell"},
		{"fusion, perhaps", 1, "", both(scale(0, 0.92), addKernel), "inconclusive gemm:faster new:added", "may be noise"},
		{"fusion, measured", 5, "", both(scale(0, 0.92), addKernel), "pass gemm:faster new:added", ""},
		{"collective", 5, "", scale(5, 2), "pass", ""},
		{"collective, gated", 5, `gate = ["collectives"]`, scale(5, 2), "regression", "collective time rose"},
		{"simulated time", 5, "", both(simulated, scale(0, 2)), "pass", "only work"},
		{"simulated work", 1, "", both(simulated, scale(0, 0.1), addKernel), "regression new:added", ""},
		{"impossible duration", 5, "", both(scale(1, 0.9), func(r *result) { r.Kernels.ByName[1].Suspect = 1 }), "pass", ""},
		{"other GPU", 5, "", both(scale(0, 2), func(r *result) { r.GPUs[0].Device.Model = "MI250" }), "inconclusive gemm:slower", "MI300X in base, MI250 in head"},
		{"other recorder", 1, "", func(r *result) {
			r.Run.Recorder, r.Kernels.ByName[0].Name = "rocprof", `"gemm [clone .kd]"`
			r.Kernels.ByName = append(r.Kernels.ByName, kernel("__amd_rocclr_copyBuffer", 10, 1))
		}, "pass", "different recorders"},
		{"no kernels", 1, "", func(r *result) { r.Kernels = summary.Kernels{} }, "", "head ran no kernels"},
	} {
		t.Run(c.name, func(t *testing.T) {
			options, err := diff.ParseOptions(c.config)
			if err != nil {
				t.Fatal(err)
			}
			r, err := diff.Compare(side(c.runs, nil), side(c.runs, c.change), options)
			if err != nil {
				t.Fatal(err)
			}
			got := string(r.Verdict)
			for _, change := range r.Changes {
				got += fmt.Sprintf(" %s:%s", change.Name, change.Kind)
			}
			if text, err := json.Marshal(r); c.want != "" && got != c.want || err != nil || !strings.Contains(string(text), c.mention) {
				t.Errorf("got %q, want %q and %q in %s; %v", got, c.want, c.mention, text, err)
			}
		})
	}
}

func TestSettingAndResourcesAreMentioned(t *testing.T) {
	with := func(vgprs int64, clock float64, version string) func(*result) {
		return func(r *result) {
			r.ClockMHz, r.Run.Libraries = clock, []record.Library{{Name: "HIP", Version: version, Path: "/home/me/lib"}}
			r.Kernels.ByName[1].Resources = summary.Resources{VGPRs: vgprs, Scratch: vgprs - 64, SGPRs: 16}
			r.Kernels.ByName[1].Counters = map[string]float64{"FETCH": float64(vgprs), "WAVES": 8}
		}
	}
	r, err := diff.Compare(side(5, with(64, 2100, "7.1")), side(5, both(with(128, 1500, "7.2"), scale(1, 1.5))), diff.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"VGPRs 64 -> 128", "scratch 0 -> 64", "FETCH 64 -> 128"}; !slices.Equal(r.Changes[0].Details, want) {
		t.Errorf("details %q", r.Changes[0].Details)
	}
	if want := []string{"different runtimes: HIP 7.1 in base, HIP 7.2 in head", "different GPU clocks: 2100 MHz in base, 1500 MHz in head"}; !slices.Equal(r.Warnings, want) {
		t.Errorf("warnings %q", r.Warnings)
	}
}

func TestStepsAreCompared(t *testing.T) {
	base, head := side(1, nil), side(1, func(r *result) {
		r.Kernels.ByName, r.Copies, r.Calls, r.Memory = []summary.Kernel{kernel("gemm", 30, 24)}, summary.Transfers{}, summary.Calls{}, nil
	})
	base[0].Summary.Kernels.ByName, base[0].Summary.Copies = base[0].Summary.Kernels.ByName[:1], summary.Transfers{}
	base[0].Steps, head[0].Steps = 10, 3
	if r, err := diff.Compare(base, head, diff.Defaults()); err != nil || r.Verdict != diff.Pass || len(r.Changes) > 0 || r.Times[0].Head.NS != 8e6 {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestUnusableRunsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*result){
		"truncated":             func(r *result) { r.Complete, r.Run.Truncated = false, true },
		"4 events were dropped": func(r *result) { r.Complete, r.Dropped = false, 4 },
		"2 of 9 launches":       func(r *result) { r.Complete, r.Run.Launches, r.Run.Launched = false, 9, 7 },
		"no GPU work":           func(r *result) { *r = result{Complete: true, Run: r.Run} },
	} {
		if _, err := diff.Compare(side(1, nil), side(1, change), diff.Defaults()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParseOptions(f *testing.F) {
	for _, bad := range []string{`fail-over = 5`, `fail-over = "nan%"`, `failover = "5%"`, `gate = ["gpu"]`, `ignore = ["("]`, `skip = 2`} {
		if o, err := diff.ParseOptions(bad); err == nil && o.Check() == nil {
			f.Errorf("%s was accepted", bad)
		}
		f.Add(bad)
	}
	f.Add("fail-over = \"3%\"\nmin-share = \"0%\"\nignore = [\"a\"]\nrange = \"step\"\nskip = 1")
	f.Fuzz(func(t *testing.T, text string) {
		if o, err := diff.ParseOptions(text); err == nil && o.Check() == nil {
			if r, err := diff.Compare(side(2, nil), side(2, nil), o); err != nil || r.Verdict != diff.Pass {
				t.Errorf("a run differs from itself: %+v, %v", r, err)
			}
		}
	})
}

func TestResourcesAndCountersAreComparedWhateverTheTime(t *testing.T) {
	with := func(scratch int64, waves float64) func(*result) {
		return func(r *result) {
			r.Simulated, r.Kernels.ByName[4].Resources = true, summary.Resources{VGPRs: 8, Scratch: scratch}
			r.Kernels.ByName[4].Counters = map[string]float64{"SQ_WAVES": waves}
		}
	}
	r, err := diff.Compare(side(1, with(0, 64)), side(1, with(96, 128)), diff.Defaults())
	if got := fmt.Sprint(r.Altered); err != nil || r.Verdict != diff.Pass || got != "[{tiny [scratch 0 -> 96 SQ_WAVES 64 -> 128]}]" {
		t.Errorf("%v, %s, %v", r.Verdict, got, err)
	}
}
