package report_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gotrace/analysis/diff"
	"gotrace/analysis/summary"
	"gotrace/internal/report"
	"gotrace/internal/testenv"
	"gotrace/record"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
		t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
	}
}

func text(t *testing.T, d *report.Document, style report.Style) string {
	t.Helper()
	var out strings.Builder
	if err := d.Write(&out, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// recording has a little of everything, all under the given name.
func recording(name string, kernelNS record.Time, crashed bool) *summary.Result {
	p := record.Process{PID: 7, Host: "secret-host", Rank: record.NoRank}
	device := record.Device{Model: "MI300X", PCI: "0000:c1:00.0"}
	thread, stream := &record.Track{Process: &p, ID: 7}, &record.Track{Kind: record.StreamTrack, Process: &p, Device: &device, ID: 2}
	s := summary.New()
	add := func(c record.Category, name string, flags record.Flags, start, length record.Time, args map[string]record.Value) {
		e := record.Event{Category: c, Name: name, Flags: flags, Track: thread, Start: start, End: start + length, Correlation: record.CorrelationID(start/1e6 + 1)}
		if c.IsGPUWork() {
			e.Track = stream
		}
		for name, v := range args {
			e.Args = append(e.Args, record.Arg{Name: name, Value: v})
		}
		_ = s.Write(&e)
	}
	type args = map[string]record.Value
	n, word := record.Int, record.String
	for step := range record.Time(10) {
		at := step * 1e6
		add(record.Marker, name, 0, at, 9e5, nil)
		add(record.GPUMarker, name, 0, at+5e4, 77e4, nil)
		add(record.HIP, "hipGraphLaunch", 0, at, 4e4, nil)
		add(record.Copy, record.CopyHtoD, 0, at+5e4, 1e5, args{"bytes": n(4e6), "queue": n(1)})
		add(record.Kernel, name, 0, at+2e5, kernelNS+step*3e3, args{
			"queue": n(1), "graph": n(12), "node": n(0), "captured_in": word(name), "vgprs": n(128), "sgprs": n(48), "lds": n(32768),
			"occupancy": n(2), "occupancy_limit": word("LDS"), "counter.SQ_WAVES": n(4096),
		})
		add(record.Kernel, "void norm<float>(float*)", 0, at+8e5, 2e4, args{"queue": n(1), "graph": n(12), "node": n(1)})
	}
	add(record.Memory, record.AllocName, 0, 0, 0, args{"bytes": n(3e9), "device": n(0)})
	add(record.Memory, record.FreeName, 0, 5, 0, args{"bytes": n(2e9), "device": n(0)})
	run := &record.Run{
		Recorder: "gotrace", Host: p.Host, Command: []string{"/home/secret/app"}, Processes: []record.Process{p}, Launches: 20, Launched: 20, OverheadNS: 40e3,
		Libraries: []record.Library{{Name: "HIP", Version: "7.2", Path: "/home/secret/libamdhip64.so"}},
	}
	if crashed {
		add(record.HIP, "hipMalloc", record.Failed, 2e6, 100, args{"result": word("hipErrorOutOfMemory")})
		add(record.Marker, name, record.Unfinished, 10e6, 2e6, nil)
		add(record.HIP, "hipDeviceSynchronize", record.Unfinished, 11e6, 1e6, nil)
		for i := range int64(3) {
			add(record.Kernel, name, record.Unfinished, 11e6, 1e6, args{"queue": n(1), "position": n(i), "grid": record.Dim3(32, 8, 1)})
			add(record.Kernel, fmt.Sprint("batch", i), record.Unfinished, 11e6, 1e6, args{"queue": n(2), "position": n(i), "candidate": record.Bool(i < 2)})
		}
		run.Launches, run.Launched, run.Dropped, run.Simulated = 30, 26, map[string]int64{"ring full": 4}, true
		run.Exit, run.Repairs = &record.Exit{Status: 134, Signal: "SIGABRT"}, map[string]int64{"overlaps": 2}
		run.Gaps, run.Notes, run.Windows = []string{"Kernels of one queue were not seen."}, []string{name}, []record.Window{{End: 12e6}}
	}
	return s.Result(run)
}

func comparison(t *testing.T, name string) *diff.Result {
	t.Helper()
	var base, head []diff.Run
	for i := range record.Time(4) {
		base = append(base, diff.Run{Name: "/home/secret/base", Summary: recording(name, 4e5+i*900, false)})
		head = append(head, diff.Run{Name: "/home/secret/head", Summary: recording(name, 5e5+i*900, false)})
		head[i].Summary.Run.Libraries[0].Version = "7.3"
	}
	r, err := diff.Compare(base, head, diff.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReports(t *testing.T) {
	var closing bytes.Buffer
	for _, crashed := range []bool{false, true} {
		if err := report.Closing(&closing, recording("attention", 4e5, crashed)); err != nil {
			t.Fatal(err)
		}
	}
	golden(t, "closing.txt", closing.String())
	golden(t, "summary.txt", text(t, report.Summary(recording("attention", 4e5, true), 10), report.Plain))
	golden(t, "diff.md", text(t, report.Diff(comparison(t, "attn_fwd"), 10), report.Markdown))
}

func TestCommentHoldsNoPathOrHost(t *testing.T) {
	if comment := text(t, report.Diff(comparison(t, "k"), 10), report.Markdown); strings.Contains(comment, "secret") || strings.Count(comment, "\n") > 24 {
		t.Error(comment)
	}
}

const hostile = "<img src=x id=h>\x1b[2J|`\n# [a](b) @all\u202e\xff"

func TestNamesStayText(t *testing.T) {
	markup := regexp.MustCompile(`<img|[^\\]\]\(|@all|\n# `)
	for _, d := range []*report.Document{report.Summary(recording(hostile, 4e5, true), 10), report.Diff(comparison(t, hostile), 10)} {
		plain, markdown := text(t, d, report.Plain), text(t, d, report.Markdown)
		if strings.ContainsAny(plain+markdown, "\x1b\u202e") || !strings.Contains(plain, `\x1b[2J`) || markup.MatchString(markdown) {
			t.Errorf("%s\n%s", plain, markdown)
		}
		if !strings.Contains(text(t, d, report.Colour), "\x1b[0m") {
			t.Error("no colour on a terminal")
		}
	}
	var out bytes.Buffer
	if err := report.JSON(&out, recording(hostile, 4e5, true)); err != nil || !json.Valid(out.Bytes()) {
		t.Errorf("%v: %s", err, &out)
	}
}

// TestPageInChromium adds a script that measures the page as it was laid out.
func TestPageInChromium(t *testing.T) {
	dir := t.TempDir()
	var page bytes.Buffer
	if err := report.DiffHTML(&page, comparison(t, hostile)); err != nil {
		t.Fatal(err)
	}
	if regexp.MustCompile(`<(script|link|img)|url\(|secret`).Match(page.Bytes()) {
		t.Fatalf("the page is not self-contained, or names a path:\n%s", &page)
	}
	const probe = `<script>
		const drawn = selector => [...document.querySelectorAll(selector)].filter(e => {
			const box = e.getBoundingClientRect(), frame = e.closest("svg").getBoundingClientRect();
			return box.width > 0 && box.height > 0 && box.left >= frame.left && box.right <= frame.right;
		}).length;
		document.title = [document.querySelector("h1").className, drawn("circle.base"), drawn("circle.head"), drawn("rect.base") > 1, drawn("rect.head") > 1,
			document.getElementById("h") === null, document.querySelector("td:nth-child(3)").innerText.startsWith("<img src=x id=h>")].join(" ");
	</script>`
	path := filepath.Join(dir, "diff.html")
	probed := strings.Replace(page.String(), "default-src 'none'", "default-src 'none'; script-src 'unsafe-inline'", 1) + probe
	if err := os.WriteFile(path, []byte(probed), 0o666); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	chromium := testenv.Chromium(t, "--dump-dom", "file://"+path)
	dom, err := exec.CommandContext(ctx, chromium[0], chromium[1:]...).Output()
	// Three totals and two kernels, of four runs a side.
	if want := "<title>regression 20 20 true true true true</title>"; err != nil || !bytes.Contains(dom, []byte(want)) {
		t.Errorf("%v: %s", err, regexp.MustCompile(`<title>.*`).Find(dom))
	}
}
