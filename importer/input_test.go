package importer_test

import (
	"bytes"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"gotrace/importer"
	"gotrace/record"
)

func compressed(t testing.TB, format string, pieces ...io.Reader) []byte {
	t.Helper()
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if format == "zstd" {
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	}
	if _, err := io.Copy(w, io.MultiReader(pieces...)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	header := func(change func(string) string) func(string) string {
		return func(s string) string { first, rest, _ := strings.Cut(s, "\n"); return change(first) + "\n" + rest }
	}
	const table, events = "rocprofv3/9_kernel_trace.csv", "rpd.json"
	type variant struct {
		name, sample string
		change       func(string) string
	}
	variants := []variant{
		{"semicolons", table, replace(", ", ", ", ",", ";")},
		{"tabs", table, replace(", ", ", ", ",", "\t")},
		{"padding", table, replace(", ", ", ", ",", ", ")},
		{"upper case", table, header(strings.ToUpper)},
		{"spaces in the header", table, header(replace("_", " "))},
		{"title", table, func(s string) string { return "sep=,\nKernels of run 4, Tuesday\n\n" + s }},
		{"empty rows", table, replace("\n", "\n\n,,,,\n")},
		{"empty columns", table, replace("\n", ",,\n")},
		{"no last newline", table, strings.TrimSpace},
		{"carriage returns", table, replace("\n", "\r")},
		{"formatted numbers", table, replace(",2000,", `,"2,000",`, ",2500,", ",2500.0,")},
		{"exponents", table, replace(",2500,", ",2.5E+03,")},
		{"numbers as text", "rocprofv3.json", replace(": 2500", `: "2500"`, ": 17", ": 17.0")},
		{"whole numbers with a point", "kineto.json", func(s string) string {
			return regexp.MustCompile(`("(id|numSms|totalGlobalMem|Bytes|Device Id|In msg nelems)": -?\d+|"(grid|block)": \[\d+)`).ReplaceAllString(s, "$1.0")
		}},
		{"unclosed", events, replace("}\n]", "}\n")},
		{"unclosed after a comma", events, replace("}\n]", "},\n")},
		{"comma before the bracket", events, replace("}\n]", "},]")},
	}
	for _, name := range samples {
		for _, format := range []string{"gzip", "zstd"} {
			variants = append(variants, variant{format, name, func(s string) string { return string(compressed(t, format, strings.NewReader(s))) }})
		}
		if !strings.HasSuffix(name, ".sql") {
			variants = append(variants,
				variant{"CRLF", name, replace("\n", "\r\n")},
				variant{"leading newline", name, func(s string) string { return "\n" + s }},
				variant{"byte-order mark", name, func(s string) string { return "\ufeff" + s }},
				variant{"UTF-16", name, func(s string) string {
					s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
					return s
				}})
		}
	}
	for _, v := range variants {
		original := sample(t, v.sample)
		changed := []byte(v.change(string(original)))
		want, _, _ := read(original)
		got, run, err := read(changed)
		if err != nil || run.Truncated || bytes.Equal(original, changed) {
			t.Errorf("%s, %s: %v, %+v", v.sample, v.name, err, run)
		} else if diff := cmp.Diff(describe(want), describe(got)); diff != "" {
			t.Errorf("%s, %s: %s", v.sample, v.name, diff)
		}
	}
}

func TestTruncatedTraceGivesWhatIsWholeAndSaysSo(t *testing.T) {
	for _, name := range []string{"kineto.json", "rocprof.json", "rocprofv3.json", "rocprofv3/9_hip_api_trace.csv", "rpd3.sql"} {
		data, step, partial := sample(t, name), 1, 0
		whole, _, _ := read(data)
		if strings.HasSuffix(name, ".sql") {
			step = 512
		}
		for n := step; n < len(bytes.TrimSpace(data)); n += step {
			events, run, err := read(data[:n])
			betweenRows := strings.HasSuffix(name, ".csv") && (data[n] == '\n' || data[n-1] == '\n' || len(events) == 0)
			if err != nil || betweenRows {
				continue
			}
			if partial++; !run.Truncated {
				t.Fatalf("%s cut at %d is not said to be truncated", name, n)
			}
			for _, e := range events {
				if !slices.ContainsFunc(whole, func(w record.Event) bool { return w.Name == e.Name && w.Start == e.Start && w.End == e.End }) {
					t.Fatalf("%s cut at %d gives %+v", name, n, e)
				}
			}
		}
		if partial == 0 {
			t.Errorf("no cut of %s gave any event", name)
		}
	}
}

func TestTruncatedCompression(t *testing.T) {
	var text bytes.Buffer
	writeKineto(&text, 2000)
	for _, format := range []string{"gzip", "zstd"} {
		data := compressed(t, format, bytes.NewReader(text.Bytes()))
		events, run, err := read(data[:len(data)*2/3])
		if err != nil || !run.Truncated || len(events) < 2000 {
			t.Errorf("%s: %d events, %+v, %v", format, len(events), run, err)
		}
	}
}

// endless repeats a text.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.text[e.at]
		if e.at++; e.at == len(e.text) {
			e.at = 0
		}
	}
	return len(p), nil
}

