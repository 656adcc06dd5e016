package api_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gotrace/internal/api"
	"gotrace/internal/testenv"
	"gotrace/record"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
)

const description = `
enum err OK=0 BUSY=1 BAD=7
status err BUSY
struct pair/5 8 b:i32@0
struct pair 8 a:u16@0 b:i32@4
func f(n i8, size dim3, in p pair, out q f32, name str) err launch
`

func TestDecode(t *testing.T) {
	a, err := api.Parse(record.HIP, description)
	if err != nil {
		t.Fatal(err)
	}
	f := a.Func("f")
	b := append(make([]byte, f.Fixed), "text"...)
	b[f.Params[0].Offset] = 0xfe
	b[f.Params[1].Offset+4] = 3
	b[f.Params[2].Offset+7], b[f.Params[2].Target], b[f.Params[2].Target+4] = 0x80, 5, 6
	b[f.Params[3].Offset] = 0x10
	b[f.Params[4].Offset], b[f.Params[4].Offset+7] = 4, 0x80
	for legacy, want := range map[bool]string{
		false: "[{n -2} {size 0,3,0} {p.a 5} {p.b 6} {q 0x10} {name text} {result BAD}]",
		true:  "[{n -2} {size 0,3,0} {p.b 5} {q 0x10} {name text} {result BAD}]",
	} {
		if args, _ := (&api.Decoder{Legacy: legacy}).Returned(nil, f, b, 7); fmt.Sprint(args) != want {
			t.Errorf("got %v, want %s", args, want)
		}
	}
	if !f.Failed(7) || f.Failed(1) || f.Succeeded(1) || !f.Succeeded(0) {
		t.Error("BAD must be a failure, and BUSY neither that nor a success")
	}
}

func TestDescriptionsAgreeWithTheHeaders(t *testing.T) {
	for file, a := range map[string]*api.API{"hip-signatures.txt": hip.API(), "hsa-signatures.txt": hsa.API()} {
		signatures, err := os.ReadFile(testenv.Outside(t, "facts/api/"+file))
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(signatures)) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			if strings.HasPrefix(line, "#") || len(fields) < 2 {
				continue
			}
			f := a.Func(fields[0])
			if f == nil {
				t.Errorf("%s is not described", fields[0])
				continue
			}
			var want, got []string
			for _, param := range fields[2:] {
				if colon := strings.LastIndexByte(param, ':'); colon >= 0 {
					want = append(want, param[colon+1:])
				}
			}
			for _, p := range f.Params {
				got = append(got, p.Name)
			}
			// The list has these two as HIP's dispatch table names their parameters, not as its header does.
			renamed := f.Name == "hipChooseDeviceR0000" || f.Name == "hipGetDevicePropertiesR0600"
			if len(got) != len(want) || !renamed && fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s has %v, want %v", f.Name, got, want)
			}
		}
	}
}

// FuzzParse also decodes any bytes by whatever parses.
func FuzzParse(f *testing.F) {
	f.Add(description, []byte(strings.Repeat("\x80\xff", 100)))
	f.Add("struct s 8 t:text8@0\nfunc g(s s,\n\tout o s) str @v", make([]byte, 64))
	f.Fuzz(func(t *testing.T, text string, b []byte) {
		a, err := api.Parse(record.HIP, text)
		if err != nil {
			return
		}
		var d api.Decoder
		for _, f := range a.Funcs {
			d.Passed(nil, f, b)
			if _, ok := d.Returned(nil, f, b, ^uint64(0)); ok != (len(b) >= f.Fixed) {
				t.Errorf("%d bytes for a call of %d: ok is %v", len(b), f.Fixed, ok)
			}
		}
	})
}
