//go:build e2e

package stores

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// onPatch passes each of a connection's patches through fn.
func onPatch(config *rest.Config, fn func(send func() (*http.Response, error)) (*http.Response, error)) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method != http.MethodPatch {
				return next.RoundTrip(req)
			}
			return fn(func() (*http.Response, error) { return next.RoundTrip(req) })
		})
	})
	return config
}

func reply(code int, header http.Header) *http.Response {
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(http.StatusText(code)))}
}

// lag holds back what a connection's watches deliver.
type lag struct{ held atomic.Pointer[chan struct{}] }

func (l *lag) route(config *rest.Config) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && req.URL.Query().Get("watch") == "true" {
				resp.Body = laggingBody{resp.Body, l}
			}
			return resp, err
		})
	})
	return config
}

// hold lasts until release is called or the test ends.
func (l *lag) hold(t *testing.T) (release func()) {
	gate := make(chan struct{})
	l.held.Store(&gate)
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

type laggingBody struct {
	io.ReadCloser
	lag *lag
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if gate := b.lag.held.Load(); gate != nil {
		<-*gate
	}
	return n, err
}
