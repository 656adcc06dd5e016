package kernelname

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestShort(t *testing.T) {
	for name, want := range map[string]string{
		"void scale<float, 4>(float*, int)":                    "scale<float, 4>",
		`"mat_mult(float*) [clone .kd]"`:                       "mat_mult",
		"_Z3addPii.kd":                                         "add",
		"aiter::fmha_fwd":                                      "aiter::fmha_fwd",
		"my kernel (second try)":                               "my kernel (second try)",
		"std::enable_if<((8)>(0))>::type f<8>(int)":            "f<8>",
		"Cijk_Alik_Bljk_BBS_BH_Bias_MT256x192x64_MI16x16x1_SN": "Cijk_Alik_Bljk_BBS…MT256x192x64",
		"void at::native::(anonymous namespace)::kernel<4, at::native::gpu_kernel_impl<at::native::sin_kernel(at::TensorIteratorBase&)::{lambda()#1}> >(int)": "kernel<sin_kernel…>",
	} {
		if got := Short(name, 40); got != want {
			t.Errorf("Short(%s) = %s, want %s", name, got, want)
		}
	}
}

func TestVariantsOfALongNameStayApart(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprintf("void kernel<%s%d>(int)", strings.Repeat("ns::Functor, ", 400), i))
	}
	seen := map[string]bool{}
	for _, short := range Distinct(names, 40) {
		if seen[short] || !strings.HasPrefix(short, "kernel<Functor…> #") {
			t.Fatalf("%s is repeated or unreadable", short)
		}
		seen[short] = true
	}
}

func TestIsCollective(t *testing.T) {
	if !IsCollective("ncclDevKernel_Generic(ncclDevComm*)") || IsCollective("void copy<ncclBfloat>(ncclComm*)") {
		t.Error("only the function's own name should count")
	}
}

func FuzzShort(f *testing.F) {
	f.Add("void a<b<(1)>(2)>>(int)")
	f.Add("_ZN2at6native1kIiEEvT_")
	f.Fuzz(func(t *testing.T, name string) {
		if short := Short(name, 20); utf8.RuneCountInString(short) > 20 || (short == "") != (name == "") {
			t.Errorf("Short(%q) = %q", name, short)
		}
	})
}
