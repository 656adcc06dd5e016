//go:build linux && amd64

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
)

// manualPages returns the text of the README and the docs, by path from the root.
func manualPages(t *testing.T) map[string]string {
	pages, source := map[string]string{}, os.DirFS(testenv.Root())
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "examples/*.md"} {
		names, _ := fs.Glob(source, pattern)
		for _, name := range names {
			text, err := fs.ReadFile(source, name)
			if err != nil {
				t.Fatal(err)
			}
			pages[name] = string(text)
		}
	}
	return pages
}

// Each page's blocks run in order, in a fresh copy of one folder.
func TestShellBlocksOfTheDocs(t *testing.T) {
	t.Parallel()
	start := newWorkspace(t, "APP="+example(t, rocmtest.Oldest, "pipeline"))
	start.expect(0, `cp "$APP" app; gotrace record --vgpu ./app; gotrace record --vgpu ./app
		for rank in 0 1; do RANK=$rank WORLD_SIZE=2 gotrace record --vgpu -o run/ ./app; done`)
	blocks := 0
	for name, text := range manualPages(t) {
		found := regexp.MustCompile("(?ms)^ *```sh\n(.*?)^ *```").FindAllStringSubmatch(text, -1)
		if blocks += len(found); len(found) == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, "START="+start.dir, "HOME="+t.TempDir())
			w.expect(0, `cp -a "$START/." .`)
			for _, block := range found {
				w.expect(0, block[1])
			}
		})
	}
	if blocks == 0 {
		t.Error("the docs have no sh block")
	}
}

func TestLinksOfTheDocs(t *testing.T) {
	t.Parallel()
	code := regexp.MustCompile("(?s)```.*?```")
	link, heading := regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)\s]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	pages := manualPages(t)
	for name, text := range pages {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := name
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(name), m[1])
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which is missing", name, target)
				continue
			}
			anchored := slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			})
			if m[2] != "" && pages[target] != "" && !anchored {
				t.Errorf("%s links to #%s, which %s lacks", name, m[2], target)
			}
		}
	}
}
