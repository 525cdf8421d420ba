package labtest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Request is one that the API server has answered.
type Request struct {
	Time      time.Time
	Verb      string
	Resource  string // such as "nodes" or "pods/eviction"
	Namespace string
	Name      string
	Code      int
	// Denied says that its user lacked a right. A write into a namespace that is being deleted has the same code.
	Denied bool
}

// String returns a line such as "patch nodes /node-1 200".
func (r Request) String() string {
	return fmt.Sprintf("%s %s %s/%s %d", r.Verb, r.Resource, r.Namespace, r.Name, r.Code)
}

// Audit reads what one user has asked of the API server since [StartAudit].
type Audit struct {
	user   string
	offset int64
}

// ServiceAccountUser returns the user name of a ServiceAccount.
func ServiceAccountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

func auditLog() string { return filepath.Join(Dir(), "log", "audit.jsonl") }

// StartAudit starts to count a user's requests. Kubernetes's own components
// share the user "admin", so give the program under test a ServiceAccount.
func StartAudit(t testing.TB, user string) Audit {
	t.Helper()
	info, err := os.Stat(auditLog())
	require.NoError(t, err)
	return Audit{user: user, offset: info.Size()}
}

// Requests returns the finished requests, in order.
func (a Audit) Requests(t testing.TB) []Request {
	t.Helper()
	file, err := os.Open(auditLog())
	require.NoError(t, err)
	defer file.Close()
	// Start at the end of the line that holds the byte before the offset, which may have been half written.
	_, err = file.Seek(a.offset-1, io.SeekStart)
	require.NoError(t, err)
	lines := bufio.NewReader(file)
	_, _ = lines.ReadBytes('\n')

	var requests []Request
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests
		}
		require.NoError(t, err)
		var event struct {
			Verb           string
			StageTimestamp time.Time
			User           struct{ Username string }
			ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus metav1.Status
		}
		require.NoError(t, json.Unmarshal(line, &event))
		if ref := event.ObjectRef; event.User.Username == a.user {
			answer := &apierrors.StatusError{ErrStatus: event.ResponseStatus}
			code := int(event.ResponseStatus.Code)
			requests = append(requests, Request{
				Time: event.StageTimestamp, Verb: event.Verb, Resource: filepath.Join(ref.Resource, ref.Subresource),
				Namespace: ref.Namespace, Name: ref.Name, Code: code,
				Denied: code == http.StatusForbidden && !apierrors.HasStatusCause(answer, corev1.NamespaceTerminatingCause),
			})
		}
	}
}

// RequireAllowed fails the test if the user lacked the right to any request.
func (a Audit) RequireAllowed(t testing.TB) {
	t.Helper()
	for _, r := range a.Requests(t) {
		require.False(t, r.Denied, "%s lacks the right to %v", a.user, r)
	}
}

// Writes returns the requests that tried to change something, except those on Leases.
func (a Audit) Writes(t testing.TB) []Request {
	t.Helper()
	return slices.DeleteFunc(a.Requests(t), func(r Request) bool {
		return slices.Contains([]string{"get", "list", "watch"}, r.Verb) || r.Resource == "leases"
	})
}
