// Package webhook places the pods and Spark objects that have the label paddock.dev/place, and serves the webhook of jobs.
// Its manifests, with the rights that it adds, are in config/webhook.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/paddock/paddock/workload"
)

// name is that of the Service, the Secret and the MutatingWebhookConfiguration.
const name = "paddock-webhook"

// Options say where the webhook is served, and for which clusters.
type Options struct {
	// Address is a host, which may be empty, and a port.
	Address string
	// Namespace is Paddock's own.
	Namespace string
	// TenantClusters says that the operator serves that kind too.
	TenantClusters bool
	// Kinds are those that pass the label on to their pods.
	Kinds workload.Kinds
	// Jobs is the webhook of package jobs.
	Jobs admission.Handler
}

// Add makes the manager serve the webhook, whether or not it leads.
func Add(ctx context.Context, mgr manager.Manager, opts Options) error {
	host, service, _ := net.SplitHostPort(opts.Address) // A bad address leaves no port.
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("%q is no address; give one such as :9443", opts.Address)
	}
	if err := corev1.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	cert, err := addCertificate(ctx, mgr, opts.Namespace)
	if err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{Host: host, Port: int(port), TLSOpts: []func(*tls.Config){func(config *tls.Config) {
		config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return cert.load(hello.Context()) }
	}}})
	placer := &handler{reader: mgr.GetAPIReader(), ownNamespace: opts.Namespace, tenantClusters: opts.TenantClusters, kinds: opts.Kinds}
	server.Register("/place", &webhook.Admission{Handler: placer})
	server.Register("/jobs", &webhook.Admission{Handler: opts.Jobs})
	return errors.Join(
		mgr.Add(server),
		mgr.AddReadyzCheck("certificate", cert.ready),
		mgr.AddReadyzCheck("webhook", server.StartedChecker()),
	)
}

// certificate is the one in the Secret, which a rotator in each replica keeps valid. It is watched
// and not mounted, since a kubelet takes a minute to bring a new one into a pod.
type certificate struct {
	secrets client.Reader
	key     client.ObjectKey
	// trusted is closed once the webhook's configuration has the authority.
	trusted chan struct{}
}

func addCertificate(ctx context.Context, mgr manager.Manager, namespace string) (*certificate, error) {
	key := client.ObjectKey{Namespace: namespace, Name: name}
	// Without this, a missing right would show only as a cache that never fills.
	if err := mgr.GetAPIReader().Get(ctx, key, &corev1.Secret{}); err != nil {
		return nil, fmt.Errorf("install the kustomize component config/webhook first: %w", err)
	}
	secrets, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces:    map[string]cache.Config{namespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", name),
	})
	if err != nil {
		return nil, err
	}
	if _, err := secrets.GetInformer(ctx, &corev1.Secret{}); err != nil {
		return nil, err
	}
	// The rotator gives up unless it finds a file where the Secret would be mounted. It does not read it.
	dir := filepath.Join(os.TempDir(), name)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), nil, 0o600)); err != nil {
		return nil, err
	}
	cert := &certificate{secrets: secrets, key: key, trusted: make(chan struct{})}
	return cert, errors.Join(
		mgr.Add(everyReplica{secrets}),
		rotator.AddRotator(mgr, &rotator.CertRotator{
			SecretKey: key, CertDir: dir, IsReady: cert.trusted,
			CAName: name + "-ca", CAOrganization: "paddock", DNSName: name + "." + namespace + ".svc",
			Webhooks: []rotator.WebhookInfo{{Name: name, Type: rotator.Mutating}},
		}),
	)
}

// everyReplica runs without waiting for the lease.
type everyReplica struct{ manager.Runnable }

func (everyReplica) NeedLeaderElection() bool { return false }

func (c *certificate) load(ctx context.Context) (*tls.Certificate, error) {
	var secret corev1.Secret
	if err := c.secrets.Get(ctx, c.key, &secret); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", c.key, err)
	}
	return &pair, nil
}

func (c *certificate) ready(*http.Request) error {
	select {
	case <-c.trusted:
		return nil
	default:
		return errors.New("the webhook's configuration does not have its certificate authority yet")
	}
}
