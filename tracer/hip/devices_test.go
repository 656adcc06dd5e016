package hip

import (
	"slices"
	"testing"
)

var uuids = []string{"GPU-aa", "GPU-bb", "GPU-cc"}

func TestDeviceIndexes(t *testing.T) {
	for visible, want := range map[string][]int{
		"*": {0, 1, 2}, "2,0": {1, 2, 0}, "GPU-b": {1, 0, 2}, "2,9,1": {1, 2, 0}, "1,1,2": {2, 0, 1},
	} {
		if got := DeviceIndexes(uuids, visible); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", visible, got, want)
		}
	}
}

func FuzzDeviceIndexes(f *testing.F) {
	f.Add("2,GPU-a,-1")
	f.Fuzz(func(t *testing.T, visible string) {
		if got := DeviceIndexes(uuids, visible); !slices.Equal(slices.Sorted(slices.Values(got)), []int{0, 1, 2}) {
			t.Errorf("%q gives %v", visible, got)
		}
	})
}
