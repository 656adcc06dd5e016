//go:build linux && amd64

package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotrace/internal/api"
	"gotrace/internal/rocmtest"
	"gotrace/record"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
)

// madeUp returns the i-th argument of a generated call, in C and as a trace
// must show it. The zero Value stands for any.
func madeUp(i int, p api.Param) (cType, c string, shown record.Value) {
	const buffers, bufferBytes = 0x200000000000, 1 << 20 // as in everycall.h
	address, n := uint64(buffers+i*bufferBytes), uint32(i+2)
	switch class := p.Type.Class; {
	case p.Mode != api.ByValue:
		return "uint64_t", fmt.Sprint(address), record.Value{}
	case class == api.Pointer:
		return "uint64_t", fmt.Sprint(address), record.Pointer(address)
	case class == api.String:
		return "const char *", fmt.Sprintf(`"text %d"`, n), record.String(fmt.Sprint("text ", n))
	case class == api.Float:
		return map[int]string{4: "float", 8: "double"}[p.Type.Size], fmt.Sprint(n, ".5"), record.Float(float64(n) + .5)
	case class == api.Dim3:
		return "struct s12", fmt.Sprintf("(struct s12){{%d, 2, 3}}", n), record.Dim3(n, 2, 3)
	case class == api.Struct:
		cType = fmt.Sprint("struct s", p.Type.Size)
		return cType, "(" + cType + "){{0}}", record.Value{}
	case class == api.Bool:
		return "uint64_t", "1", record.Bool(true)
	case class == api.Enum:
		return "uint64_t", "1", record.Value{}
	case class == api.Signed:
		return "uint64_t", fmt.Sprint(n), record.Int(int64(n))
	}
	return "uint64_t", fmt.Sprint(n), record.Uint(uint64(n))
}

// callEach returns a C program that calls each function once, after start.
func callEach(t *testing.T, start string, funcs []*api.Func) string {
	header, _ := filepath.Abs("testdata/everycall.h")
	var source, table strings.Builder
	fmt.Fprintf(&source, "#include %q\n", header)
	for size := 4; size <= 128; size += 4 {
		fmt.Fprintf(&source, "struct s%d { uint32_t words[%d]; };\n", size, size/4)
	}
	for _, f := range funcs {
		var types, args []string
		for i, p := range f.Params {
			cType, c, _ := madeUp(i, p)
			types, args = append(types, cType), append(args, c)
		}
		fmt.Fprintf(&source, "uint64_t %s(%s);\nstatic void call_%[1]s(void) { %[1]s(%[3]s); }\n", f.Name, strings.Join(types, ", "), strings.Join(args, ", "))
		fmt.Fprintf(&table, "call_%s, ", f.Name)
	}
	fmt.Fprintf(&source, "static void start(void) { %s; }\nint main(void) { return run(start, (void (*[])(void)){%s}, %d); }\n", start, &table, len(funcs))
	path := filepath.Join(t.TempDir(), "everycall.c")
	if err := os.WriteFile(path, []byte(source.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// mismatch says how a recorded call differs from the generated one, or returns "".
func mismatch(f *api.Func, e *record.Event) string {
	returned := e.Flags&record.Unfinished == 0
	for i, p := range f.Params {
		_, _, want := madeUp(i, p)
		if p.Type.Class == api.String && !returned {
			want = record.Value{} // texts are copied when a call returns
		}
		named := slices.ContainsFunc(e.Args, func(a record.Arg) bool { return a.Name == p.Name || strings.HasPrefix(a.Name, p.Name+".") })
		opaque := p.Type.Class == api.Struct && p.Bytes+p.TargetBytes == 0
		if !named && !opaque || want != (record.Value{}) && e.Arg(p.Name) != want {
			return fmt.Sprintf("%s should be %v in %v", p.Name, want, e.Args)
		}
	}
	if returned && f.Result.Class != api.Void && e.Arg(record.ArgResult) == (record.Value{}) {
		return "it has no result"
	}
	return ""
}

func exportsOf(t *testing.T, library string) []elf.Symbol {
	file, err := elf.Open(library)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return s.Section == elf.SHN_UNDEF || elf.ST_TYPE(s.Info) != elf.STT_FUNC })
}

func exported(a *api.API, symbols []elf.Symbol) []*api.Func {
	return slices.DeleteFunc(slices.Clone(a.Funcs), func(f *api.Func) bool {
		return !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == f.Name })
	})
}

