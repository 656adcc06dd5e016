package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/testenv"
)

// importLayers lists the tree from the bottom up. An entry covers the folders
// below it. The other packages of internal/ are parts that these share; they may
// be anywhere, but lead nowhere that their importer may not go.
var importLayers = [][]string{
	{"record", "ringbuf"},
	{"tracer", "importer", "export", "analysis"},
	{"internal/correlate", "internal/recorder", "internal/report"},
	{"cmd"},
}

func layerOf(path string) (layer int, root string) {
	for layer, roots := range importLayers {
		for _, root := range roots {
			if strings.HasPrefix(path+"/", "gotrace/"+root+"/") {
				return layer, root
			}
		}
	}
	return -1, ""
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = testenv.Root()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		layer, root := layerOf(paths[0])
		if seen[root] = true; layer < 0 {
			if !strings.HasPrefix(paths[0], "gotrace/internal/") && !strings.HasPrefix(paths[0], "gotrace/examples/") {
				t.Errorf("%s is in no layer", paths[0])
			}
			continue
		}
		for _, dependency := range paths[1:] {
			// Tracers, importers, exporters and analyses meet only in the model.
			if other, otherRoot := layerOf(dependency); other > layer || layer == 1 && other == 1 && otherRoot != root {
				t.Errorf("%s depends on %s", paths[0], dependency)
			}
			if dependency == "testing" {
				t.Errorf("%s depends on a package for tests", paths[0])
			}
		}
	}
	for _, root := range slices.Concat(importLayers...) {
		if !seen[root] {
			t.Errorf("there is no package in %s", root)
		}
	}
}
