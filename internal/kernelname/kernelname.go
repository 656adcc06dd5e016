// Package kernelname shortens and classifies the names of GPU kernels.
package kernelname

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/ianlancetaylor/demangle"
)

// IsCollective reports whether a kernel communicates with other ranks, and so
// spends much of its time waiting for them.
func IsCollective(name string) bool {
	base := baseName(name)
	for _, word := range []string{"nccl", "rccl", "msccl", "cross_device_reduce"} {
		if strings.Contains(base, word) {
			return true
		}
	}
	return false
}

func baseName(name string) string {
	name = strings.ReplaceAll(name, "(anonymous namespace)::", "")
	if i := strings.IndexAny(name, "<("); i >= 0 {
		return name[:i]
	}
	return name
}

var tritonNumber = regexp.MustCompile(`^(triton_\w*?)_?\d+$`)

// TritonStem returns a generated Triton kernel's name without the trailing
// number, which changes whenever the graph around it does.
func TritonStem(name string) (stem string, ok bool) {
	if m := tritonNumber.FindStringSubmatch(name); m != nil {
		return m[1], true
	}
	return name, false
}

var (
	decoration = regexp.MustCompile(`( \[clone \.kd\]|\.kd)$`)
	namespace  = regexp.MustCompile(`(\(anonymous namespace\)|\w+)::`)
	identifier = regexp.MustCompile(`[A-Za-z_]\w*`)
	tensile    = regexp.MustCompile(`^(C[a-z]+_A[a-z]+_B[a-z]+_[A-Z0-9]+)_.*?(MT\d+x\d+x\d+)`)
	// Template arguments that say nothing about what a kernel computes.
	plumbing = regexp.MustCompile(`^(gpu_kernel\w*|TensorIterator\w*|TensorList\w*|operator|lambda|auto|const|unsigned|signed|array|Array|` +
		`char|short|int|long|float|double|bool|true|false|u|ul|l|BFloat16|Half|ReduceOp|func_wrapper_t|[AB]?UnaryFunctor|BinaryFunctor|` +
		`\w*OffsetCalculator|\w+With(out)?Cast|OpaqueType)$`)
)

// Plain returns a kernel's name without the quotes and the suffix that some
// recorders add, so that it is the same from each.
func Plain(name string) string {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		name = name[1 : len(name)-1]
	}
	if strings.HasSuffix(name, ".kd") || strings.HasSuffix(name, ".kd]") {
		return decoration.ReplaceAllString(name, "")
	}
	return name
}

// Short returns a readable form of a kernel's name, of at most width
// characters: no return type, namespaces or parameters, and of long template
// arguments only the telling ones.
func Short(name string, width int) string {
	const longestParsed = 1 << 14
	short := Plain(name[:min(len(name), longestParsed)])
	if strings.HasPrefix(short, "_Z") {
		short = demangle.Filter(short, demangle.MaxLength(14))
	}
	if m := tensile.FindStringSubmatch(short); m != nil {
		return Clip(m[1]+"…"+m[2], width)
	}
	short = strings.ReplaceAll(strings.TrimPrefix(short, "void "), "(anonymous namespace)::", "")
	short = function(short)
	if utf8.RuneCountInString(short) > width {
		short = namespace.ReplaceAllString(short, "")
	}
	if base, arguments, ok := strings.Cut(short, "<"); ok && utf8.RuneCountInString(short) > width {
		short = base + "<…>"
		for _, word := range identifier.FindAllString(arguments, 64) {
			if !plumbing.MatchString(word) {
				short = base + "<" + word + "…>"
				break
			}
		}
	}
	if short == "" {
		short = name
	}
	return Clip(short, width)
}

// function cuts the return type and the parameters off a C++ signature. Other
// names stay as they are.
func function(name string) string {
	if !strings.HasSuffix(name, ")") {
		return name
	}
	var start, angles, parentheses int
	for i, c := range name {
		switch {
		case c == '(' && angles == 0 && i > 0 && name[i-1] != ' ':
			return name[start:i]
		case c == '(':
			parentheses++
		case c == ')':
			parentheses--
		case parentheses > 0: // in here, < and > may be operators
		case c == '<':
			angles++
		case c == '>':
			angles--
		case c == ' ' && angles == 0:
			start = i + 1
		}
	}
	return name
}

// Clip cuts text to at most width characters.
func Clip(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text[:min(len(text), utf8.UTFMax*width)])[:width-1]) + "…"
}

// Distinct maps names to short forms that differ whenever the names do. Those
// that would be the same get a tag that depends only on the full name.
func Distinct(names []string, width int) map[string]string {
	short, users := map[string]string{}, map[string]int{}
	for _, name := range names {
		if _, ok := short[name]; !ok {
			short[name] = Short(name, width)
			users[short[name]]++
		}
	}
	taken := map[string]bool{}
	for _, name := range names {
		if users[short[name]] < 2 {
			continue
		}
		h := fnv.New64a()
		h.Write([]byte(name))
		tag := fmt.Sprintf("%016x", h.Sum64()*0x9e3779b97f4a7c15)
		tagged := Clip(short[name], width-6) + " #" + tag[:4]
		if taken[tagged] {
			tagged += tag[4:]
		}
		short[name], taken[tagged] = tagged, true
	}
	return short
}
