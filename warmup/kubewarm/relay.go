package kubewarm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/warmup"
)

const (
	// secretAnnotation, on a server's pod, names the Secret that has its transfer's key under keyInSecret.
	secretAnnotation = "paddock.dev/key-secret"
	keyInSecret      = "key"
)

// Relay is a [warmup.Relay] and a [paddock.Notifier]. Each task is a pod of the agent in Paddock's
// namespace. Each server has a key of its own, in a Secret that goes with its pod.
type Relay struct {
	opts     Options
	api      kubernetes.Interface
	runner   *nodetask.Runner
	progress progressReader
}

var (
	_ warmup.Relay     = (*Relay)(nil)
	_ paddock.Notifier = (*Relay)(nil)
)

// NewRelay returns the relay for the [Warmer] that has the same options, without making a request.
func NewRelay(c *kube.Client, opts Options) (*Relay, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	if _, err := reference.ParseNormalizedNamed(opts.AgentImage); err != nil {
		return nil, fmt.Errorf("agent image %q: %w", opts.AgentImage, err)
	}
	runner, err := nodetask.New(c, nodetask.Kind{Name: "relay", Judge: judgeAgent}, opts.MutatePod)
	if err != nil {
		return nil, err
	}
	api := kubecache.Of(c).Clientset()
	return &Relay{opts: opts, api: api, runner: runner, progress: progressReader{api: api, readings: map[string]*reading{}}}, nil
}

// judgeAgent does not wait for a key that is missing, since nothing brings that back.
func judgeAgent(pod *corev1.Pod) nodetask.Outcome {
	out := judge(pod)
	if out.Reason == "CreateContainerConfigError" {
		out.State = paddock.TaskAborted
	}
	return out
}

// Observe implements [warmup.Relay].
func (r *Relay) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	return r.runner.Observe(ctx, owner)
}

// Remove implements [warmup.Relay].
func (r *Relay) Remove(ctx context.Context, key paddock.TaskKey) error {
	return r.runner.Remove(ctx, key)
}

// Notify implements [paddock.Notifier].
func (r *Relay) Notify(fn func(paddock.Event)) { r.runner.Notify(fn) }

// Progress implements [warmup.Relay]. It goes by the last line of the pod's log.
func (r *Relay) Progress(key paddock.TaskKey) warmup.Progress {
	pod := r.runner.Pod(key)
	if pod == nil {
		return warmup.Progress{}
	}
	return r.progress.of(pod)
}

// Start implements [warmup.Relay].
func (r *Relay) Start(ctx context.Context, request warmup.RelayRequest) error {
	if request.Key.Namespace != "" {
		return errors.New("versions are copied from Paddock's namespace: the key must name none")
	}
	if err := checkCachePath(request.Path); err != nil {
		return invalidCache(err)
	}
	if request.From == nil {
		return r.startServer(ctx, request)
	}
	if r.runner.Pod(request.Key) != nil {
		return nil // Its server may have gone since.
	}
	server := r.runner.Pod(*request.From)
	if server == nil || server.Status.PodIP == "" {
		return &paddock.RefusedError{Reason: "ServerGone", Message: "the version is no longer offered on " + request.From.Node}
	}
	pod := r.agentPod(request, server.Annotations[secretAnnotation], "copy", "--from", net.JoinHostPort(server.Status.PodIP, agent.Port))
	return r.start(ctx, request, pod)
}

func (r *Relay) start(ctx context.Context, request warmup.RelayRequest, pod *corev1.Pod) error {
	return r.runner.Start(ctx, request.TaskRequest, nodetask.Template{Pod: pod, Least: nodetask.CPUAndMemory("250m", "128Mi")})
}

// startServer makes the pod before the Secret, which needs it for an owner. The kubelet takes longer to ask for that.
func (r *Relay) startServer(ctx context.Context, request warmup.RelayRequest) error {
	secret := "paddock-relay-" + strings.ToLower(rand.Text())
	pod := r.agentPod(request, secret, "serve", "--seal", inAgent(request.Path)+".seal", "--must-be-sealed="+strconv.FormatBool(request.MustBeShown))
	pod.Annotations[secretAnnotation] = secret
	pod.Spec.Containers[0].VolumeMounts[0].ReadOnly = true
	if err := r.start(ctx, request, pod); err != nil {
		return err
	}
	// It may be that of an earlier call, with another name for the Secret.
	if pod = r.runner.Pod(request.Key); pod == nil {
		return fmt.Errorf("the server's pod was deleted at once: %w", paddock.ErrConflict)
	}
	_, err := r.api.CoreV1().Secrets(pod.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            pod.Annotations[secretAnnotation],
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Immutable: ptr.To(true), StringData: map[string]string{keyInSecret: rand.Text()},
	}, metav1.CreateOptions{})
	return apierr.Classify("create the Secret of pod "+pod.Name, client.IgnoreAlreadyExists(err))
}

func inAgent(version string) string { return path.Join("/", rootName(0), version) }

func (r *Relay) agentPod(request warmup.RelayRequest, secret string, args ...string) *corev1.Pod {
	command := slices.Concat([]string{agent.Path}, args, []string{"--dir", inAgent(request.Path), "--error-file", corev1.TerminationMessagePathDefault})
	pod := rootPod(r.opts.AgentImage, command, []string{r.opts.CacheRoot}, "CHOWN", "FSETID")
	pod.Spec.ImagePullSecrets = nodetask.PullSecrets(r.opts.AgentPullSecrets)
	pod.Spec.Affinity = nodetask.WhileLabelled(request.Label)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	// Receiving and sending each keep a core busy on a fast link.
	c.Resources.Limits = nodetask.CPUAndMemory("4", "512Mi")
	c.Env = []corev1.EnvVar{{Name: agent.KeyVariable, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: keyInSecret},
	}}}
	return pod
}
