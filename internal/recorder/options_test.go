//go:build linux && amd64

package recorder

import (
	"maps"
	"strings"
	"testing"
)

func TestParseLayers(t *testing.T) {
	for list, want := range map[string]string{
		"hip,gpu": "hip gpu", "gpu, hip": "hip gpu", "+hsa": "hip cuda gpu marker hsa", "-cuda,+rccl": "hip gpu marker rccl",
		"hsa,+gpu": "gpu hsa", "hip,hsa,-hip": "hsa",
		"": "", "hip,": "", "HIP": "", "+-hip": "", "-+hip": "", "hip,-hip": "", "+": "",
	} {
		layers, err := ParseLayers(list)
		if got := strings.Join(layers.Names(), " "); got != want || (err == nil) == (want == "") {
			t.Errorf("%q gives %q, %v; want %q", list, got, err, want)
		}
	}
}

func FuzzParseLayers(f *testing.F) {
	f.Add("+hsa,-cuda")
	f.Add("hip, gpu")
	f.Fuzz(func(t *testing.T, list string) {
		layers, err := ParseLayers(list)
		if err != nil {
			return
		}
		if again, err := ParseLayers(strings.Join(layers.Names(), ",")); err != nil || !maps.Equal(again, layers) {
			t.Errorf("%q gave %v, and that gives %v, %v", list, layers, again, err)
		}
	})
}

func TestOnlyListedVariablesAreStored(t *testing.T) {
	env := environment{"HIP_VISIBLE_DEVICES=1=2", "XHIP_VISIBLE_DEVICES=a", "HSA_XNACK_KEY=b", "NCCL_SOCKET_IFNAME=c", "PATH=d", "broken"}
	if got := env.allowed(); !maps.Equal(got, map[string]string{"HIP_VISIBLE_DEVICES": "1=2"}) {
		t.Errorf("stored: %v", got)
	}
}
