package kubecache

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/internal/exempt"
)

// server is an API server for ConfigMaps in memory, so that it runs on synctest's clock.
type server struct {
	mu sync.Mutex
	// log is the whole history. The version of an event is its index, plus one.
	log []event
	// compacted is the oldest version that a watch may start from.
	compacted int
	// failure, if set, is the status code of every reply.
	failure int
	// mute keeps events from the watches.
	mute bool
	// endless keeps new watches open past their timeout, as a dead connection does.
	endless  bool
	watches  []*openWatch
	requests []string
}

// event has no object if it only uses up a version.
type event struct {
	Type   watch.EventType   `json:"type"`
	Object *corev1.ConfigMap `json:"object"`
}

type openWatch struct {
	// sent is the version up to which it has had the events.
	sent   int
	events chan event
	body   *io.PipeWriter
}

func (s *server) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.send()
}

func (s *server) send() {
	for _, w := range s.watches {
		for ; !s.mute && w.sent < len(s.log); w.sent++ {
			if e := s.log[w.sent]; e.Object != nil {
				w.events <- e
			}
		}
	}
}

func (s *server) record(kind watch.EventType, name, value string) *corev1.ConfigMap {
	obj := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: strconv.Itoa(len(s.log) + 1)},
		Data:       map[string]string{"value": value},
	}
	s.log = append(s.log, event{kind, obj})
	return obj
}

func (s *server) put(name, value string) { s.change(func() { s.record(watch.Modified, name, value) }) }
func (s *server) remove(name string)     { s.change(func() { s.record(watch.Deleted, name, "last") }) }

// restore goes back to a version, and then skips some. It leaves the watches open.
func (s *server) restore(version, bump int) {
	s.change(func() { s.log = append(s.log[:version], make([]event, bump)...) })
}

// restart ends the watches as a server that shuts down does: without an error.
func (s *server) restart() {
	s.change(func() {
		for _, w := range s.watches {
			_ = w.body.Close()
		}
		s.watches, s.mute = nil, false
	})
}

func (s *server) objects() map[string]corev1.ConfigMap {
	all := map[string]corev1.ConfigMap{}
	for _, e := range s.log {
		switch e.Type {
		case watch.Modified:
			all[e.Object.Name] = *e.Object
		case watch.Deleted:
			delete(all, e.Object.Name)
		}
	}
	return all
}

func (s *server) values() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := map[string]string{}
	for name, obj := range s.objects() {
		values[name] = obj.Data["value"]
	}
	return values
}

// takeRequests returns what was asked since the last call: "list", "list metadata", "get NAME", "patch" or "watch".
func (s *server) takeRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = nil
	return taken
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.send()
	switch {
	case s.failure != 0:
		return jsonReply(s.failure, nil), nil
	case req.Method == http.MethodPatch:
		s.requests = append(s.requests, "patch")
		value, err := io.ReadAll(req.Body)
		return jsonReply(http.StatusOK, s.record(watch.Modified, path.Base(req.URL.Path), string(value))), err
	case req.URL.Query().Has("watch"):
		return s.watch(req), nil
	}
	return s.list(req), nil
}

func jsonReply(code int, body any) *http.Response {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(code)
	_ = json.NewEncoder(reply).Encode(body)
	return reply.Result()
}

func (s *server) list(req *http.Request) *http.Response {
	query, all := req.URL.Query(), s.objects()
	list := corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	list.ResourceVersion = strconv.Itoa(len(s.log))
	asked := "list"
	if name, ok := strings.CutPrefix(query.Get("fieldSelector"), "metadata.name="); ok {
		asked = "get " + name
		maps.DeleteFunc(all, func(other string, _ corev1.ConfigMap) bool { return other != name })
	} else if strings.Contains(req.Header.Get("Accept"), "PartialObjectMetadataList") {
		asked = "list metadata"
		list.TypeMeta = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}
	}
	s.requests = append(s.requests, asked)
	limit, _ := strconv.Atoi(query.Get("limit"))
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(list.Items) == limit {
			list.Continue = name
			break
		}
		if name >= query.Get("continue") {
			list.Items = append(list.Items, all[name])
		}
	}
	return jsonReply(http.StatusOK, list)
}

// watch stays silent from a version that is yet to come, as the real server does.
func (s *server) watch(req *http.Request) *http.Response {
	s.requests = append(s.requests, "watch")
	from, _ := strconv.Atoi(req.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(req.URL.Query().Get("timeoutSeconds"))
	if from < s.compacted {
		return jsonReply(http.StatusGone, nil)
	}
	resp := jsonReply(http.StatusOK, nil)
	w := &openWatch{sent: from, events: make(chan event, 1024)}
	resp.Body, w.body = io.Pipe()
	s.watches = append(s.watches, w)
	var timeout <-chan time.Time
	if !s.endless {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	go func() {
		defer w.body.Close()
		for {
			select {
			case e := <-w.events:
				_ = json.NewEncoder(w.body).Encode(e)
			case <-timeout:
				return
			case <-req.Context().Done():
				return
			}
		}
	}()
	return resp
}

// newView returns a view that is not running yet.
func (s *server) newView(t *testing.T) *View[*corev1.ConfigMap] {
	t.Helper()
	cache, err := New(&rest.Config{Host: "http://in-memory.invalid", Transport: s}, "own", exempt.Namespaces{}, logr.Discard())
	require.NoError(t, err)
	view, err := Watch(cache, &corev1.ConfigMap{}, Scope{}, Whole)
	require.NoError(t, err)
	return view
}

// startView returns a view that is filled, and runs until the test ends.
func (s *server) startView(t *testing.T) *View[*corev1.ConfigMap] {
	t.Helper()
	view := s.newView(t)
	go func() { assert.NoError(t, view.cache.Run(t.Context())) }()
	require.NoError(t, view.cache.WaitForSync(t.Context()))
	return view
}

func valuesOf(t *testing.T, view *View[*corev1.ConfigMap]) map[string]string {
	t.Helper()
	all, err := view.List(t.Context())
	require.NoError(t, err)
	values := map[string]string{}
	for _, obj := range all {
		values[obj.Name] = obj.Data["value"]
	}
	return values
}
