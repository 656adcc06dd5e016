package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// wireHeader translates the constants and structs of package wire into C.
func wireHeader(dir string) (string, error) {
	fset := token.NewFileSet()
	var files []*ast.File
	for _, name := range []string{"segment.go", "records.go", "cuda.go", "counters.go"} {
		file, err := parser.ParseFile(fset, filepath.Join(dir, name), nil, 0)
		if err != nil {
			return "", err
		}
		files = append(files, file)
	}
	pkg, err := (&types.Config{Importer: importer.Default()}).Check("wire", fset, files, nil)
	if err != nil {
		return "", err
	}
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		objects = append(objects, pkg.Scope().Lookup(name))
	}
	slices.SortFunc(objects, func(a, b types.Object) int { return cmp.Compare(a.Pos(), b.Pos()) })

	h := header{done: map[types.Type]bool{}}
	fmt.Fprintf(&h.text, "/* %s */\n/* Package record/wire explains every name. */\n", generatedBy)
	h.text.WriteString("#pragma once\n\n#include <stddef.h>\n#include <stdint.h>\n\n")
	for _, object := range objects {
		if c, ok := object.(*types.Const); ok {
			value := c.Val().ExactString()
			if len(value) >= 10 {
				value += "ull"
			}
			fmt.Fprintf(&h.text, "#define GT_%s %s\n", strings.ToUpper(snake(c.Name())), value)
		}
	}
	for _, object := range objects {
		if _, ok := object.(*types.TypeName); ok {
			h.declare(object.Type().(*types.Named))
		}
	}
	return h.text.String(), nil
}

type header struct {
	text strings.Builder
	done map[types.Type]bool
}

// declare writes a struct, after those that it contains, and returns its C name.
func (h *header) declare(named *types.Named) string {
	name := "struct gt_" + snake(named.Obj().Name())
	if h.done[named] {
		return name
	}
	h.done[named] = true
	sizes := types.SizesFor("gc", "amd64")
	fields := slices.Collect(named.Underlying().(*types.Struct).Fields())
	var body, checks strings.Builder
	for i, offset := range sizes.Offsetsof(fields) {
		member := snake(fields[i].Name())
		if member == "_" {
			member = fmt.Sprint("unused", offset)
		} else {
			fmt.Fprintf(&checks, "_Static_assert(offsetof(%s, %s) == %d, \"as in Go\");\n", name, member, offset)
		}
		fmt.Fprintf(&body, "\t%s;\n", h.member(fields[i].Type(), member))
	}
	fmt.Fprintf(&h.text, "\n%s {\n%s};\n%s_Static_assert(sizeof(%[1]s) == %[4]d, \"as in Go\");\n",
		name, body.String(), checks.String(), sizes.Sizeof(named))
	return name
}

func (h *header) member(t types.Type, name string) string {
	switch t := t.(type) {
	case *types.Array:
		return h.member(t.Elem(), fmt.Sprintf("%s[%d]", name, t.Len()))
	case *types.Named:
		return h.declare(t) + " " + name
	}
	return strings.Replace(t.String(), "byte", "uint8", 1) + "_t " + name
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|^(API)([A-Z])`)

func snake(name string) string {
	name = strings.NewReplacer("ROCTx", "Roctx", "CUDA", "Cuda").Replace(name)
	return strings.ToLower(wordStart.ReplaceAllString(name, "$1${3}_$2$4"))
}
