// Package rest speaks to slurmrestd: API v0.0.38, and v0.0.41 to v0.0.44.
package rest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/internal/text"
)

// legacy is the version of Slurm 22.05. All later ones share one format.
const legacy = 38

var versions = []int{44, 43, 42, 41, legacy}

// Config is described by the options of package slurm, which fills in the defaults.
type Config struct {
	URL, TokenFile, User string
	TLS                  *tls.Config
	Timeout              time.Duration
	MaxReplyBytes        int64
	Scontrol             string
}

// Client is safe for concurrent use. Each of its errors is an [*Error].
type Client struct {
	config Config
	base   string
	http   *http.Client
	// found is the API version that last answered, or 0.
	found atomic.Int32
}

// New checks the URL and the token, and sends nothing.
func New(config Config) (*Client, error) {
	transport := &http.Transport{
		TLSClientConfig: config.TLS,
		// On a reused connection that the server has closed, nobody knows whether a submission arrived.
		DisableKeepAlives: true,
	}
	c := &Client{config: config, base: strings.TrimRight(config.URL, "/"), http: &http.Client{
		Transport: transport,
		// A redirect would take the token along.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	// The URL is left out of the errors, since it may hold a secret.
	u, err := url.Parse(config.URL)
	switch {
	case err == nil && (u.User != nil || strings.ContainsAny(config.URL, "?#")):
		return nil, errors.New("the URL has a user, query or fragment; leave those out")
	case err == nil && u.Scheme == "unix" && u.Host == "" && u.Path != "":
		c.base = "http://localhost"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", u.Path)
		}
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the URL must be http://HOST:PORT, https://HOST:PORT or unix:///PATH")
	}
	if _, err := c.credentials(); err != nil {
		return nil, err
	}
	return c, nil
}

// session is one operation: all its requests share a token and a version.
type session struct {
	*Client
	credentials
	version int
	// wrote says that the last request could change something.
	wrote bool
}

// with runs an operation within the deadline, and keeps the token out of its error.
func (c *Client) with(ctx context.Context, what string, operation func(context.Context, *session) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	creds, err := c.credentials()
	s := &session{Client: c, credentials: creds}
	if err == nil {
		err = s.run(ctx, operation)
	}
	if err == nil {
		return nil
	}
	failure := Error{Reason: ReasonGarbage, Message: err.Error()}
	if known := new(Error); errors.As(err, &known) {
		failure = *known
	}
	failure.MayHaveHappened = failure.MayHaveHappened && s.wrote
	if creds.token != "" {
		failure.Message = strings.ReplaceAll(failure.Message, creds.token, "***")
	}
	failure.Message = text.Head(what+": "+failure.Message, 512)
	return &failure
}

func (s *session) run(ctx context.Context, operation func(context.Context, *session) error) error {
	if s.version = int(s.found.Load()); s.version != 0 {
		if err := operation(ctx, s); !Is(err, ReasonVersion) {
			return err
		}
		// Slurm was upgraded, and nothing has been done.
		s.found.Store(0)
	}
	if err := s.findVersion(ctx); err != nil {
		return err
	}
	return operation(ctx, s)
}

func (s *session) findVersion(ctx context.Context) error {
	for _, s.version = range versions {
		_, err := s.call(ctx, http.MethodGet, "ping", nil)
		if Is(err, ReasonVersion) {
			continue
		}
		if err == nil {
			s.found.Store(int32(s.version))
		}
		return err
	}
	return &Error{Reason: ReasonVersion, Message: "the server offers neither API v0.0.38 nor v0.0.41 to v0.0.44; check the URL and slurmrestd's plugins"}
}

// call makes one request. Beside an error it returns whatever Slurm did answer.
func (s *session) call(ctx context.Context, method, path string, body any) (reply, error) {
	s.wrote = method != http.MethodGet
	status, data, err := s.exchange(ctx, method, path, body)
	if err != nil {
		return reply{}, err
	}
	return s.decode(status, data)
}

func (s *session) exchange(ctx context.Context, method, path string, body any) (status int, data []byte, err error) {
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, fmt.Sprintf("%s/slurm/v0.0.%d/%s", s.base, s.version, path), bytes.NewReader(data))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("X-SLURM-USER-NAME", s.user)
	req.Header.Set("X-SLURM-USER-TOKEN", s.token)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return 0, nil, s.transportError(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if data, err = io.ReadAll(io.LimitReader(resp.Body, s.config.MaxReplyBytes+1)); err != nil {
		return 0, nil, s.transportError(ctx, err)
	}
	if int64(len(data)) > s.config.MaxReplyBytes {
		return 0, nil, garbage("the reply is larger than the limit of %d bytes", s.config.MaxReplyBytes)
	}
	// An echo of the token goes before any of the reply is shortened or shown.
	if token := []byte(s.token); bytes.Contains(data, token) {
		data = bytes.ReplaceAll(data, token, []byte("***"))
	}
	return resp.StatusCode, data, nil
}
