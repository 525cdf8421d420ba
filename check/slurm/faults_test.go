package slurm_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/check/slurm"
)

const noJobs = `{"errors": [], "jobs": []}`

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestBadOptionsAreRefusedWithoutShowingSecrets(t *testing.T) {
	const url = "http://slurm.example.com"
	good := tokenFile(t, rootToken)
	for _, tc := range []struct {
		want string
		opts slurm.Options
	}{
		{"must be http://", slurm.Options{TokenFile: good}},
		{"must be http://", slurm.Options{URL: "slurm.example.com:6820", TokenFile: good}},
		{"must be http://", slurm.Options{URL: "unix://relative/path", TokenFile: good}},
		{"has a user", slurm.Options{URL: "http://root:secret@slurm.example.com", TokenFile: good}},
		{"has a user", slurm.Options{URL: url + "?token=secret", TokenFile: good}},
		{"token file is required", slurm.Options{URL: url}},
		{"cannot read the token file", slurm.Options{URL: url, TokenFile: good + ".missing"}},
		{"holds no JWT", slurm.Options{URL: url, TokenFile: tokenFile(t, "a.b.secret\nX-Other: 1")}},
		{"name the Slurm user", slurm.Options{URL: url, TokenFile: tokenFile(t, token(`{"sub":"secret"}`))}},
		{"must not be negative", slurm.Options{URL: url, TokenFile: good, Timeout: -1}},
	} {
		_, err := slurm.New(tc.opts)
		require.ErrorContains(t, err, tc.want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestBrokenSlurmRefusesWithTheCauseAndNeverTheToken(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	own := func(fields string) http.HandlerFunc {
		return answer(200, `{"errors": [], "jobs": [{"job_id": 1, "name": "paddock-gpu", "user_name": "root"`+fields+`}]}`)
	}
	for name, tc := range map[string]struct {
		handler      http.HandlerFunc
		reason, says string
	}{
		"a web page":          {answer(200, "<html>"), "SlurmBadReply", "<html>"},
		"other JSON":          {answer(200, `{"ok": true}`), "SlurmBadReply", "not Slurm's"},
		"a cut reply":         {answer(200, noJobs[:20]), "SlurmBadReply", "not Slurm's"},
		"a gateway":           {answer(502, "no upstream"), "SlurmBadReply", "HTTP 502"},
		"a gateway's JSON":    {answer(503, `{"errors": [{"message": "no upstream"}]}`), "SlurmBadReply", "no upstream"},
		"a gateway's login":   {answer(401, `{"errors": [{"message": "log in"}]}`), "SlurmTokenRefused", "log in"},
		"an empty error":      {answer(200, `{"errors": [{}], "jobs": []}`), "SlurmBadReply", "not Slurm's"},
		"an unnumbered error": {answer(500, `{"errors": [{"error": "out of threads"}]}`), "SlurmError", "out of threads"},
		"no list":             {answer(200, `{"errors": []}`), "SlurmBadReply", "no list of jobs"},
		"no state":            {own(``), "SlurmBadReply", "job 1 has no state"},
		"an empty state":      {own(`, "job_state": ""`), "SlurmBadReply", "job 1 has no state"},
		"a huge hostlist":     {own(`, "job_state": "FAILED", "nodes": "n[1-999999999]"`), "SlurmBadReply", "more than 65536 hosts"},
		"an echo":             {answer(401, strings.Repeat("x", 70)+rootToken), "SlurmTokenRefused", "x***"},
		"an echo in JSON":     {answer(500, `{"errors": [{"description": "bad `+rootToken+`"}]}`), "SlurmError", "bad ***"},
		"a redirect":          {http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP, "SlurmBadReply", "redirects"},
		"a dropped socket":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "SlurmUnreachable", "EOF"},
		"an echo for a status line": {func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				_, _ = io.WriteString(conn, rootToken+"\r\n\r\n")
				_ = conn.Close()
			}
		}, "SlurmUnreachable", "***"},
		"an endless reply": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		}, "SlurmBadReply", "larger than the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t, slurm.Options{URL: serve(t, tc.handler), MaxReplyBytes: 1 << 16})
			refused := refusal(t, c.Start(t.Context(), request("w1")))
			assert.Equal(t, tc.reason, refused.Reason)
			assert.Contains(t, refused.Message, tc.says)
			assert.NotContains(t, refused.Message, rootToken[:12])
			_, err := c.Observe(t.Context(), owner)
			assert.EqualError(t, err, refused.Message)
		})
	}
}

