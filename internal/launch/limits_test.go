//go:build linux && amd64

package launch

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/internal/testenv"
)

func TestWhyNotPreloaded(t *testing.T) {
	for flags, want := range map[string]string{
		"":                          "",
		"-shared -Wl,-soname,ld.so": "",
		"-static-pie":               "statically linked",
		"-static":                   "statically linked",
		"-m32 -static":              "32-bit",
		"-Wl,-I/lib/ld-musl.so.1 ":  "musl",
	} {
		program := filepath.Join(t.TempDir(), "program")
		cc := exec.Command(testenv.Program(t, "cc"), append(strings.Fields(flags), "-nostdlib", "-xc", "-", "-o", program)...)
		cc.Stdin = strings.NewReader("void _start(void) {}")
		if out, err := cc.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		if got := WhyNotPreloaded(program); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: %q, want %q", flags, got, want)
		}
	}
}
