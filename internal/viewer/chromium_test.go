//go:build unix

package viewer_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotrace/internal/perfettotest"
	"gotrace/internal/testenv"
	"gotrace/internal/viewer"
	"gotrace/record"
)

// A browser is a headless Chromium that can reach nothing but loopback, steered
// through the DevTools protocol on a pipe.
type browser struct {
	t   *testing.T
	in  *os.File
	out *bufio.Reader
	id  int
}

func startBrowser(t *testing.T) *browser {
	theirIn, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	out, theirOut, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	chromium := testenv.Chromium(t, "--remote-debugging-pipe")
	cmd := exec.Command(chromium[0], chromium[1:]...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		in.Close()
		out.Close()
	})
	if err := out.SetReadDeadline(time.Now().Add(3 * time.Minute)); err != nil {
		t.Fatal(err)
	}
	return &browser{t: t, in: in, out: bufio.NewReader(out)}
}

type reply struct {
	SessionID   string
	TargetInfos []struct{ TargetID, Type, URL string }
	Result      struct{ Value any }
}

func (b *browser) call(session, method string, params map[string]any) reply {
	b.id++
	message := map[string]any{"id": b.id, "method": method, "params": params}
	if session != "" {
		message["sessionId"] = session
	}
	request, _ := json.Marshal(message)
	if _, err := b.in.Write(append(request, 0)); err != nil {
		b.t.Fatal(err)
	}
	for {
		line, err := b.out.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("%s %v: %v", method, params, err)
		}
		var answer struct {
			ID     int
			Result reply
		}
		if json.Unmarshal(line[:len(line)-1], &answer) == nil && answer.ID == b.id {
			return answer.Result
		}
	}
}

// await evaluates script in the tab whose address starts with prefix, until it
// gives a string.
func (b *browser) await(prefix, script string) string {
	for ; ; time.Sleep(200 * time.Millisecond) {
		for _, tab := range b.call("", "Target.getTargets", map[string]any{}).TargetInfos {
			if tab.Type != "page" || !strings.HasPrefix(tab.URL, prefix) {
				continue
			}
			session := b.call("", "Target.attachToTarget", map[string]any{"targetId": tab.TargetID, "flatten": true}).SessionID
			value := b.call(session, "Runtime.evaluate", map[string]any{"expression": script, "awaitPromise": true, "userGesture": true}).Result.Value
			if text, ok := value.(string); ok {
				return text
			}
		}
	}
}

func TestPerfettoUIShowsTheTrace(t *testing.T) {
	const shown = `(async () => {
		if (!document.querySelector('.track-title')) return null;
		const answer = await [...globals.engines.values()][0].query("select count(*) as n from slice where category = 'kernel'");
		const view = globals.timeline.visibleWindow.toTimeSpan();
		return answer.firstRow({n: 0}).n + ' kernels from ' + view.start + ' to ' + view.end;
	})()`
	b := startBrowser(t)
	view := record.Window{Start: 1000e9 + 20_000, End: 1000e9 + 60_000}
	for _, way := range []string{"fetch", "postMessage"} {
		ui := httptest.NewServer(http.FileServer(http.Dir(perfettotest.UI(t))))
		t.Cleanup(ui.Close)
		s, _ := serve(t, viewer.Options{UI: ui.URL, Title: "t.pftrace", View: view, Expand: true})
		if way == "fetch" {
			b.call("", "Target.createTarget", map[string]any{"url": s.DirectURL()})
		} else {
			b.call("", "Target.createTarget", map[string]any{"url": s.PageURL()})
			b.await(s.PageURL(), `document.readyState == 'complete' && (document.querySelector('button').click(), 'clicked')`)
		}
		got, want := b.await(ui.URL, shown), fmt.Sprintf("11 kernels from %d to %d", view.Start, view.End)
		for tries := 0; got != want && tries < 50; tries++ { // the UI zooms some time after it has drawn
			time.Sleep(200 * time.Millisecond)
			got = b.await(ui.URL, shown)
		}
		if got != want {
			t.Errorf("by %s, the UI shows %s, not %s", way, got, want)
		}
	}
}