func TestSlurmThatIsDownRefuses(t *testing.T) {
	c := newClient(t, slurm.Options{URL: "unix://" + filepath.Join(t.TempDir(), "socket")})
	assert.Equal(t, "SlurmUnreachable", refusal(t, c.Start(t.Context(), request("w1"))).Reason)
	assert.Equal(t, "SlurmUnreachable", refusal(t, c.Undrain(t.Context(), drain("w1", "gpu"))).Reason)
}

func TestSlowSlurmCostsOneDeadline(t *testing.T) {
	var recovered atomic.Bool
	c := newClient(t, slurm.Options{Timeout: 500 * time.Millisecond, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !recovered.Load() {
			<-r.Context().Done()
		}
		answer(200, noJobs)(w, r)
	})})
	assert.Equal(t, "SlurmTimeout", refusal(t, c.Start(t.Context(), request("w1"))).Reason)

	// A caller that waited for a new listing would see the recovery.
	recovered.Store(true)
	c.advance(c.PollInterval())
	_, err := c.Observe(t.Context(), owner)
	require.ErrorContains(t, err, "in time")
	require.Eventually(t, func() bool {
		c.advance(c.PollInterval())
		_, err := c.Observe(t.Context(), owner)
		return err == nil
	}, time.Minute, 10*time.Millisecond)
}

func TestCallerThatGivesUpDoesNotSpoilTheListing(t *testing.T) {
	release := make(chan struct{})
	c := newClient(t, slurm.Options{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-release
		answer(200, noJobs)(w, r)
	})})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Observe(ctx, owner)
	close(release)
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, c.tasks())
}

func TestTokenIsReadAgain(t *testing.T) {
	var seen atomic.Value
	file := tokenFile(t, rootToken)
	c := newClient(t, slurm.Options{TokenFile: file, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.Header.Get("X-SLURM-USER-NAME") + " " + r.Header.Get("X-SLURM-USER-TOKEN"))
		answer(200, noJobs)(w, r)
	})})
	c.poll()
	assert.Equal(t, "root "+rootToken, seen.Load())
	next := token(`{"username":"health"}`)
	require.NoError(t, os.WriteFile(file, []byte("SLURM_JWT="+next+"\n"), 0o600))
	c.poll()
	assert.Equal(t, "health "+next, seen.Load())
}

func TestHTTPSNeedsATrustedCertificate(t *testing.T) {
	server := httptest.NewTLSServer(answer(200, noJobs))
	defer server.Close()
	_, err := newClient(t, slurm.Options{URL: server.URL}).Observe(t.Context(), owner)
	require.ErrorContains(t, err, "certificate")
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	assert.Empty(t, newClient(t, slurm.Options{URL: server.URL, TLS: &tls.Config{RootCAs: roots}}).tasks())
}

func TestScontrolGetsArgumentsAndItsErrorHidesTheToken(t *testing.T) {
	scontrol := filepath.Join(t.TempDir(), "scontrol")
	require.NoError(t, os.WriteFile(scontrol, []byte("#!/bin/sh\nprintf '<%s>' \"$SLURM_JWT\" \"$@\"\nexit 1\n"), 0o700))
	mux := http.NewServeMux()
	mux.Handle("/slurm/v0.0.38/", answer(200, `{"errors": [], "nodes": [{"name": "w1", "state": "idle"}]}`))
	c := newClient(t, slurm.Options{URL: serve(t, mux.ServeHTTP), Scontrol: scontrol})
	r := drain("w1", "gpu")
	r.Message = "\"$(id)\"\nstate=down"
	assert.Contains(t, fmt.Sprint(c.Drain(t.Context(), r)),
		"<***><update><nodename=w1><state=DRAIN><reason=paddock[prod:gpu] (id) state down #")
}
