package main

import (
	"fmt"
	"slices"
	"strings"

	"gotrace/internal/api"
	"gotrace/tracer/hip"
	"gotrace/tracer/hsa"
	"gotrace/tracer/rccl"
)

// A layer is an API whose wrappers are generated.
type layer struct {
	name, title string
	includes    string // declare what the before= and after= tags name
	api         func() *api.API
}

var layers = []layer{
	{"hip", "HIP", "#include \"capture.h\"\n", hip.API},
	{"hsa", "HSA", "#include \"runtime.h\"\n", hsa.API},
	{"rccl", "RCCL", "", rccl.API},
}

// cType returns the C type in which a wrapper takes a parameter. Integers and
// pointers all travel as whole registers, so that a wrapper passes on what it
// got even where a release has widened a type.
func cType(p api.Param) string {
	switch {
	case p.Mode != api.ByValue:
		return "gt_word"
	case p.Type.Class == api.Float:
		return map[int]string{4: "float", 8: "double"}[p.Type.Size]
	case p.Type.Class == api.Struct || p.Type.Class == api.Dim3:
		return fmt.Sprint("gt_bytes", p.Type.Size)
	}
	return "gt_word"
}

// wrappers returns the C source of a layer's wrappers and of its table.
func (l layer) wrappers() string {
	var out, table strings.Builder
	funcs := l.api().Funcs
	fmt.Fprintf(&out, "/* %s */\n#include \"wrapper.h\"\n%s\n", generatedBy, l.includes)
	fmt.Fprintf(&out, "#define API GT_API_%s\nstatic void *next[%d];\n", l.title, len(funcs))

	var sizes []int
	type export struct {
		symbol string
		id     int
	}
	var exports []export
	for id, f := range funcs {
		for _, p := range f.Params {
			if cType(p) == fmt.Sprint("gt_bytes", p.Type.Size) && !slices.Contains(sizes, p.Type.Size) {
				sizes = append(sizes, p.Type.Size)
				fmt.Fprintf(&out, "typedef struct { uint32_t words[%d]; } %s;\n", p.Type.Size/4, cType(p))
			}
		}
		for _, symbol := range symbols(f) {
			exports = append(exports, export{symbol, id})
		}
		fmt.Fprintf(&table, "\t{%q, %q, (void *)gt_%[1]s},\n", f.Name, f.Tags["alias"])
	}
	for id, f := range funcs {
		wrapper(&out, id, f)
	}
	fmt.Fprintf(&out, "\nstatic const struct gt_function functions[] = {\n%s};\n", table.String())

	slices.SortFunc(exports, func(a, b export) int { return strings.Compare(a.symbol, b.symbol) })
	out.WriteString("\nstatic const struct gt_export exports[] = {\n")
	for _, e := range exports {
		fmt.Fprintf(&out, "\t{%q, %d},\n", e.symbol, e.id)
	}
	fmt.Fprintf(&out, "};\n\nconst struct gt_api gt_%s = {functions, next, exports, %d};\n", l.name, len(exports))
	return out.String()
}

// symbols returns the names by which a program can look a function up.
func symbols(f *api.Func) []string {
	switch {
	case !f.Has("@"):
		return nil
	case f.Has("alias"):
		return []string{f.Name, f.Tags["alias"]}
	}
	return []string{f.Name}
}

