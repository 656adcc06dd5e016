package hsa

import "testing"

func TestLaunch(t *testing.T) {
	for name, c := range map[string]struct {
		packet Packet
		want   Launch
	}{
		"a grid that ends in a partial block": {
			Packet{0: typeDispatch, 4: 64, 6: 2, 8: 1, 12: 129, 16: 4, 20: 3, 24: 8, 28: 16},
			Launch{Grid: [3]uint32{3, 2, 3}, Block: [3]uint32{64, 2, 1}, Scratch: 8, LDS: 16},
		},
		"the extended packet's clusters": {
			Packet{2: formatExtendedDispatch, 4: 64, 6: 2, 8: 1, 12: 5, 16: 6, 18: 7, 20: 2, 21: 1, 22: 3, 24: 8, 28: 16},
			Launch{Grid: [3]uint32{10, 6, 21}, Block: [3]uint32{64, 2, 1}, Scratch: 8, LDS: 16},
		},
	} {
		if got := c.packet.Launch(); got != c.want || c.packet.Kind() != Dispatch {
			t.Errorf("%s: a %v of %+v, want %+v", name, c.packet.Kind(), got, c.want)
		}
	}
}
