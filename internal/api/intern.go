package api

import "bytes"

// internBytes bounds an Interner's memory, for programs whose texts never repeat.
const internBytes = 1 << 20

// An Interner turns bytes into strings, allocating only for new ones. The
// zero value is ready for use.
type Interner struct {
	known map[string]string
	bytes int
}

// Intern returns b as a string.
func (in *Interner) Intern(b []byte) string {
	if s, ok := in.known[string(b)]; ok {
		return s
	}
	if in.known == nil || in.bytes > internBytes {
		in.known, in.bytes = map[string]string{}, 0
	}
	s := string(b)
	in.known[s] = s
	in.bytes += len(s) + 64 // the map's own share
	return s
}

// InternC returns the text before b's first NUL.
func (in *Interner) InternC(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return in.Intern(text)
}
