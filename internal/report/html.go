package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"gotrace/analysis/diff"
	"gotrace/analysis/summary"
)

//go:embed diff.html
var diffPage string

// Plots are plotWidth wide, with bars up to plotHeight; diff.html agrees.
const (
	plotWidth  = 360
	plotHeight = 60
	plotBins   = 45
	maxPlots   = 24
)

type htmlBlock struct {
	Text   string
	Header []string
	Rows   [][]string
}

// A figure is one name's plots: its total in each run, and its launches.
type figure struct {
	Title, Name, Caption string
	Runs, Launches       *plot
}

type plot struct {
	Low, High  string
	Base, Head []mark
}

type mark struct{ X, Y, Width, Height float64 }

// DiffHTML writes a comparison as one page that loads nothing and has no script.
func DiffHTML(w io.Writer, r *diff.Result) error {
	page := struct {
		Verdict diff.Verdict
		Title   string
		Blocks  []htmlBlock
		Figures []figure
	}{Verdict: r.Verdict}
	for _, b := range Diff(r, 200).blocks {
		switch {
		case b.heading:
			page.Title = Printable(b.text)
		case b.table == nil:
			page.Blocks = append(page.Blocks, htmlBlock{Text: Printable(b.text)})
		case len(b.table.rows) > 0:
			for _, row := range b.table.rows {
				for i := range row {
					row[i] = Printable(row[i])
				}
			}
			page.Blocks = append(page.Blocks, htmlBlock{Header: b.table.header, Rows: b.table.rows})
		}
	}
	totals := func(gated bool) {
		for _, t := range r.Times {
			if t.Gated == gated {
				page.Figures = append(page.Figures, figure{Title: t.Name, Caption: timeChange(t), Runs: dots(t.Base.RunNS, t.Head.RunNS)})
			}
		}
	}
	totals(true)
	short, plotted := changeNames(r), map[string]bool{}
	for _, c := range slices.Concat(r.Changes, r.Largest) {
		if r.Simulated || plotted[c.Name] || len(plotted) == maxPlots || c.Base.NS+c.Head.NS == 0 {
			continue
		}
		plotted[c.Name] = true
		caption := "did not stand out"
		if c.Kind != "" {
			caption = kindOf(c) + ": " + describeChange(c)
		}
		page.Figures = append(page.Figures, figure{
			Printable(short[c.Name]), Printable(c.Name), Printable(caption),
			dots(c.Base.RunNS, c.Head.RunNS), bars(c.Base.Launches, c.Head.Launches),
		})
	}
	totals(false)
	t, err := template.New("diff").Funcs(template.FuncMap{
		"f": func(v float64) string { return strings.TrimSuffix(fmt.Sprintf("%.1f", v), ".0") },
	}).Parse(diffPage)
	if err != nil {
		return err
	}
	return t.Execute(w, page)
}

// dots places each run on an axis that spans at least a tenth of its values,
// so that a trifling difference looks like one.
func dots(base, head []float64) *plot {
	all := slices.Concat(base, head)
	low, high := slices.Min(all), slices.Max(all)
	margin := max((high-low)/10, (high/10-(high-low))/2, 1)
	low, high = max(low-margin, 0), high+margin
	place := func(values []float64) (marks []mark) {
		for _, v := range values {
			marks = append(marks, mark{X: (v - low) / (high - low) * plotWidth})
		}
		return marks
	}
	return &plot{duration(low), duration(high), place(base), place(head)}
}

// bars draws each side's durations on one logarithmic axis.
func bars(base, head []summary.Bucket) *plot {
	low, high := math.Inf(1), math.Inf(-1)
	at := func(b summary.Bucket) float64 { return math.Log(float64(max(b.NS, 1))) }
	for _, b := range slices.Concat(base, head) {
		low, high = min(low, at(b)), max(high, at(b))
	}
	if low > high {
		return nil
	}
	// A bin is no narrower than the summary's buckets, or some would stay empty.
	const leastSpan = plotBins / 32.0
	margin := max(leastSpan-(high-low), 0.1) / 2
	low, high = low-margin, high+margin
	draw := func(buckets []summary.Bucket) (marks []mark) {
		var bins [plotBins]float64
		for _, b := range buckets {
			bins[int((at(b)-low)/(high-low)*plotBins)] += float64(b.Count)
		}
		tallest := slices.Max(bins[:])
		for i, n := range bins {
			if n > 0 {
				height := max(n/tallest*plotHeight, 1.5)
				marks = append(marks, mark{float64(i) * plotWidth / plotBins, plotHeight - height, plotWidth/plotBins - 1, height})
			}
		}
		return marks
	}
	return &plot{duration(math.Exp(low)), duration(math.Exp(high)), draw(base), draw(head)}
}
