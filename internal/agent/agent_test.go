//go:build linux && amd64

package agent

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestADamagedCopyIsReplaced(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	install := func() string {
		entry, err := NewInstaller(t.TempDir()).Install(Agent)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Replace(entry, "$PLATFORM", "haswell", 1)
	}
	path, last := install(), len(agent)-1
	for _, damaged := range [][]byte{nil, agent[:last], slices.Concat(agent, []byte{0}), slices.Concat(agent[:last], []byte{^agent[last]})} {
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if have, err := os.ReadFile(install()); err != nil || !bytes.Equal(have, agent) {
			t.Errorf("a copy of %d bytes stayed (%v)", len(damaged), err)
		}
	}
}
