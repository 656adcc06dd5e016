package api

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"gotrace/record"
	"gotrace/record/wire"
)

// ArgsOffset is where a call's arguments start in its record.
const ArgsOffset = int(unsafe.Sizeof(wire.Call{}))

const maxStructBytes = 4096

// Lazy returns a function that parses a description of ours on first use.
func Lazy(category record.Category, description string) func() *API {
	return sync.OnceValue(func() *API {
		a, err := Parse(category, description)
		if err != nil {
			panic(err) // the generator parsed the same text
		}
		return a
	})
}

type parser struct {
	types  map[string]*Type
	status *Type
	benign map[int32]bool
}

// Parse reads a description.
func Parse(category record.Category, description string) (*API, error) {
	p := parser{types: builtinTypes(), benign: map[int32]bool{0: true}}
	a := &API{Category: category}
	lines := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(description, "\n\t", " ")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			keyword, rest, _ := strings.Cut(line, " ")
			lines[keyword] = append(lines[keyword], rest)
		}
	}
	for _, kind := range []struct {
		keyword string
		parse   func(string) error
	}{
		{"enum", p.enum}, {"struct", p.structure}, {"status", p.statusType},
		{"func", func(line string) error {
			f, err := p.function(line)
			a.Funcs = append(a.Funcs, f)
			return err
		}},
	} {
		for _, line := range lines[kind.keyword] {
			if err := kind.parse(line); err != nil {
				return nil, fmt.Errorf("%s %.40s: %w", kind.keyword, line, err)
			}
		}
		delete(lines, kind.keyword)
	}
	for keyword := range lines {
		return nil, fmt.Errorf("unknown declaration %q", keyword)
	}
	return a, nil
}

func builtinTypes() map[string]*Type {
	types := map[string]*Type{}
	add := func(name string, class Class, size int) { types[name] = &Type{Name: name, Class: class, Size: size} }
	for _, size := range []int{1, 2, 4, 8} {
		add("i"+strconv.Itoa(8*size), Signed, size)
		add("u"+strconv.Itoa(8*size), Unsigned, size)
	}
	add("f32", Float, 4)
	add("f64", Float, 8)
	add("bool", Bool, 1)
	add("ptr", Pointer, 8)
	add("stream", Pointer, 8)
	add("str", String, 8)
	add("dim3", Dim3, 12)
	add("void", Void, 0)
	return types
}

func (p *parser) lookup(name string) (*Type, error) {
	if t := p.types[name]; t != nil {
		return t, nil
	}
	if digits, ok := strings.CutPrefix(name, "text"); ok {
		if n, err := strconv.Atoi(digits); err == nil && n > 0 && n <= maxStructBytes {
			return &Type{Name: name, Class: Text, Size: n}, nil
		}
	}
	return nil, fmt.Errorf("unknown type %q", name)
}

// declare adds a type. Its twin for release 5 must come before it.
func (p *parser) declare(t *Type) {
	t.legacy = p.types[t.Name+"/5"]
	p.types[t.Name] = t
}

func (p *parser) enum(line string) error {
	name, rest, _ := strings.Cut(line, " ")
	t := &Type{Name: name, Class: Enum, Size: 4, names: map[int32]string{}}
	for word := range strings.FieldsSeq(rest) {
		label, digits, _ := strings.Cut(word, "=")
		value, err := strconv.ParseInt(digits, 0, 64)
		if err != nil {
			return fmt.Errorf("%q is not NAME=VALUE", word)
		}
		t.names[int32(value)] = label
	}
	for value := int32(0); t.names[value] != ""; value++ {
		t.dense = append(t.dense, t.names[value])
	}
	p.declare(t)
	return nil
}

