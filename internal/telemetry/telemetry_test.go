package telemetry

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// The names and units are those of the kernel's Documentation/gpu/amdgpu, "thermal" and "driver-misc".
var machine = map[string]map[string]string{
	"0000:03:00.0": { // everything, as on an MI210
		"hwmon/hwmon2/freq1_input": "1700000000\n", "hwmon/hwmon2/freq2_input": "1600000000\n", "pp_dpm_sclk": "0: 500Mhz *\n",
		"hwmon/hwmon2/power1_average": "41500000\n", "hwmon/hwmon2/power1_cap": "300000000\n",
		"hwmon/hwmon2/temp1_input": "-2500\n", "hwmon/hwmon2/temp2_input": "47000\n", "hwmon/hwmon2/temp3_input": "52000\n",
		"gpu_busy_percent": "97\n", "mem_busy_percent": "12\n", "mem_info_vram_used": "68702699520\n", "mem_info_gtt_used": "4096\n",
	},
	"0000:c1:00.0": { // no edge temperature, momentary power, and clocks by level only
		"pp_dpm_sclk": "S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz\n", "pp_dpm_mclk": "0: 900Mhz\n1: 1300Mhz *\n",
		"hwmon/hwmon10/freq1_input/unreadable": "", "hwmon/hwmon10/power1_input": "750000000\n", "hwmon/hwmon10/temp2_input": "81000\n",
	},
	"0000:e1:00.0": {"gpu_busy_percent": "", "pp_dpm_sclk": "0: 500Mhz\n"}, // asleep, and with no hwmon
}

func TestSensors(t *testing.T) {
	root, files := t.TempDir(), fstest.MapFS{driver + "/bind": {}}
	if err := os.CopyFS(root, files); err != nil || HasGPUs(root) {
		t.Fatal("a driver with no GPU has one", err)
	}
	clear(files)
	for pci, own := range machine {
		for path, text := range own {
			files[driver+"/"+pci+"/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	if err := os.CopyFS(root, files); err != nil {
		t.Skip("this system cannot name files as sysfs does:", err)
	}
	const partial = "Shader clock 132 MHz, Memory clock 1300 MHz, Power 750 W, Junction temperature 81 °C"
	for pci, want := range map[string]string{
		"0000:03:00.0": "Shader clock 1700 MHz, Memory clock 1600 MHz, Power 41.5 W, Power cap 300 W, Edge temperature -2.5 °C, " +
			"Junction temperature 47 °C, Memory temperature 52 °C, GPU busy 97 %, Memory busy 12 %, VRAM used 6.870269952e+10 bytes, GTT used 4096 bytes",
		"0000:c1:00.0": partial,
		"0000:c1:00.3": partial,
		"0000:e1:00.0": "Shader clock unread, GPU busy unread",
		"0000:99:00.0": "",
	} {
		found, missing := Sensors(root, pci)
		var got []string
		for _, s := range found {
			if value, ok := s.Read(); ok {
				got = append(got, fmt.Sprint(s.Name, " ", value, " ", s.Unit))
			} else {
				got = append(got, s.Name+" unread")
			}
		}
		if strings.Join(got, ", ") != want || len(found)+len(missing) != len(sensors) || !HasGPUs(root) {
			t.Errorf("%s has %q and lacks %q", pci, got, missing)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0: 500Mhz\n1: 1700Mhz *\n")
	f.Add("-41500\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, perUnit := range []float64{0, 1e3} {
			if value, ok := parse(text, perUnit); ok && (math.IsNaN(value) || math.IsInf(value, 0) || !strings.ContainsAny(text, "0123456789")) {
				t.Errorf("%q gave %v", text, value)
			}
		}
	})
}
