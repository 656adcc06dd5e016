// Package viewer hands one trace to the Perfetto UI in a browser on this
// machine. It listens on loopback only, under a path that cannot be guessed.
package viewer

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"gotrace/record"
)

const (
	// DefaultUI is Perfetto's own site.
	DefaultUI = "https://ui.perfetto.dev"
	// DirectPort is the only port that the UI's security policy lets it fetch from.
	DirectPort = 9001
)

var (
	//go:embed page.html
	pageText string
	page     = template.Must(template.New("").Parse(pageText))

	unfitForURL = regexp.MustCompile(`[^\w.-]+`)
)

// Options say what to show, and where.
type Options struct {
	Path  string // of the trace
	Title string
	UI    string // the address of a Perfetto UI
	Port  int    // if it is taken, or zero, any free one is used
	// View, unless zero, is the stretch that the UI starts on.
	View record.Window
	// Expand opens all groups of tracks.
	Expand bool
}

// A Server serves a trace until it is closed.
type Server struct {
	opts         Options
	origin       string // the UI's
	port         int
	secret, name string
	http         http.Server
}

// Origin returns the origin of the UI at an address.
func Origin(ui string) (string, error) {
	u, err := url.Parse(ui)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(ui, "?#") {
		return "", fmt.Errorf("%q is not the address of a Perfetto UI; give one such as %s", ui, DefaultUI)
	}
	return u.Scheme + "://" + u.Host, nil
}

// Start starts serving.
func Start(opts Options) (*Server, error) {
	origin, err := Origin(opts.UI)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", opts.Port))
	if err != nil {
		if listener, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
			return nil, fmt.Errorf("cannot listen on 127.0.0.1: %w; open the file in %s by hand", err, opts.UI)
		}
	}
	s := &Server{
		opts: opts, origin: origin, port: listener.Addr().(*net.TCPAddr).Port,
		secret: "/" + strings.ToLower(rand.Text()) + "/", name: "_",
	}
	if name := strings.Trim(unfitForURL.ReplaceAllString(opts.Title, "_"), "."); name != "" {
		s.name = name
	}
	s.http.Handler, s.http.ReadHeaderTimeout = http.HandlerFunc(s.serve), 10*time.Second
	go func() { _ = s.http.Serve(listener) }() // it ends only at Close
	return s, nil
}

// Close stops serving.
func (s *Server) Close() error { return s.http.Close() }

// Port returns the port in use.
func (s *Server) Port() int { return s.port }

// PageURL returns the address of a page that passes the trace to the UI within
// the browser. It works from any port.
func (s *Server) PageURL() string { return fmt.Sprintf("http://127.0.0.1:%d%s", s.port, s.secret) }

// DirectURL returns the address at which the UI fetches the trace itself. It
// works from DirectPort.
func (s *Server) DirectURL() string { return s.uiURL("url=" + s.PageURL() + s.name) }

func (s *Server) uiURL(params ...string) string {
	if v := s.opts.View; v != (record.Window{}) {
		params = append(params, fmt.Sprintf("visStart=%d&visEnd=%d", v.Start, v.End))
	}
	if s.opts.Expand {
		params = append(params, "startupCommands="+url.QueryEscape(`[{"id":"dev.perfetto.ExpandTracksByRegex","args":[".*"]}]`))
	}
	return strings.TrimSuffix(s.opts.UI, "/") + "/#!/?" + strings.Join(params, "&")
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	// Any other answer to the UI's POST /status would pass for a native engine's.
	if r.URL.Path != s.secret && r.URL.Path != s.secret+s.name {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Access-Control-Allow-Origin", s.origin)
	switch {
	case r.Method == http.MethodOptions: // a browser asks whether a public site may reach loopback
		h.Set("Access-Control-Allow-Private-Network", "true")
		w.WriteHeader(http.StatusNoContent)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		http.Error(w, "only GET is served", http.StatusMethodNotAllowed)
	case r.URL.Path == s.secret:
		h.Set("Content-Type", "text/html; charset=utf-8")
		_ = page.Execute(w, map[string]string{"Title": s.opts.Title, "UI": s.uiURL(), "Origin": s.origin, "Trace": s.name}) // fails only if the browser left
	default:
		file, err := os.Open(s.opts.Path)
		if err != nil {
			http.Error(w, "the trace is no longer there", http.StatusGone)
			return
		}
		defer file.Close()
		h.Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, file)
	}
}