func TestLimitsEndEndlessInput(t *testing.T) {
	then := func(start, repeat string) io.Reader {
		return io.MultiReader(strings.NewReader(start), &endless{text: repeat})
	}
	bomb := compressed(t, "zstd", io.LimitReader(then(`{"traceEvents":[`, " "), 100<<20))
	for want, src := range map[string]io.Reader{
		"nested deeper":         then(`{"traceEvents":[`, "["),
		"limit of 300":          then(`{"skipped":`, `{"a":`),
		"limit of 8 MiB":        then(`[{"ph":"X","name":"`, "a"),
		"200000 items":          then(`[{"ph":"X","args":[`, "0,"),
		"a quote that is not":   then("Kernel_Name,Start_Timestamp,End_Timestamp\n\"", "a\n"),
		"open at once":          then(`[`, `{"ph":"B","ts":1},`),
		"expands by more":       bytes.NewReader(bomb),
		"string or row is over": bytes.NewReader(database(t, "CREATE TABLE HIP (BeginNs, Name); INSERT INTO HIP VALUES (1, hex(zeroblob(5e6)))")),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := importer.Read(src, record.SinkFunc(func(*record.Event) error { return nil }))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 128<<20 {
			t.Errorf("%q took %d bytes", want, allocated)
		}
	}
}

func TestBadInputNamesTheCause(t *testing.T) {
	const header = "Kernel_Name,Start_Timestamp,End_Timestamp\n"
	for _, c := range [][2]string{
		{"", "empty"},
		{"hello\n", "not a trace"},
		{"My run\nof today\n{\"traceEvents\": []}", "up to the end of line 2"},
		{"PK\x03\x04", "packed with zip"},
		{strings.Repeat("\x00", 257) + "ustar", "tar archive"},
		{"Kernel_Name,Counter_Value,Start_Timestamp,End_Timestamp\nk,1,2,3\n", "lacks Counter_Name"},
		{`{"a": 1}`, `no "traceEvents"`},
		{`[{"a": 1}]`, `no "ph"`},
		{`{"traceEvents": [3]}`, "not an object"},
		{`{"traceEvents": [{"ph": "X", "name": "k", "ts": "soon"}]}`, `"soon"`},
		{`{"traceEvents": [{"ph": "X", "ts": 9e15, "dur": 9e15}]}`, "duration"},
		{`{"traceEvents": [{"ph" "X"}]}`, "at byte 17"},
		{`{"traceEvents": []} {}`, "one trace in each file"},
		{`{"traceEvents": [{"ph": "X"`, "truncated"},
		{`{"gotrace": {"version": 99}}`, "upgrade"},
		{`{"rocprofiler-sdk-tool": [{"buffer_records": {}}]}`, "sorted"},
		{header + "k,3.27105E+12,3.27106E+12\n", "line 2: Start_Timestamp is \"3.27105E+12\", which has been rounded"},
		{header + "k,1,2\nk,1.234,2\n", "line 3"},
		{header + "f(a, b),1,2\n", "4 cells"},
		{header + "k,,2\n", "lacks"},
		{header + "k,1,2\n,1,2\n", "if it is a total"},
		{"Name,Calls,TotalDurationNs\n", "totals, not events"},
		{"Index,KernelName,grd\n0,k,1\n", "--timestamp on"},
		{string(database(t, "CREATE TABLE t (a); CREATE VIEW HIP AS WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c) SELECT x FROM c")), "none of the tables"},
		{"\x1f\x8b\x08", "gzip"},
	} {
		if _, _, err := read([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60q: got %v, want %q", c[0], err, c[1])
		}
	}
}
