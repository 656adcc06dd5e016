package csv_test

import (
	"bytes"
	stdcsv "encoding/csv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"gotrace/export/csv"
	"gotrace/importer"
	"gotrace/internal/tracetest"
	"gotrace/record"
)

var (
	app    = &record.Process{PID: 7, Rank: 3}
	thread = &record.Track{Process: app, ID: 8}
	stream = &record.Track{Kind: record.StreamTrack, Process: app, Device: &record.Device{Index: 1}, ID: 2}
)

func table(t *testing.T, which csv.Table, events tracetest.Events) string {
	t.Helper()
	var file bytes.Buffer
	if err := events.Store(csv.NewWriter(&file, csv.Options{Table: which}), nil); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestTables(t *testing.T) {
	events := tracetest.Events{
		{Category: record.HIP, Track: thread, Name: "hipLaunchKernel", Start: 1, End: 2, Correlation: 9},
		{Category: record.Kernel, Track: stream, Name: "k<a, b>", Start: 4, End: 6, Correlation: 9, Flags: record.Repaired, RawStart: 3, RawEnd: 6, Args: []record.Arg{
			{Name: record.ArgGrid, Value: record.Dim3(10, 2, 1)}, {Name: record.ArgBlock, Value: record.Dim3(64, 4, 1)}, {Name: record.ArgVGPRs, Value: record.Uint(24)},
			{Name: record.ArgOccupancy, Value: record.Float(2.5)}, {Name: "counter.SQ_WAVES", Value: record.Uint(80)}, {Name: "counter.L2Hit", Value: record.Float(0.75)},
		}},
		{Category: record.Kernel, Track: stream, Name: "stuck", Flags: record.Unfinished},
		{Category: record.Copy, Track: stream, Name: record.CopyHtoD, Start: 6, End: 8, Args: []record.Arg{{Name: record.ArgBytes, Value: record.Uint(512)}}},
	}
	for which, want := range map[csv.Table]string{
		csv.Kernels:  `"KERNEL_DISPATCH","Agent 1",0,2,8,1,1,"k<a, b>",9,3,6,0,0,24,0,0,64,4,1,640,8,1,7,2.5,3`,
		csv.Counters: `9,1,"Agent 1",0,7,8,5120,1,"k<a, b>",256,0,0,24,0,0,"SQ_WAVES",80,3,6,3` + "\n" + `9,1,"Agent 1",0,7,8,5120,1,"k<a, b>",256,0,0,24,0,0,"L2Hit",0.75,3,6,3`,
		csv.Copies:   `"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE",2,"","Agent 1",0,6,8,512,7,3`,
		csv.HIPCalls: `"HIP_RUNTIME_API","hipLaunchKernel",7,8,9,1,2,3`,
	} {
		text := table(t, which, events)
		if _, rows, _ := strings.Cut(text, "\n"); rows != want+"\n" {
			t.Errorf("table %d:\n%s", which, cmp.Diff(want+"\n", rows))
		}
		var back tracetest.Events
		if _, err := importer.Read(strings.NewReader(text), &back); err != nil || len(back) != 1 || !which.Holds(&back[0]) {
			t.Errorf("table %d, read as rocprofv3's, gives %v: %v", which, back, err)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	long := strings.Repeat("x", 64<<10)
	names := map[string]string{
		"=cmd|' /C calc'!A0": "'=cmd|' /C calc'!A0", "+1": "'+1", "-1": "'-1", "@x": "'@x", "\tx": "'\tx", " =1": "' =1",
		"a\"b,\nc": "a\"b,\nc", "\xff\x00": "\uFFFD\uFFFD", long: long, "": "",
	}
	for name, want := range names {
		text := table(t, csv.Kernels, tracetest.Events{{Category: record.Kernel, Track: stream, Name: name}})
		rows, err := stdcsv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || !utf8.ValidString(text) || rows[0][7] != "Kernel_Name" || rows[1][7] != want {
			t.Errorf("%.40q gives %.40q: %v", name, rows, err)
		}
	}
}

func TestKernelStats(t *testing.T) {
	var events tracetest.Events
	for i, name := range []string{"short", "=long", "=long", "=long"} {
		events = append(events, record.Event{Category: record.Kernel, Track: stream, Name: name, End: record.Time(10 + 10*i)})
	}
	want := `"Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"
"'=long",3,90,30,90,20,40,10
"short",1,10,10,10,10,10,0
`
	if diff := cmp.Diff(want, table(t, csv.KernelStats, events)); diff != "" {
		t.Error(diff)
	}
}
