package importer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"gotrace/importer/internal/csvtable"
)

// A format is a kind of file. Of several files from one rocprofv3 or rocprof
// run, the one whose format comes first here holds the most.
type format int

const (
	sqlite format = iota
	rocprofv3JSON
	chromeJSON
	csvTable
	perfetto
	otherJSON
	unknown
)

var (
	looksLikeJSON   = regexp.MustCompile(`^\s*(\{\s*("|\}|$)|\[\s*([\[{\]]|$))`)
	looksLikeChrome = regexp.MustCompile(`"(traceEvents|ph|schemaVersion|deviceProperties|distributedInfo)"\s*:`)
)

// detect tells a file's format from its first bytes.
func detect(head []byte) format {
	switch {
	case bytes.HasPrefix(head, []byte("SQLite format 3\x00")):
		return sqlite
	case isPerfetto(head):
		return perfetto
	case !looksLikeJSON.Match(head):
		if csvtable.Header.Match(head[:min(len(head), 8<<10)]) {
			return csvTable
		}
		return unknown
	case bytes.Contains(head[:min(len(head), 256)], []byte(`"rocprofiler-sdk-tool"`)):
		return rocprofv3JSON
	case looksLikeChrome.Match(head):
		return chromeJSON
	}
	return otherJSON
}

var (
	otherPackings = map[string]string{"PK\x03\x04": "zip", "\xfd7zXZ\x00": "xz", "BZh": "bzip2", "7z\xbc\xaf": "7z", "\x04\x22\x4d\x18": "lz4"}
	jsonAfterText = regexp.MustCompile(`\n\s*(\[\s*)?\{\s*("|\})`)
)

// whyUnknown says what a file that detect does not know seems to be.
func whyUnknown(head []byte) error {
	const tarMagicAt = 257
	if bytes.HasPrefix(head[min(len(head), tarMagicAt):], []byte("ustar")) {
		return errors.New("this is a tar archive; unpack it, and give the trace or its folder")
	}
	for magic, name := range otherPackings {
		if bytes.HasPrefix(head, []byte(magic)) {
			return fmt.Errorf("the file is packed with %s; unpack it, since gotrace reads only through gzip and zstd", name)
		}
	}
	if bytes.Contains(head, []byte("TotalDurationNs")) {
		return errors.New("this table has totals, not events; give the profiler's kernel_trace.csv or results file")
	}
	if at := jsonAfterText.FindIndex(head); at != nil {
		return fmt.Errorf("text such as a title comes before the JSON; remove everything up to the end of line %d", 1+bytes.Count(head[:at[0]], []byte("\n")))
	}
	return errors.New("not a trace that gotrace knows; it reads Perfetto and Chrome traces and the files of Kineto, rocprofv3, rocprof and rpd")
}

// isPerfetto looks for a packet. Its tag is a newline, with which text may
// start too, so it also wants a byte that text does not have.
func isPerfetto(head []byte) bool {
	number, kind, n := protowire.ConsumeTag(head)
	if n < 0 || number != 1 || kind != protowire.BytesType {
		return false
	}
	return slices.ContainsFunc(head[:min(len(head), 256)], func(c byte) bool {
		return c < ' ' && c != '\n' && c != '\r' && c != '\t'
	})
}

var (
	compressionSuffix = regexp.MustCompile(`\.(gz|zst)$`)
	// rocprofv3 names a run's files with one prefix and these endings.
	rocprofv3Suffix = regexp.MustCompile(`(?i)_?(results\.(json|db|pftrace)|(agent_info|counter_collection|` +
		`(kernel|memory_copy|memory_allocation|scratch_memory|[a-z]+_api)_trace)\.csv)$`)
	traceSuffix = regexp.MustCompile(`\.(pftrace|json|db|rpd|csv)$`)
)

// List returns the traces that are directly in a folder, by name. It passes
// over files that are not traces. Where rocprofv3 or rocprof wrote a run in
// several formats, it takes the fullest.
func List(dir string) ([]Trace, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, pathError(dir, err)
	}
	var traces []Trace
	type choice struct {
		index  int
		format format
	}
	chosen := map[string]choice{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); strings.HasPrefix(entry.Name(), ".") || err == nil && !info.Mode().IsRegular() {
			continue
		}
		name := compressionSuffix.ReplaceAllString(entry.Name(), "")
		kind, oldRocprof := unknown, false
		err := withFile(path, func(in *input) error {
			kind, oldRocprof = detect(in.head), bytes.Contains(in.head, []byte("BeginNs"))
			return nil
		})
		// What is named like a trace and cannot be read must not go unnoticed.
		if err != nil && traceSuffix.MatchString(name) {
			return nil, err
		}
		if kind >= otherJSON && !strings.HasSuffix(name, ".pftrace") {
			continue
		}
		key := "file " + entry.Name()
		if oldRocprof {
			key = "rocprof " + traceSuffix.ReplaceAllString(name, "")
		} else if kind != chromeJSON && rocprofv3Suffix.MatchString(name) {
			key = "rocprofv3 " + rocprofv3Suffix.ReplaceAllString(name, "")
		}
		switch earlier, ok := chosen[key]; {
		case !ok:
			chosen[key] = choice{len(traces), kind}
			traces = append(traces, Trace{path})
		case kind < earlier.format:
			chosen[key], traces[earlier.index] = choice{earlier.index, kind}, Trace{path}
		case kind == csvTable && earlier.format == csvTable && !oldRocprof:
			if files := traces[earlier.index]; !strings.HasPrefix(path, files[len(files)-1]) { // not its compressed copy
				traces[earlier.index] = append(files, path)
			}
		}
	}
	return traces, nil
}
