package standalone

import (
	"context"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport/spdy"
)

const portForwardProtocol = "portforward.k8s.io"

// forwardTo reaches the master's pages as kubectl port-forward does, from inside its pod. The
// API server's proxy would come over the network, from an address that no NetworkPolicy can name.
func forwardTo(config *rest.Config, master *corev1.Pod) dialer {
	return func(ctx context.Context) (io.ReadWriter, error) {
		type opened struct {
			stream io.ReadWriter
			err    error
		}
		// The library waits for the server's answer past the end of the context.
		done := make(chan opened, 1)
		go func() {
			stream, err := openStream(ctx, config, master)
			done <- opened{stream, err}
		}()
		select {
		case result := <-done:
			return result.stream, result.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func openStream(ctx context.Context, config *rest.Config, master *corev1.Pod) (httpstream.Stream, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	url := server.JoinPath("api/v1/namespaces", master.Namespace, "pods", master.Name, "portforward")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	// A redirect would take the operator's credentials along.
	direct := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	connection, _, err := spdy.Negotiate(upgrader, direct, request, portForwardProtocol)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })

	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, uiPort(master))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	// The kubelet forwards nothing until both streams exist, and an error that is not read blocks the other.
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	go func() { _, _ = io.Copy(io.Discard, failures) }()
	return open(corev1.StreamTypeData)
}
