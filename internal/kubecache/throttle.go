package kubecache

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience bounds one request's waiting, so that a stall still gets to name its cause.
	patience = 2 * time.Minute
	maxPause = 10 * time.Second
)

// patient asks again after a 429, which the server sends before it acts.
// client-go alone gives up at once on one without a Retry-After.
type patient struct{ next http.RoundTripper }

func (p patient) WrappedRoundTripper() http.RoundTripper { return p.next }

func (p patient) RoundTrip(req *http.Request) (*http.Response, error) {
	once := req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/eviction") ||
		req.Body != nil && req.GetBody == nil
	giveUp := time.Now().Add(patience)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, maxPause) {
		resp, err := p.next.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusTooManyRequests || once {
			return resp, err
		}
		if time.Now().After(giveUp) {
			resp.Header.Del("Retry-After") // or client-go starts over, ten times
			return resp, nil
		}
		if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
			pause = min(max(pause, time.Duration(seconds)*time.Second), maxPause)
		}
		_, _ = io.Copy(io.Discard, io.LimitReader(resp.Body, 1<<16))
		_ = resp.Body.Close()
		select {
		case <-req.Context().Done():
			return nil, req.Context().Err()
		case <-time.After(wait.Jitter(pause, 0.25)):
		}
		if req = req.Clone(req.Context()); req.Body != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}