func (p *parser) structure(line string) error {
	words := strings.Fields(line)
	if len(words) < 2 {
		return errors.New("want a name and a size")
	}
	size, err := strconv.Atoi(words[1])
	if err != nil || size <= 0 || size > maxStructBytes {
		return fmt.Errorf("bad size %q", words[1])
	}
	t := &Type{Name: words[0], Class: Struct, Size: size}
	end := 0
	for _, word := range words[2:] {
		name, rest, _ := strings.Cut(word, ":")
		typeName, digits, _ := strings.Cut(rest, "@")
		typ, err := p.lookup(typeName)
		if err != nil {
			return err
		}
		offset, err := strconv.Atoi(digits)
		if err != nil || offset < end || offset > size-typ.Size || typ.Class == String || typ.Class == Void {
			return fmt.Errorf("field %q does not fit", word)
		}
		end = offset + typ.Size
		t.fields = append(t.fields, field{name, typ, offset})
	}
	p.declare(t)
	return nil
}

func (p *parser) statusType(line string) (err error) {
	name, benign, _ := strings.Cut(line, " ")
	if p.status, err = p.lookup(name); err != nil {
		return err
	}
	for label := range strings.FieldsSeq(benign) {
		for value, name := range p.status.names {
			if name == label {
				p.benign[value] = true
			}
		}
	}
	return nil
}

func (p *parser) function(line string) (*Func, error) {
	name, rest, _ := strings.Cut(line, "(")
	params, rest, _ := strings.Cut(rest, ")")
	words := strings.Fields(rest)
	if len(words) == 0 {
		return nil, errors.New("want NAME(PARAMS) TYPE")
	}
	result, err := p.lookup(words[0])
	if err != nil {
		return nil, err
	}
	if result.Size > 8 || result.Class == Float || result.Class == Struct || result.Class == Text {
		return nil, errors.New("the result must be an integer or a pointer; describe a struct as a first out parameter")
	}
	f := &Func{Name: name, Result: result, Tags: map[string]string{}, benign: p.benign}
	for _, tag := range words[1:] {
		key, value, _ := strings.Cut(tag, "=")
		if tag[0] == '@' {
			key, value = "@", tag[1:]
		}
		f.Tags[key] = value
	}
	f.ReturnsStatus = result == p.status && !f.Has("reports")
	for param := range strings.FieldsFuncSeq(params, func(r rune) bool { return r == ',' }) {
		words, mode := strings.Fields(param), ByValue
		if len(words) == 3 {
			mode, words = map[string]Mode{"in": In, "out": Out}[words[0]], words[1:]
			if mode == ByValue {
				words = nil
			}
		}
		if len(words) != 2 {
			return nil, fmt.Errorf("%q is not [in|out] NAME TYPE", param)
		}
		typ, err := p.lookup(words[1])
		if err != nil {
			return nil, err
		}
		if typ.Class == Void || typ.Class == String && mode != ByValue {
			return nil, fmt.Errorf("parameter %s cannot have type %s", words[0], typ.Name)
		}
		f.Params = append(f.Params, Param{Name: words[0], Mode: mode, Type: typ})
	}
	if f.layOut(); ArgsOffset+f.Passed > wire.FrameBytes {
		return nil, errors.New("its arguments do not fit in a frame")
	}
	f.steps = [2][]step{f.plan(false), f.plan(true)}
	return f, nil
}

// layOut places the arguments as passed, then the targets of pointers, each
// at its natural alignment.
func (f *Func) layOut() {
	at := 0
	place := func(size int) int {
		if align := min(size&-size, 8); align > 0 {
			at = (at + align - 1) &^ (align - 1)
		}
		at += size
		return at - size
	}
	for i := range f.Params {
		p := &f.Params[i]
		p.Bytes = 8
		if p.Mode == ByValue {
			p.Bytes = p.Type.shown()
		}
		p.Offset = place(p.Bytes)
	}
	at = (at + 7) &^ 7
	f.Passed = at
	for i := range f.Params {
		if p := &f.Params[i]; p.Mode != ByValue {
			p.TargetBytes = p.Type.shown()
			p.Target = place(p.TargetBytes)
		}
	}
	f.Fixed = at
}
