package counters

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unsafe"

	"gotrace/record/wire"
)

// registers is how many events each block can count at once. aqlprofile has
// the same numbers for gfx9, gfx10 and gfx11, and checks them again.
var registers = map[string]int{
	"CPC": 2, "CPF": 2, "GCEA": 2, "GCR": 2, "GDS": 4, "GL1A": 4, "GL1C": 4, "GL2A": 4, "GL2C": 4, "GRBM": 2, "GUS": 2,
	"SPI": 6, "SQ": 8, "SX": 4, "TA": 2, "TCA": 4, "TCC": 4, "TCP": 4, "TD": 2,
}

// A group is what one GPU counts in one pass.
type group struct {
	gpu     uint32
	events  []event
	metrics []metric
}

// take adds the metric if the blocks have registers left for it.
func (g *group) take(m metric) bool {
	events, used := slices.Clone(g.events), map[string]int{}
	for _, e := range m.events {
		if !slices.Contains(events, e) {
			events = append(events, e)
		}
	}
	for _, e := range events {
		if used[e.block]++; used[e.block] > registers[e.block] {
			return false
		}
	}
	g.events, g.metrics = events, append(g.metrics, m)
	return true
}

// countable returns the metric of that name, if the GPU can count it in one pass.
func (c Catalog) countable(name string, gpu GPU) (metric, error) {
	if _, ok := c[name]; !ok {
		remedy := "'gotrace record --counters list' shows those that it has"
		for _, other := range slices.Sorted(maps.Keys(c)) {
			if strings.EqualFold(other, name) || strings.EqualFold(other+"_sum", name) {
				remedy = "try " + other
			}
		}
		return metric{}, fmt.Errorf("%s has no counter %q; %s", gpu.Arch, name, remedy)
	}
	m, err := c.metric(name, gpu.constants)
	if err == nil && !new(group).take(m) {
		err = fmt.Errorf("its %d counters cannot be counted in one pass", len(m.events))
	}
	if err != nil {
		return m, fmt.Errorf("%s cannot be counted on %s: %w; choose another from 'gotrace record --counters list'", name, gpu.Arch, err)
	}
	return m, nil
}

// An Offer is something that a GPU can count.
type Offer struct {
	Name, Description string
	Block             string // "" for a derived metric
}

// Offers lists what the GPU can count, by name.
func (c Catalog) Offers(gpu GPU) (offers []Offer) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if _, err := c.countable(name, gpu); err == nil {
			offers = append(offers, Offer{name, c[name].description, c[name].block})
		}
	}
	return offers
}

// A Plan is what each GPU counts. A GPU's groups take turns over a kernel's launches.
type Plan struct{ groups []*group }

// Add has a GPU count those names, and returns in how many groups. All that one
// metric needs is in one group, so a value never mixes two launches.
func (p *Plan) Add(gpu GPU, catalog Catalog, names []string) (int, error) {
	var groups []*group
	for i, name := range names {
		m, err := catalog.countable(name, gpu)
		if err != nil {
			return 0, err
		}
		if !slices.Contains(names[:i], name) && !slices.ContainsFunc(groups, func(g *group) bool { return g.take(m) }) {
			groups = append(groups, &group{gpu.id, m.events, []metric{m}})
		}
	}
	p.groups = append(p.groups, groups...)
	return len(groups), nil
}

// String returns the plan as the agent reads it: each group as "GPU BLOCK EVENT BLOCK EVENT;".
func (p *Plan) String() string {
	var text strings.Builder
	for _, g := range p.groups {
		fmt.Fprint(&text, g.gpu)
		for _, e := range g.events {
			fmt.Fprintf(&text, " %s %d", e.block, e.number)
		}
		text.WriteByte(';')
	}
	return text.String()
}

// A Value is what a counter or a metric came to over one kernel.
type Value struct {
	Name  string
	Value float64
}

// Values works out a group's metrics from the agent's list of [wire.Tally]. It
// leaves out those that have no value, as a rate of nothing has none. ok is
// false if the agent cannot have sent that.
func (p *Plan) Values(number uint32, tallies []byte) (values []Value, ok bool) {
	if number >= uint32(len(p.groups)) {
		return nil, false
	}
	g, totals := p.groups[number], map[event]*total{}
	for b := range slices.Chunk(tallies, int(unsafe.Sizeof(wire.Tally{}))) {
		view := wire.View[wire.Tally](b)
		if view == nil {
			return nil, false
		}
		t := *view
		if int(t.Event) >= len(g.events) || t.Samples == 0 {
			return nil, false
		}
		e, sum := g.events[t.Event], float64(t.Sum)
		if totals[e] == nil {
			totals[e] = new(total)
		}
		totals[e].samples.add(spread{float64(t.Samples), sum, float64(t.Least), float64(t.Most)})
		totals[e].instances.add(spread{1, sum, sum, sum})
	}
	for _, m := range g.metrics {
		if value := m.value(totals); !math.IsNaN(value) && !math.IsInf(value, 0) {
			values = append(values, Value{m.name, value})
		}
	}
	return values, len(totals) == len(g.events)
}
