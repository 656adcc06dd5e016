package counters

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"slices"
	"strconv"
)

// A spread is how a count is spread over the places that it was counted in.
type spread struct{ places, sum, least, most float64 }

func (s *spread) add(other spread) {
	if s.places == 0 {
		*s = other
		return
	}
	*s = spread{s.places + other.places, s.sum + other.sum, min(s.least, other.least), max(s.most, other.most)}
}

// A total is one event's count over a kernel. An instance of a block may be
// sampled once in each shader engine. rocprofiler-sdk's expressions reduce over
// those samples, and rocprof's over the instances.
type total struct{ samples, instances spread }

var reductions = map[string]func(spread) float64{
	"sum": func(s spread) float64 { return s.sum },
	"min": func(s spread) float64 { return s.least },
	"max": func(s spread) float64 { return s.most },
	"avr": func(s spread) float64 { return s.sum / s.places },
}

var operators = map[token.Token]func(a, b float64) float64{
	token.ADD: func(a, b float64) float64 { return a + b },
	token.SUB: func(a, b float64) float64 { return a - b },
	token.MUL: func(a, b float64) float64 { return a * b },
	token.QUO: func(a, b float64) float64 {
		if b == 0 {
			return math.NaN() // and not an infinity, which a later division would turn into a plausible 0
		}
		return a / b
	},
}

// A formula gives a value, or NaN where there is none.
type formula func(map[event]*total) float64

// A metric is a counter, or a value derived from counters.
type metric struct {
	name   string
	events []event
	value  formula
}

// A compiler turns a name into a metric. ROCm's expressions are also Go's.
type compiler struct {
	catalog   Catalog
	constants map[string]float64
	events    []event
	terms     int
}

func (c Catalog) metric(name string, constants map[string]float64) (metric, error) {
	cc := &compiler{catalog: c, constants: constants}
	value, err := cc.name(name)
	if err == nil && len(cc.events) == 0 {
		err = errors.New("it is a constant")
	}
	return metric{name, cc.events, value}, err
}

func (c *compiler) name(name string) (formula, error) {
	d, defined := c.catalog[name]
	switch value, constant := c.constants[name]; {
	case constant:
		return func(map[event]*total) float64 { return value }, nil
	case !defined:
		return nil, fmt.Errorf("%s is not defined", name)
	case d.expression == "":
		return c.reduce(d.event, reductions["sum"], false), nil
	}
	tree, err := parser.ParseExpr(d.expression)
	if err != nil {
		return nil, unsupported(d.expression)
	}
	return c.expression(tree, d.expression)
}

func unsupported(expression string) error {
	return fmt.Errorf("gotrace cannot work out %.120q", expression)
}

func identifier(tree ast.Expr) string {
	if x, ok := tree.(*ast.Ident); ok {
		return x.Name
	}
	return ""
}

func (c *compiler) expression(tree ast.Expr, text string) (formula, error) {
	const mostTerms = 2000
	if c.terms++; c.terms > mostTerms {
		return nil, errors.New("its definition is circular")
	}
	switch x := tree.(type) {
	case *ast.ParenExpr:
		return c.expression(x.X, text)
	case *ast.Ident:
		return c.name(x.Name)
	case *ast.BasicLit:
		if value, err := strconv.ParseFloat(x.Value, 64); err == nil {
			return func(map[event]*total) float64 { return value }, nil
		}
	case *ast.BinaryExpr:
		if operator := operators[x.Op]; operator != nil {
			a, err := c.expression(x.X, text)
			if err != nil {
				return nil, err
			}
			b, err := c.expression(x.Y, text)
			return func(totals map[event]*total) float64 { return operator(a(totals), b(totals)) }, err
		}
	case *ast.CallExpr:
		if len(x.Args) != 2 {
			break
		}
		// It is reduce(COUNTER, max), or rocprof's max(COUNTER, INSTANCES).
		how, byInstance := identifier(x.Fun), true
		if how == "reduce" {
			how, byInstance = identifier(x.Args[1]), false
		}
		if d := c.catalog[identifier(x.Args[0])]; d.block != "" && reductions[how] != nil {
			return c.reduce(d.event, reductions[how], byInstance), nil
		}
	}
	return nil, unsupported(text)
}

func (c *compiler) reduce(e event, reduction func(spread) float64, byInstance bool) formula {
	if !slices.Contains(c.events, e) {
		c.events = append(c.events, e)
	}
	return func(totals map[event]*total) float64 {
		switch t := totals[e]; {
		case t == nil:
			return math.NaN()
		case byInstance:
			return reduction(t.instances)
		default:
			return reduction(t.samples)
		}
	}
}