// wrapper writes one function's wrapper, in the macros of wrapper.h.
func wrapper(out *strings.Builder, id int, f *api.Func) {
	var params, args, stores, texts, captures []string
	for i, p := range f.Params {
		arg := fmt.Sprint("a", i)
		params, args = append(params, cType(p)+" "+arg), append(args, arg)
		if p.Bytes > 0 {
			stores = append(stores, fmt.Sprintf("STORE(%d, %s, %d)", p.Offset, arg, p.Bytes))
		}
		switch {
		case p.Mode != api.ByValue:
			macro := map[api.Mode]string{api.In: "IN", api.Out: "OUT"}[p.Mode]
			captures = append(captures, fmt.Sprintf("%s(%d, %d, %d)", macro, p.Offset, p.Target, p.TargetBytes))
		case p.Type.Class == api.String:
			texts = append(texts, fmt.Sprintf("MEASURE(%s)", arg))
			captures = append(captures, fmt.Sprintf("TEXT(args + %d, %s)", p.Offset, arg))
		}
	}
	if f.Result.Class == api.String {
		texts = append(texts, "MEASURE(result)")
		captures = append(captures, "TEXT(&call->result, result)")
	}
	if len(params) == 0 {
		params = []string{"void"}
	}
	var traits []string
	for _, tag := range []string{"always", "poll", "sync"} {
		if f.Has(tag) {
			traits = append(traits, strings.ToUpper(tag))
		}
	}
	if f.ReturnsStatus {
		traits = append(traits, "STATUS")
	}
	if len(traits) == 0 {
		traits = []string{"0"}
	}
	var before, after string
	if f.Has("before") {
		before = "gt_" + f.Tags["before"] + "();"
	}
	if f.Has("after") {
		after = "gt_" + f.Tags["after"] + "(result);"
	}
	entry := "ENTRY"
	if f.Has("always") || before != "" {
		entry = "ENTRY_ALWAYS"
	}
	fmt.Fprintf(out, "\nWRAPPER(%s, %s, %d, %s, %d, %d,\n\t(%s), (%s),\n\t%s, %s, %s, %s, %s)\n",
		entry, f.Name, id, strings.Join(traits, " | "), f.Passed, f.Fixed,
		strings.Join(params, ", "), strings.Join(args, ", "),
		before, strings.Join(stores, " "), strings.Join(texts, " "), strings.Join(captures, " "), after)
	for _, symbol := range symbols(f) {
		if f.Tags["@"] == "" {
			fmt.Fprintf(out, "UNVERSIONED(%s)\n", symbol)
		}
		for _, version := range versions(f) {
			fmt.Fprintf(out, "VERSIONED(%s, \"%s@%s\")\n", f.Name, symbol, version)
		}
	}
}

// versions returns the symbol versions under which a function is exported.
func versions(f *api.Func) []string {
	return strings.FieldsFunc(f.Tags["@"], func(r rune) bool { return r == ',' })
}

// versionScript returns the linker script that declares those versions.
func versionScript() string {
	all := slices.Clone(cuptiVersions)
	for _, l := range layers {
		for _, f := range l.api().Funcs {
			all = append(all, versions(f)...)
		}
	}
	slices.Sort(all)
	script := "/* " + generatedBy + " */\n" +
		"/* References without a version bind to the first node, so it must stay empty. */\n" +
		"GOTRACE { local: gt_*; };\n"
	for _, version := range slices.Compact(all) {
		script += version + " {};\n"
	}
	return script
}

// hsaFunctions returns a header that numbers the HSA functions and says where
// each is in the runtime's tables.
func hsaFunctions() string {
	var out strings.Builder
	fmt.Fprintf(&out, "/* %s */\n#pragma once\n\n", generatedBy)
	out.WriteString("/* X(name, table, slot, slot in the AMD table of 48 entries, and of 51); -1 where it has none. */\n")
	out.WriteString("#define HSA_FUNCTIONS(X) \\\n")
	for _, f := range hsa.API().Funcs {
		slot := func(tag string) string {
			if f.Has(tag) {
				return f.Tags[tag]
			}
			return "-1"
		}
		table := "core"
		for _, t := range []string{"amd", "image"} {
			if f.Has(t) {
				table = t
			}
		}
		fmt.Fprintf(&out, "\tX(%s, %s, %s, %s, %s) \\\n", f.Name, strings.ToUpper(table), slot(table), slot("amd48"), slot("amd51"))
	}
	return out.String() + "\t/* the end */\n"
}
