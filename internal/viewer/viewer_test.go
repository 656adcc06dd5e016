package viewer_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotrace/export/perfetto"
	"gotrace/internal/tracetest"
	"gotrace/internal/viewer"
)

// serve starts a server on any port for a trace of one step, which starts at
// 1000 s, and returns the trace too.
func serve(t *testing.T, opts viewer.Options) (*viewer.Server, []byte) {
	t.Helper()
	var trace bytes.Buffer
	if err := (tracetest.Rank{Steps: 1, Kernels: 10}).Store(perfetto.NewWriter(&trace, perfetto.Options{Compression: perfetto.Deflate})); err != nil {
		t.Fatal(err)
	}
	opts.Path = filepath.Join(t.TempDir(), "t.pftrace")
	if err := os.WriteFile(opts.Path, trace.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := viewer.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s, trace.Bytes()
}

func TestServesOnlyTheTrace(t *testing.T) {
	s, trace := serve(t, viewer.Options{UI: viewer.DefaultUI, Title: "</script>& a.pftrace"})
	ui, address, _ := strings.Cut(s.DirectURL(), "url=")
	root := address[:len("http://")+strings.Index(address[len("http://"):], "/")]
	if ui != "https://ui.perfetto.dev/#!/?" || !strings.HasPrefix(root, "http://127.0.0.1:") {
		t.Fatalf("the address is %s", s.DirectURL())
	}
	for request, want := range map[string]int{
		"GET " + address: 200, "GET " + s.PageURL(): 200, "OPTIONS " + address: 204, "PUT " + address: 405,
		"POST " + root + "/status": 404, "GET " + root + "/": 404, "GET " + root + "/t.pftrace": 404, "GET " + s.PageURL() + "../t.pftrace": 404,
	} {
		method, url, _ := strings.Cut(request, " ")
		r, err := http.NewRequest(method, url, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		allowed := response.Header.Get("Access-Control-Allow-Origin")
		if response.StatusCode != want || want != 404 && allowed != viewer.DefaultUI || bytes.Equal(body, trace) != (request == "GET "+address) ||
			bytes.Contains(body, []byte("</script>&")) {
			t.Errorf("%s: status %d, origin %q, body %.60q", request, response.StatusCode, allowed, body)
		}
	}
	if second, _ := serve(t, viewer.Options{UI: viewer.DefaultUI, Port: s.Port()}); second.Port() == s.Port() {
		t.Error("a port that was taken is used again")
	}
	if _, err := viewer.Start(viewer.Options{UI: "javascript:1"}); err == nil {
		t.Error("a UI that is not on the web was taken")
	}
}
