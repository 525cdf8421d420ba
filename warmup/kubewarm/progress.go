package kubewarm

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/warmup"
)

const (
	// A pod's log is read at most every readEvery, and only while somebody asks.
	readEvery = time.Second
	// readTimeout ends a read from a node that is down. An older reading is forgotten.
	readTimeout = 15 * time.Second
)

// progressReader reads the agents' logs in the background, so that no pass waits for a kubelet.
type progressReader struct {
	api kubernetes.Interface

	mu sync.Mutex
	// readings are keyed by the pod's name.
	readings map[string]*reading
}

type reading struct {
	warmup.Progress
	begun    time.Time
	underWay bool
}

// of returns the last reading, and sees to it that a newer one follows.
func (p *progressReader) of(pod *corev1.Pod) warmup.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.readings, func(_ string, r *reading) bool { return time.Since(r.begun) > readTimeout })
	r := p.readings[pod.Name]
	if r == nil {
		r = &reading{}
		p.readings[pod.Name] = r
	}
	if !r.underWay && time.Since(r.begun) >= readEvery {
		r.begun, r.underWay = time.Now(), true
		go p.read(pod, r)
	}
	return r.Progress
}

func (p *progressReader) read(pod *corev1.Pod, into *reading) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	last := &corev1.PodLogOptions{Container: nodetask.MainContainer, TailLines: ptr.To[int64](1), LimitBytes: ptr.To[int64](1024)}
	line, err := p.api.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, last).DoRaw(ctx)
	var now warmup.Progress
	if err == nil {
		_, err = fmt.Sscanf(string(line), agent.ProgressFormat, &now.Bytes, &now.Total, &now.BytesPerSecond)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	into.underWay = false
	if err == nil { // The copy does not depend on its log.
		into.Progress = now
	}
}
