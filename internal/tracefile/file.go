package tracefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"gotrace/export/perfetto"
	"gotrace/record"
)

// A File is a trace on its way to a path. Whatever is at the path stays as it
// is until Finish has succeeded. Only its owner can read the trace, since it
// holds command lines and host names.
type File struct {
	record.Writer
	path, target string
	temporary    *os.File
}

// Create starts a trace in the format that path asks for. It refuses to replace
// any of the inputs. Call Discard when done, whatever happened.
func Create(path string, c perfetto.Compression, inputs ...string) (*File, error) {
	if _, err := FormatOf(path); err != nil {
		return nil, err
	}
	f := &File{path: path, target: path}
	if old, err := os.Stat(path); err == nil {
		if !old.Mode().IsRegular() {
			return nil, fmt.Errorf("cannot write %s: it is not a plain file; choose another name", path)
		}
		for _, input := range inputs {
			if in, err := os.Stat(input); err == nil && os.SameFile(in, old) {
				return nil, fmt.Errorf("cannot write %s: it is also an input; choose another name", path)
			}
		}
		if f.target, err = filepath.EvalSymlinks(path); err != nil {
			return nil, f.explain(err)
		}
	}
	var err error
	if f.temporary, err = os.CreateTemp(filepath.Dir(f.target), ".gotrace-*.part"); err != nil {
		return nil, f.explain(err)
	}
	if f.Writer, err = NewWriter(explained{f}, path, c); err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

// Finish ends the trace and moves it to its path.
func (f *File) Finish(run *record.Run) error {
	if err := f.Writer.Finish(run); err != nil {
		return err
	}
	if err := cmp.Or(f.temporary.Sync(), f.temporary.Close()); err != nil {
		return f.explain(err)
	}
	return f.explain(os.Rename(f.temporary.Name(), f.target))
}

// Discard removes a trace that was not finished. It may be called from any
// goroutine.
func (f *File) Discard() {
	f.temporary.Close()
	os.Remove(f.temporary.Name())
}

// explain names the user's path in an error, not the temporary one.
func (f *File) explain(err error) error {
	if err == nil {
		return nil
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write %s: its folder does not exist; create it first", f.path)
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}

type explained struct{ f *File }

func (e explained) Write(b []byte) (int, error) {
	n, err := e.f.temporary.Write(b)
	return n, e.f.explain(err)
}
