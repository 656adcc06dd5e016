package tracefile_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/export/perfetto"
	"gotrace/internal/tracefile"
	"gotrace/internal/tracetest"
)

func TestOlderFileStaysUntilFinish(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "T.JSON.GZ")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, finish := range []bool{false, true} {
		f, err := tracefile.Create(path, perfetto.Zstd)
		if err != nil {
			t.Fatal(err)
		}
		if err = errors.Join(tracetest.Launches(10, f), f.Checkpoint(nil)); finish {
			err = errors.Join(err, f.Finish(nil))
		}
		f.Discard()
		content, _ := os.ReadFile(path)
		if left, _ := os.ReadDir(dir); err != nil || len(left) != 1 || (string(content) == "old") == finish {
			t.Fatalf("finish %v: error %v, files %v, content %.20q", finish, err, left, content)
		}
	}
	content, _ := os.ReadFile(path)
	z, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(z)
	if info, _ := os.Stat(path); err != nil || !json.Valid(text) || info.Mode().Perm() != 0o600 {
		t.Errorf("error %v, mode %v, content %.50q", err, info.Mode(), text)
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("in.json", nil, 0o600), os.Symlink("in.json", "link.json"), os.Mkdir("dir.json", 0o700)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"link.json": "also an input", "./in.json": "also an input", "dir.json": "not a plain file",
		"no/t.json": "folder does not exist", "t.txt": "end it with one of .pftrace",
	} {
		if _, err := tracefile.Create(path, perfetto.Zstd, "in.json"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
