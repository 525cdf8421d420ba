//go:build e2e

package chaos_test

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/test/labtest"
)

// write is a request of the operator's that would change something.
type write struct {
	path, body string
	// forward passes it to the API server. Without a call the write is lost.
	forward func()
}

// proxy stands between the operator and the API server, to act at an exact request.
type proxy struct {
	kubeconfig string
	// podWatch, while locked, holds back what the operator's watch of pods receives.
	podWatch sync.RWMutex
}

// newProxy gives each write but those of Events and Leases to intercept. The operator gets the
// server's reply only once intercept has returned.
func newProxy(t *testing.T, intercept func(write)) *proxy {
	t.Helper()
	config := labtest.InstallOperator(t)
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	p := &proxy{}
	upstream := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Query().Has("watch") && strings.HasSuffix(r.Request.URL.Path, "/pods") {
				r.Body = heldBody{r.Body, &p.podWatch}
			}
			return nil
		},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/events") || strings.Contains(r.URL.Path, "/leases") {
			upstream.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the operator was killed while sending
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		reply := httptest.NewRecorder()
		reply.Code = http.StatusBadGateway
		intercept(write{path: r.URL.Path, body: string(body), forward: func() { upstream.ServeHTTP(reply, r) }})
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}))
	t.Cleanup(server.Close)
	p.kubeconfig = labtest.Kubeconfig(t, &rest.Config{Host: server.URL})
	return p
}

func (p *proxy) startOperator(t *testing.T, flags ...string) *labtest.Process {
	t.Helper()
	return labtest.StartOperator(t, append(flags, "--kubeconfig", p.kubeconfig)...)
}

type heldBody struct {
	io.ReadCloser
	hold *sync.RWMutex
}

func (b heldBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.hold.RLock()
	defer b.hold.RUnlock()
	return n, err
}
