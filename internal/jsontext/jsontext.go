// Package jsontext appends the model's texts and values to JSON without
// allocating, for writers that handle millions of events.
package jsontext

import (
	"math"
	"strconv"
	"unicode/utf8"

	"gotrace/record"
)

// AppendString appends text as a JSON string. Invalid UTF-8 and NUL, which
// cuts a name short in viewers, become U+FFFD; exact is then false.
func AppendString(b []byte, text string) (_ []byte, exact bool) {
	const hex = "0123456789abcdef"
	const del = 0x7f // which Perfetto's parser refuses unescaped
	b, exact = append(b, '"'), true
	from := 0
	for i := 0; i < len(text); {
		c := text[i]
		if c >= ' ' && c < del && c != '"' && c != '\\' {
			i++
			continue
		}
		if _, size := utf8.DecodeRuneInString(text[i:]); size > 1 {
			i += size
			continue
		}
		b = append(b, text[from:i]...)
		switch {
		case c == 0 || c >= utf8.RuneSelf:
			b, exact = utf8.AppendRune(b, utf8.RuneError), false
		case c < ' ' || c == del:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			b = append(b, '\\', c)
		}
		i++
		from = i
	}
	return append(append(b, text[from:]...), '"'), exact
}

// AppendValue appends v. Dimensions become an array; pointers, NaN and the
// infinities become strings.
func AppendValue(b []byte, v record.Value) (_ []byte, exact bool) {
	switch v.Type() {
	case record.TypeInt:
		b = strconv.AppendInt(b, v.Int(), 10)
	case record.TypeUint:
		b = strconv.AppendUint(b, v.Uint(), 10)
	case record.TypeBool:
		b = strconv.AppendBool(b, v.Bool())
	case record.TypePointer:
		b = append(strconv.AppendUint(append(b, `"0x`...), v.Uint(), 16), '"')
	case record.TypeDim3:
		x, y, z := v.Dim3()
		b = strconv.AppendUint(append(b, '['), uint64(x), 10)
		b = strconv.AppendUint(append(b, ','), uint64(y), 10)
		b = append(strconv.AppendUint(append(b, ','), uint64(z), 10), ']')
	case record.TypeFloat:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return strconv.AppendFloat(b, f, 'g', -1, 64), true
		}
		return AppendString(b, v.String())
	case record.TypeString:
		return AppendString(b, v.String())
	default:
		b = append(b, "null"...)
	}
	return b, true
}

// Repeated reports whether an argument before the i'th has its name, which an
// object can hold only once.
func Repeated(args []record.Arg, i int) bool {
	for j := range args[:i] {
		if args[j].Name == args[i].Name {
			return true
		}
	}
	return false
}
