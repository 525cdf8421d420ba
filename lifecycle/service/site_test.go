package service

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
)

const patience = 30 * time.Second

var configMaps = corev1.Resource("configmaps")

// site is package fake's nodes beside an API server that has only one namespace's ConfigMaps.
type site struct {
	*fake.Kubernetes
	t   *testing.T
	url string

	mu      sync.Mutex
	objects map[string]*corev1.ConfigMap
	// events[i] has resource version i+1. changed is closed, and replaced, with each.
	events  []event
	changed chan struct{}
	// forbidden is an HTTP method.
	forbidden string
}

type event struct {
	Type   string            `json:"type"`
	Object *corev1.ConfigMap `json:"object"`
}

func newSite(t *testing.T, nodes ...string) *site {
	s := &site{Kubernetes: fake.New(fake.Options{}), t: t, objects: map[string]*corev1.ConfigMap{}, changed: make(chan struct{})}
	s.record("ADDED", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "unrelated"}})
	for _, name := range nodes {
		s.AddNode(name, nil)
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) open(opts Options) *Service {
	s.t.Helper()
	opts.Engine.Backends = func(_ *kube.Client, b *lifecycle.Backends) error {
		*b = lifecycle.Backends{
			Store: s.Store(), Isolator: s.Isolator(), Drainer: s.Drainer(), Workspace: s.Workspace(), Images: s.Images(),
			Caches: s.Caches(), Volumes: s.Volumes(), Reporter: s.Reporter(), Checkers: map[string]check.Checker{check.BackendPod: s.Checker()},
		}
		b.Queue = s.Queue()
		return nil
	}
	svc, err := Open(s.ctx(), &rest.Config{Host: s.url}, opts)
	require.NoError(s.t, err)
	s.t.Cleanup(svc.Close)
	return svc
}

// runKubelets lets pods start and stop until the test ends.
func (s *site) runKubelets() {
	go wait.UntilWithContext(s.t.Context(), func(context.Context) { s.Step() }, time.Millisecond)
}

func (s *site) forbid(method string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forbidden = method
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	if r.URL.Query().Has("watch") {
		s.watch(w, r, selector)
		return
	}
	reply, failure := s.answer(r, selector)
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(failure.ErrStatus.Code))
		reply = failure.ErrStatus
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *site) answer(r *http.Request, selector labels.Selector) (any, *apierrors.StatusError) {
	name, sent := path.Base(r.URL.Path), &corev1.ConfigMap{}
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		body, _ := io.ReadAll(r.Body)
		if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, sent); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		name = sent.Name
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stored := s.objects[name]; {
	case r.Method == s.forbidden:
		return nil, apierrors.NewForbidden(configMaps, name, errors.New("no such right"))
	case name == configMaps.Resource:
		list := corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.events))}}
		for _, cm := range s.objects {
			if selector.Matches(labels.Set(cm.Labels)) {
				list.Items = append(list.Items, *cm)
			}
		}
		return list, nil
	case r.Method == http.MethodPost && stored != nil:
		return nil, apierrors.NewAlreadyExists(configMaps, name)
	case r.Method == http.MethodPost:
		sent.UID, sent.CreationTimestamp = uuid.NewUUID(), metav1.Now()
		return s.record("ADDED", sent), nil
	case stored == nil:
		return nil, apierrors.NewNotFound(configMaps, name)
	case r.Method == http.MethodPut && sent.ResourceVersion != stored.ResourceVersion:
		return nil, apierrors.NewConflict(configMaps, name, errors.New("it has changed"))
	case r.Method == http.MethodPut:
		return s.record("MODIFIED", sent), nil
	case r.Method == http.MethodDelete:
		defer delete(s.objects, name)
		return s.record("DELETED", stored.DeepCopy()), nil
	default:
		return stored, nil
	}
}

func (s *site) record(kind string, cm *corev1.ConfigMap) *corev1.ConfigMap {
	cm.APIVersion, cm.Kind, cm.ResourceVersion = "v1", "ConfigMap", strconv.Itoa(len(s.events)+1)
	s.objects[cm.Name], s.events = cm, append(s.events, event{kind, cm})
	close(s.changed)
	s.changed = make(chan struct{})
	return cm
}

func (s *site) watch(w http.ResponseWriter, r *http.Request, selector labels.Selector) {
	seen, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for {
		s.mu.Lock()
		events, changed := s.events[seen:], s.changed
		s.mu.Unlock()
		for _, e := range events {
			if seen++; selector.Matches(labels.Set(e.Object.Labels)) {
				_ = json.NewEncoder(w).Encode(e)
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
