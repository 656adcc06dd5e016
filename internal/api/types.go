package api

import "gotrace/record"

// Class is how a type is stored.
type Class uint8

// The classes of type.
const (
	Void Class = iota
	Signed
	Unsigned
	Float
	Bool
	Pointer
	String
	Dim3
	Text
	Enum
	Struct
)

// A Type is a C type, as far as recording needs to know it.
type Type struct {
	Name  string
	Class Class
	Size  int

	fields []field
	names  map[int32]string
	dense  []string // names of the values from 0 up, which are the common ones
	legacy *Type    // the same type on release 5, if it differed
}

type field struct {
	name   string
	typ    *Type
	offset int
}

// shown returns how many leading bytes of the type hold anything that is shown.
func (t *Type) shown() int {
	if t.Class != Struct {
		return t.Size
	}
	n := 0
	for _, f := range t.fields {
		n = max(n, f.offset+f.typ.shown())
	}
	if t.legacy != nil {
		n = max(n, t.legacy.shown())
	}
	return n
}

// Mode is how a parameter is passed.
type Mode uint8

// The modes of a parameter.
const (
	ByValue Mode = iota
	In
	Out
)

// A Param is one parameter and its place among a record's arguments.
type Param struct {
	Name string
	Mode Mode
	Type *Type

	Offset int // of the value, or of the pointer
	Bytes  int // stored there
	// Target and TargetBytes are the place of what an In or Out points to.
	Target, TargetBytes int
}

// A Func is one function of an API.
type Func struct {
	Name   string
	Params []Param
	Result *Type
	Tags   map[string]string

	// Passed is the size of the arguments as passed, and Fixed their size with
	// the targets of pointers. Strings follow that, the result's last.
	Passed, Fixed int
	// ReturnsStatus is set when the result says whether the call succeeded.
	ReturnsStatus bool

	steps  [2][]step // how to decode it, on the current release and on release 5
	benign map[int32]bool
}

// Has reports whether the function has the tag.
func (f *Func) Has(tag string) bool {
	_, ok := f.Tags[tag]
	return ok
}

// An API is a parsed description.
type API struct {
	Category record.Category
	Funcs    []*Func // a function's position is its number on the wire
}

// Func returns the function of that name, or nil.
func (a *API) Func(name string) *Func {
	for _, f := range a.Funcs {
		if f.Name == name {
			return f
		}
	}
	return nil
}
