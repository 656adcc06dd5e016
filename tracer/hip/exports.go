package hip

import (
	"debug/elf"
	"slices"
	"strings"
)

// Untraced returns the HIP functions among a library's symbols that a program
// linked against it would call without meeting the agent.
func Untraced(symbols []elf.Symbol) []string {
	versions := map[string]string{}
	for _, f := range API().Funcs {
		versions[f.Name] = f.Tags["@"]
	}
	var missing []string
	for _, s := range symbols {
		name := strings.TrimPrefix(s.Name, "__")
		if s.Section == elf.SHN_UNDEF || elf.ST_TYPE(s.Info) != elf.STT_FUNC ||
			!strings.HasPrefix(name, "hip") || strings.HasPrefix(name, "hiprtc") {
			continue
		}
		if !slices.Contains(strings.Split(versions[s.Name], ","), s.Version) || s.Version == "" {
			missing = append(missing, s.Name)
		}
	}
	slices.Sort(missing)
	return missing
}
