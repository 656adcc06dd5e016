// Package report presents the results of analyses as text, Markdown, JSON
// and HTML. Whatever came from a trace is shown as text in each.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Style is how a Document is written.
type Style int

// The styles.
const (
	Plain Style = iota
	Colour
	Markdown
)

// StyleOf returns Colour for a terminal that wants it, and otherwise Plain.
func StyleOf(w io.Writer) Style {
	if isTerminal(w) && os.Getenv("NO_COLOR") == "" {
		return Colour
	}
	return Plain
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// A tone is how much a line should stand out; its value is the ANSI code.
type tone string

const (
	normal  tone = ""
	strong  tone = "1"
	faint   tone = "2"
	bad     tone = "1;31"
	good    tone = "1;32"
	caution tone = "33"
)

// A Document is a report that can be written in any Style. It holds raw text,
// which is escaped once, on the way out.
type Document struct{ blocks []block }

// A block is a heading, a line or a table.
type block struct {
	heading bool
	text    string
	tone    tone
	indent  int
	table   *table
}

// A table has a letter in align for each column: r for figures, l for words,
// and n for a name from the trace.
type table struct {
	align  string
	header []string
	rows   [][]string
}

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) dropFirstColumn() {
	t.align, t.header = t.align[1:], t.header[1:]
	for i, row := range t.rows {
		t.rows[i] = row[1:]
	}
}

func (d *Document) heading(tone tone, format string, args ...any) {
	d.blocks = append(d.blocks, block{heading: true, tone: tone, text: fmt.Sprintf(format, args...)})
}

func (d *Document) line(tone tone, format string, args ...any) {
	d.blocks = append(d.blocks, block{tone: tone, indent: 1, text: fmt.Sprintf(format, args...)})
}

// detail adds a line that belongs to the one before.
func (d *Document) detail(format string, args ...any) {
	d.blocks = append(d.blocks, block{indent: 2, text: fmt.Sprintf(format, args...)})
}

func (d *Document) table(align string, header ...string) *table {
	t := &table{align: align, header: header}
	d.blocks = append(d.blocks, block{table: t})
	return t
}

// Write writes the document.
func (d *Document) Write(w io.Writer, style Style) error {
	var out strings.Builder
	for i, b := range d.blocks {
		if b.table != nil && len(b.table.rows) == 0 {
			continue
		}
		if style == Markdown {
			b.markdown(&out, i > 0 && d.blocks[i-1].indent > 0)
		} else {
			b.plain(&out, style == Colour)
		}
	}
	_, err := io.WriteString(w, strings.TrimLeft(out.String(), "\n"))
	return err
}

func (b block) plain(out *strings.Builder, colour bool) {
	put := func(indent int, tone tone, text string) {
		if text = strings.TrimRight(text, " "); colour && tone != normal {
			text = "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
		}
		out.WriteString(strings.Repeat("  ", indent) + text + "\n")
	}
	if b.table == nil {
		if b.heading {
			out.WriteByte('\n')
		}
		put(b.indent, b.tone, Printable(b.text))
		return
	}
	t := b.table
	all := append([][]string{t.header}, t.rows...)
	widths := make([]int, len(t.align))
	for _, row := range all {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(Printable(cell)))
		}
	}
	for n, row := range all {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = runewidth.FillRight(Printable(cell), widths[i]); t.align[i] == 'r' {
				cells[i] = runewidth.FillLeft(Printable(cell), widths[i])
			}
		}
		if n == 0 {
			put(1, faint, strings.Join(cells, "  "))
		} else {
			put(1, normal, strings.Join(cells, "  "))
		}
	}
}

func (b block) markdown(out *strings.Builder, inList bool) {
	switch t := b.table; {
	case b.heading:
		fmt.Fprintf(out, "\n### %s\n", markdownText(b.text))
	case t == nil:
		indent := strings.Repeat("  ", max(b.indent-1, 0))
		if !inList {
			indent = "\n"
		}
		fmt.Fprintf(out, "%s- %s\n", indent, markdownText(b.text))
	default:
		out.WriteString("\n| " + strings.Join(t.header, " | ") + " |\n")
		out.WriteString(strings.NewReplacer("r", "|--:", "l", "|:--", "n", "|:--").Replace(t.align) + "|\n")
		for _, row := range t.rows {
			for i, cell := range row {
				if t.align[i] == 'n' {
					out.WriteString("| " + markdownName(cell) + " ")
				} else {
					out.WriteString("| " + markdownText(cell) + " ")
				}
			}
			out.WriteString("|\n")
		}
	}
}

// markdownEscaper disarms markup, HTML and what code hosts make of bare
// addresses, mentions and issue numbers. A word joiner breaks the last three,
// which are found after escapes are removed.
var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", `*`, `\*`, `_`, `\_`, `[`, `\[`, `]`, `\]`, `|`, `\|`, `~`, `\~`, `$`, `\$`,
	`<`, `&lt;`, `>`, `&gt;`, `&`, `&amp;`,
	`@`, `@&#8288;`, `#`, `#&#8288;`, `://`, `:&#8288;//`, `www.`, `www&#8288;.`,
)

func markdownText(text string) string { return markdownEscaper.Replace(Printable(text)) }

// markdownName shows a name as code, unless it could end the span or the cell.
func markdownName(name string) string {
	if name = Printable(name); strings.TrimSpace(name) == "" || strings.ContainsAny(name, "`|\\<") {
		return markdownText(name)
	}
	return "`" + name + "`"
}

// Printable replaces what a terminal would act on, or could not show, with
// escapes such as \x1b.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// JSON writes a result as indented JSON.
func JSON(w io.Writer, result any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(result)
}
