package jsonstream

import (
	"math"
	"strconv"

	"github.com/valyala/fastjson"
)

// Text returns a string's contents, or any other value as JSON appended to
// scratch. Tools disagree on whether numbers are quoted, and this reads both.
// A missing value gives nil.
func Text(scratch []byte, v *fastjson.Value) []byte {
	if v == nil {
		return nil
	}
	if v.Type() == fastjson.TypeString {
		return v.GetStringBytes()
	}
	return v.MarshalTo(scratch)
}

// String returns the string at the path of keys, or "".
func String(v *fastjson.Value, keys ...string) string { return string(v.GetStringBytes(keys...)) }

// Int returns the whole number at the path of keys, quoted or not, or 0.
func Int(v *fastjson.Value, keys ...string) int64 {
	if v = v.Get(keys...); v == nil {
		return 0
	}
	if n, err := v.Uint64(); err == nil { // handles use all 64 bits
		return int64(n)
	}
	n, _ := Fixed(Text(nil, v), 0)
	return n
}

// Fixed reads a decimal number times 10^places, exactly: a float64 cannot
// hold microseconds since 1970 as nanoseconds. Further digits are rounded.
func Fixed(text []byte, places int) (int64, bool) {
	digits, sign := text, int64(1)
	if len(digits) > 0 && digits[0] == '-' {
		digits, sign = digits[1:], -1
	}
	var n, round int64
	owed, fraction, seen := places, false, false
	for _, c := range digits {
		switch {
		case c == '.' && !fraction:
			fraction = true
		case c == 'e' || c == 'E':
			f, err := strconv.ParseFloat(string(text), 64)
			f = math.Round(f * math.Pow10(places))
			return int64(f), err == nil && math.Abs(f) < math.MaxInt64
		case c < '0' || c > '9':
			return 0, false
		case fraction && owed <= 0:
			if owed == 0 && c >= '5' {
				round = 1
			}
			owed, seen = -1, true
		case n >= math.MaxInt64/10:
			return 0, false
		default:
			n, seen = n*10+int64(c-'0'), true
			if fraction {
				owed--
			}
		}
	}
	for ; owed > 0; owed-- {
		if n >= math.MaxInt64/10 {
			return 0, false
		}
		n *= 10
	}
	return sign * (n + round), seen
}
