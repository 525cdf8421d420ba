package kubecache

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// busy answers 429 to its first requests, and keeps the bodies of all.
type busy struct {
	refusals int
	bodies   []string
}

func (b *busy) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if b.bodies = append(b.bodies, string(body)); len(b.bodies) > b.refusals {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
	}
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3"}}, Body: http.NoBody}, err
}

func (b *busy) post(ctx context.Context, path string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader("body"))
	if err != nil {
		return 0, err
	}
	resp, err := patient{b}.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func TestTooManyRequests(t *testing.T) {
	for name, tc := range map[string]struct {
		path     string
		refusals int
		code     int
		waits    time.Duration
	}{
		"is waited out":              {"/pods", 2, http.StatusOK, 6 * time.Second},
		"is reported if it persists": {"/pods", 1000, http.StatusTooManyRequests, patience},
		"is an eviction's answer":    {"/pods/job/eviction", 1, http.StatusTooManyRequests, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, began := &busy{refusals: tc.refusals}, time.Now()
				code, err := server.post(t.Context(), tc.path)
				require.NoError(t, err)
				assert.Equal(t, tc.code, code)
				assert.Equal(t, "body", server.bodies[len(server.bodies)-1])
				assert.WithinRange(t, time.Now(), began.Add(tc.waits), began.Add(2*tc.waits))
			})
		})
	}
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := (&busy{refusals: 1}).post(ctx, "/pods")
	assert.ErrorIs(t, err, context.Canceled)
}
