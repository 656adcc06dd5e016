// Package telemetry reads an AMD GPU's clocks, power, temperatures and load
// from the files that the amdgpu driver keeps in sysfs.
package telemetry

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gotrace/analysis/summary"
)

// A Sensor is one quantity of one GPU.
type Sensor struct {
	Name, Unit string
	path       string
	perUnit    float64 // 0 for a list of levels
}

type source struct {
	file    string // in the device's folder; * is the number of its hwmon
	perUnit float64
}

// sensors has the sources of each, of which a GPU has some or none. The first that is there is used.
var sensors = []struct {
	name, unit string
	sources    []source
}{
	{summary.ClockTrack, "MHz", []source{{"hwmon/*/freq1_input", 1e6}, {"pp_dpm_sclk", 0}}},
	{"Memory clock", "MHz", []source{{"hwmon/*/freq2_input", 1e6}, {"pp_dpm_mclk", 0}}},
	{"Power", "W", []source{{"hwmon/*/power1_input", 1e6}, {"hwmon/*/power1_average", 1e6}}},
	{"Power cap", "W", []source{{"hwmon/*/power1_cap", 1e6}}},
	{"Edge temperature", "°C", []source{{"hwmon/*/temp1_input", 1e3}}},
	{"Junction temperature", "°C", []source{{"hwmon/*/temp2_input", 1e3}}},
	{"Memory temperature", "°C", []source{{"hwmon/*/temp3_input", 1e3}}},
	{"GPU busy", "%", []source{{"gpu_busy_percent", 1}}},
	{"Memory busy", "%", []source{{"mem_busy_percent", 1}}},
	{"VRAM used", "bytes", []source{{"mem_info_vram_used", 1}}},
	{"GTT used", "bytes", []source{{"mem_info_gtt_used", 1}}},
}

const driver = "bus/pci/drivers/amdgpu"

// HasGPUs reports whether the driver has any GPU in the sysfs at root.
func HasGPUs(root string) bool {
	entries, _ := os.ReadDir(filepath.Join(root, driver))
	for _, entry := range entries {
		if strings.Contains(entry.Name(), ":") {
			return true
		}
	}
	return false
}

// Sensors returns those of the GPU at a PCI address, and the names of those that it lacks.
func Sensors(root, pci string) (found []Sensor, missing []string) {
	folder := filepath.Join(root, driver, pci)
	if _, err := os.Stat(folder); err != nil && pci != "" {
		folder = folder[:len(folder)-1] + "0" // a partition of a GPU has its number for the PCI function
	}
	hwmon := ""
	if entries, _ := os.ReadDir(filepath.Join(folder, "hwmon")); len(entries) > 0 {
		hwmon = entries[0].Name()
	}
	for _, s := range sensors {
		// A file that cannot be read now is kept if no other can: the GPU may only be asleep.
		var best Sensor
		for _, from := range s.sources {
			sensor := Sensor{s.name, s.unit, filepath.Join(folder, strings.Replace(from.file, "*", hwmon, 1)), from.perUnit}
			if _, ok := sensor.Read(); ok {
				best = sensor
				break
			} else if _, err := os.Stat(sensor.path); err == nil && best.path == "" {
				best = sensor
			}
		}
		if best.path != "" {
			found = append(found, best)
		} else {
			missing = append(missing, s.name)
		}
	}
	return found, missing
}

// Read returns the sensor's value. It may take milliseconds, since the driver asks the GPU's firmware.
func (s Sensor) Read() (value float64, ok bool) {
	text, err := os.ReadFile(s.path)
	if err != nil {
		return 0, false
	}
	return parse(string(text), s.perUnit)
}

// currentLevel is the starred line of a list such as "0: 500Mhz\n1: 1700Mhz *\n".
var currentLevel = regexp.MustCompile(`(?i)(\d+) *mhz *\*`)

func parse(text string, perUnit float64) (float64, bool) {
	if perUnit == 0 {
		m := currentLevel.FindStringSubmatch(text)
		if m == nil {
			return 0, false
		}
		text, perUnit = m[1], 1
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return float64(n) / perUnit, err == nil
}
