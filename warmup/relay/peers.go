package relay

// This file makes a copier's requests.

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// peers are the other machines of a transfer.
type peers struct {
	*Transfer
	client *http.Client
	holder string
}

func newPeers(t *Transfer, config *tls.Config, holder string) *peers {
	// A transport of its own goes through no proxy.
	return &peers{Transfer: t, holder: holder, client: &http.Client{Transport: &http.Transport{
		TLSClientConfig: config, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: t.patience() / 3}).DialContext(ctx, network, address)
			return impatient{conn, t.patience()}, err
		},
	}}}
}

// impatient is a connection whose reads fail after a silence.
type impatient struct {
	net.Conn
	patience time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (p *peers) request(ctx context.Context, method, address, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s answered %s", address, response.Status)
	}
	return response.Body, nil
}

// join returns the copiers just ahead. It tries for a while, since a new pod's network may take a moment to work.
func (p *peers) join(ctx context.Context) ([]string, error) {
	for deadline := time.Now().Add(p.patience()); ; {
		ahead, err := p.askLine(ctx, http.MethodPost)
		if err == nil || time.Now().After(deadline) {
			return ahead, err
		}
		select {
		case <-time.After(p.heartbeat() / 10):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// leave spares later copiers the wait for a source that has gone.
func (p *peers) leave(ctx context.Context) { _, _ = p.askLine(ctx, http.MethodDelete) }

func (p *peers) askLine(ctx context.Context, method string) (ahead []string, err error) {
	_, port, _ := net.SplitHostPort(p.Listener.Addr().String())
	body, err := p.request(ctx, method, p.holder, "/line?port="+port)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	err = json.NewDecoder(io.LimitReader(body, 4<<10)).Decode(&ahead)
	return ahead, err
}

// place is how far a copier has come in which stream.
type place struct {
	offset int64
	first  digest
}

func (p *peers) openStream(ctx context.Context, address string, at place) (io.ReadCloser, error) {
	return p.request(ctx, http.MethodGet, address, fmt.Sprintf("/stream?offset=%d&first=%x", at.offset, at.first))
}
