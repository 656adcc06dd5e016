// Package counters knows AMD's hardware counters: which a GPU has, which can be
// counted together, and how metrics derive from them. Its part of the agent,
// in csrc, has AMD's aqlprofile library count them around each kernel.
//
// It is private to the agent and the recorder, and not part of the promised API.
package counters

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An event is something that each instance of a hardware block can count.
type event struct {
	block  string
	number uint64
}

// A definition is an event, or else an expression.
type definition struct {
	event
	expression, description string
}

// A Catalog is the counters and metrics of one kind of GPU, by name.
type Catalog map[string]definition

//go:embed builtin.txt
var builtin string

func builtinCatalog(arch string) Catalog {
	catalog := Catalog{}
	var name, description string
	for line := range strings.Lines(builtin) {
		left, right, ok := strings.Cut(strings.TrimSpace(line), " | ")
		switch {
		case !ok || line[0] == '#':
		case line[0] != '\t':
			name, description = left, right
		case slices.ContainsFunc(strings.Fields(left), func(family string) bool { return strings.HasPrefix(arch, family) }):
			if block, rest, _ := strings.Cut(right, " "); block == "=" {
				catalog.define(name, description, "", "", rest)
			} else {
				catalog.define(name, description, block, rest, "")
			}
		}
	}
	return catalog
}

// define passes over what it does not understand, such as a kind that a later ROCm adds.
func (c Catalog) define(name, description, block, number, expression string) {
	d := definition{expression: expression, description: strings.Join(strings.Fields(description), " ")}
	if n, err := strconv.ParseUint(number, 10, 32); err == nil && expression == "" {
		d.event = event{block, n}
	}
	if d.block != "" || d.expression != "" {
		c[name] = d
	}
}

// definitionFiles are where ROCm's releases keep their definitions, the newest first.
var definitionFiles = []string{
	"share/rocprofiler-sdk/config.yaml", "share/rocprofiler-sdk/counter_defs.yaml",
	"libexec/rocprofiler/counters/derived_counters.xml", "lib/rocprofiler/metrics.xml",
}

// LoadCatalog returns the built-in counters, overlaid with those of the first
// file that has any for the GPU, and that file's path. The file is named by
// own, or is in that folder, or else is under one of ROCm's roots.
func LoadCatalog(arch, own string, roots []string) (catalog Catalog, source string, err error) {
	var paths []string
	if info, err := os.Stat(own); err == nil && !info.IsDir() {
		paths = []string{own}
	}
	for _, file := range definitionFiles {
		if own != "" {
			paths = append(paths, filepath.Join(own, filepath.Base(file)))
		}
	}
	for _, root := range roots {
		for _, file := range definitionFiles {
			paths = append(paths, filepath.Join(root, file))
		}
	}
	catalog = builtinCatalog(arch)
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		theirs, err := readDefinitions(os.DirFS(filepath.Dir(path)), filepath.Base(path), arch)
		if err != nil {
			return nil, "", fmt.Errorf("cannot read the counter definitions in %s: %w; reinstall them, or set ROCPROFILER_METRICS_PATH to others", path, err)
		}
		if maps.Copy(catalog, theirs); len(theirs) > 0 {
			return catalog, path, nil
		}
	}
	return catalog, "", nil
}

func readDefinitions(folder fs.FS, name, arch string) (Catalog, error) {
	data, err := fs.ReadFile(folder, name)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(name) != ".xml" {
		return parseYAML(data, arch)
	}
	var included []byte
	for _, m := range xmlInclude.FindAllSubmatch(data, 8) {
		more, err := fs.ReadFile(folder, string(m[1]))
		if err != nil {
			return nil, err
		}
		included = append(included, more...)
	}
	return parseXML(string(included)+string(data), arch), nil
}

// parseYAML reads rocprofiler-sdk's definitions: a map by name in ROCm 6, and a list from ROCm 7.
func parseYAML(data []byte, arch string) (Catalog, error) {
	type variant struct {
		Architectures            []string
		Block, Event, Expression string
	}
	var file map[string]struct {
		Description   string
		Architectures map[string]variant
		Counters      []struct {
			Name, Description string
			Definitions       []variant
		}
	}
	// An entry of another shape is left out, and the rest are still read.
	var partly *yaml.TypeError
	if err := yaml.Unmarshal(data, &file); err != nil && (!errors.As(err, &partly) || len(file) == 0) {
		return nil, err
	}
	catalog := Catalog{}
	for name, entry := range file {
		for list, v := range entry.Architectures {
			if slices.Contains(strings.Split(list, "/"), arch) {
				catalog.define(name, entry.Description, v.Block, v.Event, v.Expression)
			}
		}
		for _, counter := range entry.Counters {
			for _, v := range counter.Definitions {
				if slices.Contains(v.Architectures, arch) {
					catalog.define(counter.Name, counter.Description, v.Block, v.Event, v.Expression)
				}
			}
		}
	}
	return catalog, nil
}

// rocprof's files only look like XML: values need no quotes, and # starts a comment or an include.
var (
	xmlInclude   = regexp.MustCompile(`(?m)^#include "([^"]+)"`)
	xmlTag       = regexp.MustCompile(`#.*|<(\w+)((?:"[^"]*"|[^">])*)>`)
	xmlAttribute = regexp.MustCompile(`(\w+)=(?:"([^"]*)"|(\S+))`)
)

// parseXML reads rocprof's definitions, in which a GPU's section inherits from others.
func parseXML(text, arch string) Catalog {
	sections, bases, section := map[string]Catalog{}, map[string][]string{}, ""
	for _, tag := range xmlTag.FindAllStringSubmatch(text, -1) {
		has := map[string]string{}
		for _, m := range xmlAttribute.FindAllStringSubmatch(tag[2], -1) {
			has[m[1]] = m[2] + m[3]
		}
		if tag[1] == "metric" && section != "" {
			sections[section].define(has["name"], has["descr"], has["block"], has["event"], has["expr"])
		} else if tag[1] != "metric" && tag[1] != "" {
			if section = tag[1]; sections[section] == nil {
				sections[section] = Catalog{}
			}
			bases[section] = append(bases[section], has["base"])
		}
	}
	catalog := Catalog{}
	var inherit func(name string)
	inherit = func(name string) {
		own := sections[name]
		if delete(sections, name); own != nil {
			for _, base := range bases[name] {
				inherit(base)
			}
			maps.Copy(catalog, own)
		}
	}
	if sections[arch] != nil {
		inherit("global")
		inherit(arch)
	}
	return catalog
}
