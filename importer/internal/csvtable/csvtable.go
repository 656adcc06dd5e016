// Package csvtable reads a CSV table by its header, as a profiler wrote it or
// as a spreadsheet saved it again.
package csvtable

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxRow is the limit on the size of a row.
const MaxRow = 1 << 20

// maxTitle is how many lines may come before the header.
const maxTitle = 50

// Header matches the header of any table that holds a trace.
var Header = regexp.MustCompile(`(?i)(^|[,;|\t])[" ]*(start.?timestamp|beginns|logical.node.id|kernel.?name)[" ]*([,;|\t\r\n]|$)`)

// A Table is a cursor over rows. It is a build.Row whose column names are in
// lower case, with "_" for spaces.
type Table struct {
	// Columns has the header as it was written.
	Columns []string

	in     *budget
	csv    *csv.Reader
	index  map[string]int
	cells  []string
	before int // lines up to and including the header
	err    error
}

// A budget refuses to read on once one row has taken too much.
type budget struct {
	io.Reader
	left  int
	last  byte
	total int64
	ended bool
}

func (b *budget) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, fmt.Errorf("a row is over the limit of %d MiB; look for a quote that is not closed", MaxRow>>20)
	}
	n, err := b.Reader.Read(p)
	if n > 0 {
		b.left, b.last, b.total = b.left-n, p[n-1], b.total+int64(n)
	}
	b.ended = err != nil
	return n, err
}

// oldMacLines turns a lone carriage return into a newline.
type oldMacLines struct{ io.Reader }

