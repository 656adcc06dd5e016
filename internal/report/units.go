package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

type number interface{ ~int | ~int64 | ~float64 }

// scaled gives three significant digits in the largest unit that fits.
func scaled(v float64, units ...string) string {
	i := 0
	for ; math.Abs(v) >= 999.5 && i < len(units)-1; i++ {
		v /= 1000
	}
	decimals := 0
	if size := math.Abs(v); i > 0 && size < 9.995 {
		decimals = 2
	} else if i > 0 && size < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + " " + units[i]
}

func duration[T number](ns T) string { return scaled(float64(ns), "ns", "µs", "ms", "s") }

func size[T number](bytes T) string { return scaled(float64(bytes), "B", "kB", "MB", "GB", "TB") }

// count keeps two decimals of a mean that is not whole.
func count[T number](n T) string { return humanize.Commaf(math.Round(float64(n)*100) / 100) }

func plural[T number](n T, noun string) string {
	if n != 1 {
		noun = pluralOf(noun)
	}
	return count(n) + " " + noun
}

func pluralOf(noun string) string {
	switch {
	case strings.HasSuffix(noun, "ss"), strings.HasSuffix(noun, "ch"):
		return noun + "es"
	case strings.HasSuffix(noun, "py"):
		return strings.TrimSuffix(noun, "y") + "ies"
	}
	return noun + "s"
}

func percent(fraction float64) string {
	if p := math.Abs(fraction * 100); p < 0.05 && p > 0 {
		return "0.0%" // never with a minus
	} else if p < 9.95 && p > 0 {
		return fmt.Sprintf("%.1f%%", fraction*100)
	}
	return fmt.Sprintf("%.0f%%", fraction*100)
}

func share[T number](part, whole T) string {
	if whole == 0 {
		return "-"
	}
	return percent(float64(part) / float64(whole))
}

// signed puts a plus before a figure that has no minus.
func signed(figure string) string {
	if strings.HasPrefix(figure, "-") {
		return figure
	}
	return "+" + figure
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, p := range parts {
		if p != "" {
			kept = append(kept, p)
		}
	}
	return strings.Join(kept, separator)
}

// first returns up to n items, or all of them if n is 0.
func first[T any](list []T, n int) []T {
	if n > 0 && len(list) > n {
		return list[:n]
	}
	return list
}
