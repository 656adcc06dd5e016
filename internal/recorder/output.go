//go:build linux && amd64

package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"gotrace/export/perfetto"
	"gotrace/internal/tracefile"
	"gotrace/record"
)

// An output is a trace file that is readable while it is written. An older
// file at its path stays until this one is whole.
type output struct {
	path     string // where it ends up
	working  string // where it is written
	file     *countedFile
	regular  bool // not a pipe or a device
	writer   record.Writer
	events   int64
	reported bool  // err has been shown
	err      error // the first, after which nothing more is written
}

// A countedFile knows how long it should be.
type countedFile struct {
	*os.File
	written int64
}

func (f *countedFile) Write(b []byte) (int, error) {
	n, err := f.File.Write(b)
	f.written += int64(n)
	return n, err
}

// createNumbered starts a file named STEM-N.EXT, with the first N that is free.
func createNumbered(stem string, format tracefile.Format, c perfetto.Compression) (*output, error) {
	for n := 1; ; n++ {
		path := fmt.Sprintf("%s-%d%s", stem, n, format)
		if o, err := create(path, os.O_EXCL, c); !errors.Is(err, fs.ErrExist) {
			return o, err
		}
	}
}

// createAt starts a file that will replace whatever is at path.
func createAt(path string, c perfetto.Compression) (*output, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // nothing is there, or something like a pipe
		return create(path, 0, c)
	}
	older, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	older.Close()
	_, format := splitName(path)
	if link, err := os.Lstat(path); err == nil && link.Mode()&fs.ModeSymlink != 0 {
		if path, err = filepath.EvalSymlinks(path); err != nil { // the link stays
			return nil, cannotWrite(link.Name(), err)
		}
	}
	stem, _ := splitName(path)
	o, err := createNumbered(stem+".partial", format, c)
	if err == nil {
		o.path = path
	}
	return o, err
}

// splitName splits a path at the extension that names its format.
func splitName(path string) (stem string, format tracefile.Format) {
	format, err := tracefile.FormatOf(path)
	if err != nil {
		return path, tracefile.Perfetto
	}
	return path[:len(path)-len(format)], format
}

func cannotWrite(path string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w; choose another place with -o", path, err)
}

func create(path string, flags int, c perfetto.Compression) (*output, error) {
	// Appending makes the length show whether anyone else has truncated the file, or written to it.
	access := os.O_RDWR | os.O_APPEND
	info, err := os.Stat(path)
	regular := err != nil || info.Mode().IsRegular()
	if !regular {
		access = os.O_WRONLY // or a pipe whose reader has gone would block us for ever
	}
	file, err := os.OpenFile(path, access|os.O_CREATE|flags, 0o600)
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	o := &output{path: path, working: path, file: &countedFile{File: file}, regular: regular}
	_, format := splitName(path)
	if o.writer, err = tracefile.NewWriter(o.file, string(format), c); err != nil {
		o.discard()
		return nil, err
	}
	return o, nil
}

// Write implements [record.Sink]. It keeps its error for finish.
func (o *output) Write(e *record.Event) error {
	if o.events++; o.err == nil {
		o.err = o.writer.Write(e)
	}
	return nil
}

func (o *output) checkpoint(run *record.Run) {
	if o.err == nil {
		o.err = cmp.Or(o.writer.Checkpoint(run), o.checkLength())
	}
}

var errChanged = errors.New("another program has written to it")

func (o *output) checkLength() error {
	if info, err := o.file.Stat(); o.regular && err == nil && info.Size() != o.file.written {
		return errChanged
	}
	return nil
}

// isAt reports whether the name still belongs to the output's file.
func (o *output) isAt(path string) bool {
	ours, err1 := o.file.Stat()
	there, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(ours, there)
}

// discard removes an output that has nothing worth keeping.
func (o *output) discard() {
	if o.regular && o.isAt(o.working) {
		os.Remove(o.working)
	}
	o.file.Close()
}

// A File is a trace that was written.
type File struct {
	Path  string
	Bytes int64
	// Restored is set if the file was deleted or replaced during the run, and written again.
	Restored bool
}

func (o *output) finish(run *record.Run) (File, error) {
	defer o.file.Close()
	if o.err == nil {
		o.err = cmp.Or(o.writer.Finish(run), o.checkLength())
	}
	if errors.Is(o.err, errChanged) || o.err != nil && !o.regular {
		return File{}, cannotWrite(o.path, o.err)
	} else if o.err != nil {
		return File{}, fmt.Errorf("%w; %s holds only the start of the run", cannotWrite(o.path, o.err), o.working)
	}
	var err error
	written := File{Path: o.path, Bytes: o.file.written, Restored: o.regular && !o.isAt(o.working)}
	switch {
	case written.Restored:
		written.Path, err = o.restore()
	case o.working != o.path:
		err = os.Rename(o.working, o.path)
	}
	if err != nil {
		return File{}, cannotWrite(o.path, err)
	}
	return written, nil
}

// restore copies a file that has lost its name, without replacing what has it now.
func (o *output) restore() (string, error) {
	if err := os.MkdirAll(filepath.Dir(o.path), 0o777); err != nil {
		return "", err
	}
	stem, format := splitName(o.path)
	for n, path := 1, o.path; ; n++ {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			_, err = io.Copy(file, io.NewSectionReader(o.file, 0, o.file.written))
			return path, errors.Join(err, file.Close())
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		path = fmt.Sprintf("%s.restored-%d%s", stem, n, format)
	}
}
