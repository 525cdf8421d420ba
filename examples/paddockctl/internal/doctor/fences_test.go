package doctor

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock/allocator"
)

func labelled(name, key, value string) corev1.Namespace {
	return corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{key: value}}}
}

func TestTenantsAreThoseOfClustersAndOfQueues(t *testing.T) {
	want := []corev1.Namespace{labelled("owned", WorkspaceLabel, "uid"), labelled("used", "a", ""), labelled("listed", "a", ""), labelled("holding", "a", "")}
	all := append([]corev1.Namespace{labelled("other", "a", "")}, want...)
	accounts := []corev1.ServiceAccount{{ObjectMeta: metav1.ObjectMeta{Namespace: "used"}}}
	queues := []unstructured.Unstructured{{Object: map[string]any{"spec": map[string]any{"namespaces": []any{"listed", "missing"}}}}}
	nodes := []allocator.Node{{Record: allocator.Record{Namespace: "holding"}}}
	assert.Equal(t, want, Tenants(all, accounts, queues, nodes))
}

func TestATenantsNamespaceFailsUnlessSomethingForbidsHostPath(t *testing.T) {
	for name, c := range map[string]struct {
		level  string
		answer error
		want   Level
	}{
		"no level":              {"", nil, Fail},
		"privileged":            {"privileged", nil, Fail},
		"baseline":              {"baseline", nil, OK},
		"restricted":            {"restricted", nil, OK},
		"the cluster's default": {"", errors.New(`violates PodSecurity "baseline:latest": hostPath volumes (volume "node")`), OK},
		"another policy":        {"privileged", errors.New("HostPath volumes are forbidden"), OK},
		"a full quota":          {"", errors.New("exceeded quota"), Fail},
	} {
		findings := HostPaths([]corev1.Namespace{labelled("team", enforceLabel, c.level)}, "busybox", func(*corev1.Pod) error { return c.answer })
		if assert.Len(t, findings, 1, name) {
			assert.Equal(t, c.want, findings[0].Level, name)
		}
	}
}
