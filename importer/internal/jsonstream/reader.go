// Package jsonstream walks a JSON document of any size in bounded memory. It
// only finds where values begin and end; fastjson parses them, a few
// kilobytes at a time.
//
// Like fastjson it accepts what real tracers write and the standard forbids:
// inf and nan, control characters in strings, and invalid UTF-8.
package jsonstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/valyala/fastjson"
)

// Limits on one parsed value, such as one event. Together they bound the
// parser's memory, at about 100 bytes an item.
const (
	MaxValue = 8 << 20
	MaxItems = 200_000
	MaxDepth = fastjson.MaxDepth
)

const (
	readSize = 256 << 10
	// A batch's parsed form, several times its size, should stay in the cache.
	batchSize = 16 << 10
	// The parser keeps every slice that it has grown, so it is replaced after
	// this much input.
	parserLife = 16 << 20
)

// ErrUnclosed is the io.ErrUnexpectedEOF of an array that ends between two
// elements without its bracket.
var ErrUnclosed = fmt.Errorf("the array is not closed: %w", io.ErrUnexpectedEOF)

// A Reader reads one document. When the input ends early, its methods return
// an error that matches io.ErrUnexpectedEOF.
type Reader struct {
	src  io.Reader
	err  error // why src has no more
	buf  []byte
	pos  int   // the next unread byte of buf
	base int64 // how much input came before buf

	parser *fastjson.Parser
	parsed int // bytes given to parser
	batch  []byte
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader {
	return &Reader{src: src, parser: new(fastjson.Parser)}
}

// Errorf returns an error that names the current place in the input.
func (r *Reader) Errorf(format string, args ...any) error {
	return fmt.Errorf("JSON at byte %d: %w", r.base+int64(r.pos), fmt.Errorf(format, args...))
}

// fill makes n unread bytes available, and reports whether it could.
func (r *Reader) fill(n int) bool {
	for len(r.buf)-r.pos < n && r.err == nil {
		unread := r.buf[r.pos:]
		r.base += int64(r.pos)
		if need := n + readSize; cap(r.buf) < need {
			r.buf = make([]byte, 0, need+need/2)
		}
		r.buf, r.pos = append(r.buf[:0], unread...), 0
		for len(r.buf) < cap(r.buf) && r.err == nil {
			var got int
			got, r.err = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
			r.buf = r.buf[:len(r.buf)+got]
		}
	}
	return len(r.buf)-r.pos >= n
}

// ended is the error for input that ran out inside a value.
func (r *Reader) ended() error {
	if errors.Is(r.err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return r.err
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// Peek returns the first byte of what comes next, past any white space.
func (r *Reader) Peek() (byte, error) {
	for r.fill(1) {
		for ; r.pos < len(r.buf); r.pos++ {
			if c := r.buf[r.pos]; !isSpace(c) {
				return c, nil
			}
		}
	}
	return 0, r.ended()
}

// End checks that nothing follows the document, and that the source agrees
// that it is whole.
func (r *Reader) End() error {
	if _, err := r.Peek(); err == nil {
		return r.Errorf("more follows the end of the document; keep one trace in each file")
	}
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

func (r *Reader) expect(want byte) error {
	c, err := r.Peek()
	if err != nil {
		return err
	}
	if c != want {
		return r.Errorf("found %q where %q belongs; the file is damaged or is not a trace", c, want)
	}
	r.pos++
	return nil
}

// list calls item at each member of an object or an array. A comma may follow
// the last.
func (r *Reader) list(opener, closer byte, item func() error) error {
	if err := r.expect(opener); err != nil {
		return err
	}
	for needComma := false; ; needComma = !needComma {
		c, err := r.Peek()
		switch {
		case err != nil && opener == '[' && errors.Is(r.err, io.EOF):
			return ErrUnclosed
		case err != nil:
		case c == closer:
			r.pos++
			return nil
		case needComma:
			err = r.expect(',')
		default:
			err = item()
		}
		if err != nil {
			return err
		}
	}
}

// Members calls f with each key of an object. f must consume the value.
func (r *Reader) Members(f func(key string) error) error {
	return r.list('{', '}', func() error {
		if c, _ := r.Peek(); c != '"' {
			return r.expect('"')
		}
		v, err := r.Value()
		if err != nil {
			return err
		}
		key := string(v.GetStringBytes())
		if err := r.expect(':'); err != nil {
			return err
		}
		return f(key)
	})
}

// Items calls f at each element of an array. f must consume the element.
func (r *Reader) Items(f func() error) error { return r.list('[', ']', f) }

// Elements calls f with each element of an array. The value is valid until f
// returns, and f must not use the Reader except for Errorf.
func (r *Reader) Elements(f func(*fastjson.Value) error) error {
	var carefulUntil int64
	return r.Items(func() error {
		if at := r.base + int64(r.pos); at >= carefulUntil {
			if values := r.guessBatch(); values != nil {
				for _, v := range values {
					if err := f(v); err != nil {
						return err
					}
				}
				return nil
			}
			carefulUntil = at + batchSize
		}
		v, err := r.Value()
		if err != nil {
			return err
		}
		return f(v)
	})
}

// guessBatch parses many elements at once without first scanning for their
// ends. It cuts at the last "},{" in reach; if what comes before parses as an
// array, the cut was between two elements. Otherwise it returns nil.
func (r *Reader) guessBatch() []*fastjson.Value {
	r.fill(batchSize)
	text := r.buf[r.pos:min(r.pos+batchSize, len(r.buf))]
	for {
		open := bytes.LastIndexByte(text, '{')
		if open < 0 {
			return nil
		}
		text = bytes.TrimRight(text[:open], " \t\r\n")
		if before, ok := bytes.CutSuffix(text, []byte(",")); ok {
			if text = bytes.TrimRight(before, " \t\r\n"); bytes.HasSuffix(text, []byte("}")) {
				break
			}
		}
	}
	r.batch = append(append(append(r.batch[:0], '['), text...), ']')
	v, err := r.parse(r.batch)
	if err != nil {
		return nil
	}
	r.pos += len(text)
	return v.GetArray()
}

func (r *Reader) parse(text []byte) (*fastjson.Value, error) {
	if r.parsed += len(text); r.parsed > parserLife {
		r.parser, r.parsed = new(fastjson.Parser), 0
	}
	return r.parser.ParseBytes(text)
}

// Value parses the next value. It is valid until the Reader is next used.
func (r *Reader) Value() (*fastjson.Value, error) {
	n, err := r.measure(true)
	if err != nil {
		return nil, err
	}
	v, err := r.parse(r.buf[r.pos : r.pos+n])
	if err != nil {
		return nil, r.Errorf("the value that starts %q is malformed; the file is damaged", r.buf[r.pos:r.pos+min(n, 60)])
	}
	r.pos += n
	return v, nil
}

// Skip passes over the next value, which may be of any size.
func (r *Reader) Skip() error {
	n, err := r.measure(false)
	r.pos += n
	return err
}

// measure returns how many unread bytes the next value takes. Unless keep is
// set, it consumes what it has passed whenever it needs more input.
func (r *Reader) measure(keep bool) (int, error) {
	if _, err := r.Peek(); err != nil {
		return 0, err
	}
	var depth, items int
	var quoted, escaped bool
	for n := 0; ; n++ {
		if r.pos+n == len(r.buf) {
			if !keep {
				r.pos, n = r.pos+n-1, 1
			}
			if !r.fill(n + 1) {
				return 0, r.ended()
			}
		}
		if keep && (n > MaxValue || items > MaxItems) {
			return 0, r.Errorf("one event or string is over the limit of %d MiB or %d items; shorten or remove it", MaxValue>>20, MaxItems)
		}
		switch c := r.buf[r.pos+n]; {
		case escaped:
			escaped = false
		case quoted:
			escaped, quoted = c == '\\', c != '"'
			if !quoted && depth == 0 {
				return n + 1, nil
			}
		case c == '"':
			quoted = true
		case c == '{' || c == '[':
			items++
			if depth++; depth > MaxDepth {
				return 0, r.Errorf("values are nested deeper than the limit of %d; the file is damaged or is not a trace", MaxDepth)
			}
		case depth == 0 && (c == ',' || c == '}' || c == ']' || isSpace(c)):
			if n == 0 {
				return 0, r.Errorf("found %q where a value belongs; the file is damaged", c)
			}
			return n, nil
		case c == ',':
			items++
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return n + 1, nil
			}
		}
	}
}
