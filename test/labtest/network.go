package labtest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// Serve answers pods' requests until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(Host(), "0"))
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// CutLink takes a real node off the network until restore is called or the test ends.
func CutLink(t testing.TB, node string) (restore func()) {
	t.Helper()
	Run(t, "ip", "link", "set", node, "down")
	return untilCleanup(t, "ip", "link", "set", node, "up")
}

// CutPeerLinks drops all traffic between a real node, with its pods, and the other nodes
// and theirs, until restore is called or the test ends. It still reaches [Host], and so the API server.
func CutPeerLinks(t testing.TB, node string) (restore func()) {
	t.Helper()
	// The lab's nodes and pods have the addresses of this network that follow the host's.
	const peers = "10.99.0.2-10.99.255.255"
	apply := func(action string) {
		for _, rule := range [][]string{
			{"PREROUTING", "-i", "eth0", "-m", "iprange", "--src-range", peers},
			{"POSTROUTING", "-o", "eth0", "-m", "iprange", "--dst-range", peers},
		} {
			Run(t, "ip", slices.Concat([]string{"netns", "exec", node, "iptables", "-t", "mangle", action}, rule, []string{"-j", "DROP"})...)
		}
	}
	apply("-A")
	restore = sync.OnceFunc(func() { apply("-D") })
	t.Cleanup(restore)
	return restore
}

// ThrottleLink limits what a real node receives to a rate such as "8mbit",
// until restore is called or the test ends.
func ThrottleLink(t testing.TB, node, rate string) (restore func()) {
	t.Helper()
	Run(t, "tc", "qdisc", "add", "dev", node, "root", "tbf", "rate", rate, "burst", "256kb", "latency", "100ms")
	return untilCleanup(t, "tc", "qdisc", "del", "dev", node, "root")
}

func untilCleanup(t testing.TB, name string, args ...string) func() {
	undo := sync.OnceFunc(func() { Run(t, name, args...) })
	t.Cleanup(undo)
	return undo
}

// APILink is a way to the API server that a test can cut for its clients alone.
type APILink struct {
	address string

	mu   sync.Mutex
	up   context.Context
	down context.CancelFunc
}

// NewAPILink returns a link that works until it is cut or the test ends.
func NewAPILink(t testing.TB) *APILink {
	t.Helper()
	server := strings.TrimPrefix(Config(t).Host, "https://")
	// The API server's certificate is valid for Host on any port.
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(Host(), "0"))
	require.NoError(t, err)
	l := &APILink{address: listener.Addr().String()}
	l.Restore()
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.forward(conn, server)
		}
	}()
	return l
}

// Route returns a copy of a connection that goes through the link.
func (l *APILink) Route(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + l.address
	return config
}

// Cut breaks the open connections, and each new one until [APILink.Restore].
func (l *APILink) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down()
}

// Restore lets connections through again.
func (l *APILink) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up == nil || l.up.Err() != nil {
		l.up, l.down = context.WithCancel(context.Background())
	}
}

func (l *APILink) forward(conn net.Conn, server string) {
	defer conn.Close()
	l.mu.Lock()
	ctx, cancel := context.WithCancel(l.up)
	l.mu.Unlock()
	defer cancel()
	upstream, err := new(net.Dialer).DialContext(ctx, "tcp", server)
	if err != nil {
		return
	}
	defer upstream.Close()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		cancel()
	}
	go pipe(conn, upstream)
	go pipe(upstream, conn)
	<-ctx.Done()
}
