//go:build linux

package symbols

import (
	"bytes"
	"os"
	"reflect"
	"testing"
)

const someMappings = `00400000-00452000 r-xp 00001000 08:02 173521      /opt/my app/run (deleted)
7f0000000000-7f0000001000 rw-p 00000000 00:00 0 
7ffc00000000-7ffc00002000 r-xp 00000000 00:00 0                          [vdso]
`

func TestMappings(t *testing.T) {
	all := parseMappings(someMappings)
	want := Mapping{0x400000, 0x452000, 0x1000, true, FileID{"/opt/my app/run", "08:02", 173521}, true}
	if len(all) != 3 || all[0] != want || all[1].Executable || all[1].Path != "" || all[2].Path != "[vdso]" {
		t.Errorf("got %+v", all)
	}
	if all.At(0x3fffff) != nil || all.At(0x400000) != &all[0] || all.At(0x452000) != nil || all.At(1<<63) != nil {
		t.Error("an address is in the wrong mapping")
	}
}

// A test's binary is stripped, so this reads Go's own table.
func TestOwnFunction(t *testing.T) {
	all, err := ReadMappings(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	address := uint64(reflect.ValueOf(parseMappings).Pointer()) + 1
	if got := new(Files).Place(os.Getpid(), all.At(address), address).Symbol(); got != "gotrace/internal/symbols.parseMappings" {
		t.Errorf("got %q", got)
	}
}

func FuzzMappings(f *testing.F) {
	f.Add(someMappings)
	f.Fuzz(func(t *testing.T, text string) {
		all := parseMappings(text)
		for i, m := range all {
			if all.At(m.Start) != &all[i] || all.At(m.End-1) != &all[i] {
				t.Errorf("%+v cannot be found", m)
			}
		}
	})
}

func FuzzFile(f *testing.F) {
	program, err := os.ReadFile("/bin/true")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(program, uint64(0x2000))
	f.Fuzz(func(t *testing.T, contents []byte, offset uint64) {
		file := &File{loaded: make(chan struct{})}
		file.load(bytes.NewReader(contents))
		close(file.loaded)
		if name := (Place{file, offset}).Symbol(); name != "" && len(file.segments) == 0 {
			t.Errorf("%q is in no segment", name)
		}
	})
}
