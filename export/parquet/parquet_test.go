package parquet_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gotrace/export/parquet"
	"gotrace/internal/testenv"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

// duckdb stores what write gives as run.parquet, and returns a function that
// answers a query in CSV.
func duckdb(t *testing.T, write func(record.Sink) error) func(sql string) string {
	program, dir := testenv.Tool(t, "duckdb/bin/duckdb"), t.TempDir()
	var file bytes.Buffer
	w := parquet.NewWriter(&file, parquet.Options{})
	if err := errors.Join(write(w), w.Finish(&record.Run{Recorder: "gotrace"}), os.WriteFile(filepath.Join(dir, "run.parquet"), file.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return func(sql string) string {
		cmd := exec.Command(program, "-no-init", "-csv", "-noheader", "-c", "set autoinstall_known_extensions = false; "+sql)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s\n%v: %s", sql, err, out)
		}
		return strings.TrimSpace(string(out))
	}
}

func doc(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRowsAndDocumentedSchema(t *testing.T) {
	app := &record.Process{PID: 7, Rank: record.NoRank}
	ranked := &record.Process{PID: 8, Host: "a"}
	query := duckdb(t, tracetest.Events{
		{Category: record.HIP, Name: "a\xff'", Track: &record.Track{Process: app, ID: 9}, Start: 1, End: 3, Flags: record.Unfinished},
		{Category: record.Kernel, Name: "k", Track: &record.Track{Kind: record.StreamTrack, Process: ranked, Device: &record.Device{}}, Start: 5, End: 6,
			Correlation: 4, Flags: record.Repaired, RawStart: 4, RawEnd: 6, Args: []record.Arg{{Name: "grid", Value: record.Dim3(1, 2, 3)}}},
		{Kind: record.Counter, Category: record.Memory, Track: &record.Track{Kind: record.CounterTrack, Process: app, Name: "used"}, Start: 7, End: 7},
	}.Send)
	want := `span,hip,"a` + "\uFFFD" + `'",1,3,NULL,NULL,NULL,7,9,NULL,NULL,NULL,true,false,false,NULL,NULL,NULL,{}
span,kernel,k,5,6,2,0,a,8,NULL,0,0,4,false,false,false,4,6,NULL,"{""grid"":[1,2,3]}"
counter,memory,used,7,7,NULL,NULL,NULL,7,NULL,NULL,NULL,NULL,false,false,false,NULL,NULL,0.0,{}`
	if diff := cmp.Diff(want, query("from 'run.parquet'")); diff != "" {
		t.Error(diff)
	}
	if got := query("select decode(value)->>'recorder' from parquet_kv_metadata('run.parquet')"); got != "gotrace" {
		t.Errorf("the run's recorder is %q", got)
	}
	_, schema, _ := strings.Cut(doc(t, "trace-format.md"), "## Parquet")
	for column := range strings.Lines(query("select column_name from (describe from 'run.parquet')")) {
		if !strings.Contains(schema, "`"+strings.TrimSpace(column)+"`") {
			t.Errorf("column %s is not documented", column)
		}
	}
}

func TestAnyEventsGiveValidRows(t *testing.T) {
	var events tracetest.Events
	for seed := range 40 {
		events = append(events, tracetest.Any().Example(seed)...)
	}
	if got := duckdb(t, events.Send)("select count(*) > 100, bool_and(json_valid(args)), count(name) = count(*) from 'run.parquet'"); got != "true,true,true" {
		t.Errorf("got %s", got)
	}
}

func TestGuideQueries(t *testing.T) {
	query := duckdb(t, func(sink record.Sink) error {
		_, first := tracetest.Rank{Steps: 10, Kernels: 100}.Write(sink)
		_, second := tracetest.Rank{Rank: 1, Steps: 5, Kernels: 100}.Write(record.SinkFunc(func(e *record.Event) error {
			e.Correlation += 1 << 20
			return sink.Write(e)
		}))
		return errors.Join(first, second)
	})
	answers := []string{`^gemm,1500,`, `(?s)^0,node0,.*\n1,node1,`, `(?s)\ngemm,1\.9`, `^gemm,"\[64,1,1\]",1500,`}
	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(doc(t, "guide/share.md"), -1)
	if len(queries) != len(answers) {
		t.Fatalf("the guide has %d queries, and this test %d answers", len(queries), len(answers))
	}
	for i, sql := range queries {
		if got := query(sql[1]); !regexp.MustCompile(answers[i]).MatchString(got) {
			t.Errorf("%s gives\n%s", sql[1], got)
		}
	}
}