func checkEachIsRecorded(t *testing.T, trace *rocmtest.Trace, category record.Category, funcs []*api.Func) {
	t.Helper()
	byName := map[string][]*record.Event{}
	for _, e := range trace.Of(category) {
		byName[e.Name] = append(byName[e.Name], e)
	}
	returned := 0
	for _, f := range funcs {
		why := "it is not in the trace"
		for _, e := range byName[f.Name] {
			if why = mismatch(f, e); why == "" {
				if e.Flags&record.Unfinished == 0 {
					returned++
				}
				break
			}
		}
		if why != "" {
			t.Errorf("%s: %s", f.Name, why)
		}
	}
	t.Logf("%d functions: %d returned, and the rest are shown as in flight when their process died", len(funcs), returned)
	if returned < len(funcs)/2 {
		t.Error("too few returned")
	}
}

// With no GPU, HIP refuses most calls before it touches their made-up handles.
func TestEveryHIPFunctionIsRecordedWithItsArguments(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		symbols := exportsOf(t, r.HIP(t))
		if missing := hip.Untraced(symbols); len(missing) > 0 {
			t.Errorf("not described: %v", missing)
		}
		funcs := exported(hip.API(), symbols)
		program := r.Build(t, callEach(t, "", funcs))
		checkEachIsRecorded(t, rocmtest.Job{Env: []string{"ROCR_VISIBLE_DEVICES=9"}}.Run(t, program).Trace(), record.HIP, funcs)
		if r == rocmtest.Newest || rocmtest.Long() {
			checkEachIsRecorded(t, rocmtest.Job{}.Run(t, program).Trace(), record.HIP, funcs)
		}
	})
}

func TestEveryHSAFunctionIsRecordedWithItsArguments(t *testing.T) {
	t.Parallel()
	rocmtest.OnEach(t, func(t *testing.T, r rocmtest.Runtime) {
		symbols := exportsOf(t, r.HSA(t))
		for _, s := range symbols {
			// The old names of the memory orders go through the new ones' entries.
			name := strings.NewReplacer("_acquire", "_scacquire", "_release", "_screlease", "_acq_rel", "_scacq_screl").Replace(s.Name)
			inNoTable := strings.HasPrefix(name, "hsa_ven_") || strings.HasPrefix(name, "hsa_ext_program_") || name == "hsa_amd_image_get_info_max_dim"
			if strings.HasPrefix(name, "hsa_") && !inNoTable && hsa.API().Func(s.Name) == nil && hsa.API().Func(name) == nil {
				t.Errorf("not described: %s", s.Name)
			}
		}
		funcs := exported(hsa.API(), symbols)
		// Twice, so that hsa_shut_down does not end the runtime.
		run := rocmtest.Job{Flags: []string{"--trace", "+hsa"}}.Run(t, r.Build(t, callEach(t, "hsa_init(), hsa_init()", funcs)))
		checkEachIsRecorded(t, run.Trace(), record.HSA, funcs)
	})
}

func TestArgumentsAreDecoded(t *testing.T) {
	t.Parallel()
	rocmtest.OnBoth(t, func(t *testing.T, r rocmtest.Runtime) {
		run := rocmtest.Job{}.Run(t, r.Build(t, "testdata/arguments.c"), module(t))
		trace := run.Trace()
		for line := range strings.Lines(run.Stdout) {
			fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
			if !slices.ContainsFunc(trace.Of(record.HIP, fields[0]), func(e *record.Event) bool { return e.Arg(fields[1]).String() == fields[2] }) {
				t.Errorf("the trace lacks %s; it has %v", line, trace.Of(record.HIP, fields[0]))
			}
		}
		if n := strings.Count(run.Stdout, "\n"); n != 14 {
			t.Errorf("the program printed %d expectations, want 14", n)
		}
	})
}