func (r oldMacLines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

// Open finds the header and the separator.
func Open(src io.Reader) (*Table, error) {
	lines := bufio.NewReaderSize(src, 64<<10)
	if head, _ := lines.Peek(lines.Size()); slices.Contains(head, '\r') && !slices.Contains(head, '\n') {
		lines = bufio.NewReaderSize(oldMacLines{lines}, lines.Size())
	}
	t := &Table{index: map[string]int{}, in: &budget{Reader: lines, last: '\n'}}
	var header string
	for !Header.MatchString(header) {
		line, err := lines.ReadSlice('\n')
		if t.before++; t.before > maxTitle || len(line) == 0 && err != nil {
			return nil, errors.New("the CSV has no header row with Start_Timestamp or BeginNs near its top; give the file as the profiler wrote it")
		}
		header = string(line)
	}
	comma := slices.MaxFunc([]rune{',', ';', '\t', '|'}, func(a, b rune) int {
		return strings.Count(header, string(a)) - strings.Count(header, string(b))
	})
	newReader := func(r io.Reader) *csv.Reader {
		c := csv.NewReader(r)
		c.Comma, c.FieldsPerRecord, c.LazyQuotes, c.TrimLeadingSpace = comma, -1, true, comma != '\t'
		return c
	}
	var err error
	if t.Columns, err = newReader(strings.NewReader(header)).Read(); err != nil {
		return nil, fmt.Errorf("the header is malformed: %w", err)
	}
	t.Columns = trimEmpty(t.Columns)
	for i, name := range t.Columns {
		if _, twice := t.index[Key(name)]; twice && Key(name) != "" {
			return nil, fmt.Errorf("the header has the column %.40q twice; remove one", name)
		}
		t.index[Key(name)] = i
	}
	t.csv = newReader(t.in)
	t.csv.ReuseRecord = true
	return t, nil
}

// Key returns the name by which a Table knows a column.
func Key(column string) string {
	return strings.ReplaceAll(strings.ToLower(strings.Trim(column, "\" \u00a0")), " ", "_")
}

func trimEmpty(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// Line returns the number of the current row's first line.
func (t *Table) Line() int {
	line, _ := t.csv.FieldPos(0)
	return t.before + line
}

// Each calls f at each row. A last row that was cut short gives
// io.ErrUnexpectedEOF.
func (t *Table) Each(f func() error) error {
	for {
		t.in.left = MaxRow
		cells, err := t.csv.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		filled := trimEmpty(cells)
		if len(filled) == 0 && t.Cut() && t.in.last == '"' && len(cells) == 1 {
			return io.ErrUnexpectedEOF
		}
		if len(filled) == 0 || slices.Equal(filled, t.Columns) || len(filled) == 1 && strings.HasPrefix(filled[0], "#") {
			continue
		}
		t.cells = cells
		switch {
		case len(cells) < len(t.Columns) && t.Cut():
			return io.ErrUnexpectedEOF
		case len(cells) < len(t.Columns) || len(filled) > len(t.Columns):
			return fmt.Errorf("line %d has %d cells and the header has %d; remove the line, or quote any name that holds the separator", t.Line(), len(cells), len(t.Columns))
		}
		if err := f(); err != nil {
			return err
		}
		if t.err != nil {
			return t.err
		}
	}
}

// Cut reports whether the current row is the last and lacks its newline.
func (t *Table) Cut() bool {
	return t.in.ended && t.in.last != '\n' && t.csv.InputOffset() == t.in.total
}

// CheckSpan reports why the row is not an event with a name and two times.
func (t *Table) CheckSpan(nameColumn, startColumn, endColumn string) error {
	start, end := t.Int(startColumn), t.Int(endColumn)
	missing := !t.Has(startColumn) || !t.Has(endColumn)
	switch {
	case t.Cut() && (missing || end < start/2): // it has lost digits
		return io.ErrUnexpectedEOF
	case missing && t.err == nil:
		return fmt.Errorf("line %d lacks %s or %s; remove the line", t.Line(), startColumn, endColumn)
	case !t.Has(nameColumn) && t.HasColumn(nameColumn):
		return fmt.Errorf("line %d lacks %s; if it is a total, remove it", t.Line(), nameColumn)
	}
	return t.err
}

// HasColumn reports whether the header has the column.
func (t *Table) HasColumn(column string) bool {
	_, ok := t.index[column]
	return ok
}

// Has reports whether the current row has something in the column.
func (t *Table) Has(column string) bool { return t.Text(column) != "" }

// Text returns a cell, which shares its memory with the whole row.
func (t *Table) Text(column string) string {
	i, ok := t.index[column]
	if !ok {
		return ""
	}
	text := strings.TrimSpace(t.cells[i])
	if len(text) > 1 && text[0] == '\'' && strings.IndexByte("=+-@\t\r", text[1]) >= 0 { // it kept a formula from running
		return text[1:]
	}
	return text
}

var (
	labelled     = regexp.MustCompile(`^(?i:agent|gpu|cpu|queue|stream) ?(\d+)$`)
	zeroFraction = regexp.MustCompile(`^(-?\d+)[.,]0{1,2}$`)
	// "1.234" might be a fraction; it is not accepted.
	grouped  = regexp.MustCompile(`^(\d{1,3}(?:(?:[, '’\x{a0}\x{202f}]\d{3})+|(?:\.\d{3}){2,}))(?:[.,]0{1,2})?$`)
	exponent = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	digits   = regexp.MustCompile(`\d+`)
)

// Int returns a cell as a whole number. One that is not ends Each with an error.
func (t *Table) Int(column string) int64 {
	text := t.Text(column)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil || text == "" {
		return n
	}
	plain, base := text, 10
	if hex, ok := strings.CutPrefix(text, "0x"); ok {
		plain, base = hex, 16
	} else if m := labelled.FindStringSubmatch(text); m != nil {
		plain = m[1]
	} else if m := zeroFraction.FindStringSubmatch(text); m != nil {
		plain = m[1]
	} else if m := exponent.FindStringSubmatch(text); m != nil {
		// Spreadsheets show six digits of a long number. Up to two may be absent
		// here, as zeros, or any of a number too short to have been rounded.
		power, _ := strconv.Atoi(m[3])
		if zeros := power - len(m[2]); zeros >= 0 && (zeros <= 2 || power < 6) {
			plain = m[1] + m[2] + strings.Repeat("0", zeros)
		}
	} else if m := grouped.FindStringSubmatch(text); m != nil {
		plain = strings.Join(digits.FindAllString(m[1], -1), "")
	}
	n, err := strconv.ParseUint(plain, base, 64)
	if err != nil && t.err == nil {
		cause := "is not a whole number; correct it"
		if strings.Contains(strings.ToLower(text), "e+") {
			cause = "has been rounded by a spreadsheet; use the file as the profiler wrote it"
		}
		t.err = fmt.Errorf("line %d: %s is %.40q, which %s", t.Line(), t.Columns[t.index[column]], text, cause)
	}
	return int64(n)
}

// Float returns a cell as a number, and whether it is one.
func (t *Table) Float(column string) (float64, bool) {
	v, err := strconv.ParseFloat(strings.Replace(t.Text(column), ",", ".", 1), 64)
	return v, err == nil
}
