package lifecycle_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/warmup"
)

// The sample is the record that version 1 left on a node of this cluster. It
// never changes: if this fails, an upgrade would drop claims or run steps again.
func TestANodePreparedByVersion1RunsNoStepAgain(t *testing.T) {
	s := newSite(t, 1)
	s.label("n1", "zone", "a")
	s.defineGPU(func(spec *check.Spec) { spec.Pod.Command = []string{"diag"} })
	spec := checked(warmed(counted(1)))
	spec.Nodes.Selector, spec.Nodes.SameTopologyKey = &metav1.LabelSelector{MatchLabels: map[string]string{"zone": "a"}}, "zone"
	spec.PrePull.PullSecrets, spec.PrePull.Refresh = []string{"registry"}, "1"
	spec.Warmups = append(spec.Warmups, warmup.Spec{
		Name: "data", Image: "tools:2", Command: []string{"fetch", "<all>"}, MountPath: "/data", RunAsUser: ptr[int64](1000), ServiceAccountName: "reader",
		Env: []corev1.EnvVar{{Name: "A", Value: "1"}, {Name: "B", ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}, Key: "k"},
		}}},
		Files:     []warmup.Files{{ConfigMap: "settings", MountPath: "/settings"}},
		Resources: &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}},
	})
	c := s.create("a", spec)
	c.Owner.UID = "uid-a"
	for _, name := range []string{"models", "data"} { // Its volumes had no path.
		require.NoError(t, s.Volumes().Ensure(t.Context(), warmup.Volume{Owner: paddock.Owner{Manager: "test", Name: "a", UID: "uid-a"}, Namespace: "paddock-a", Name: name}))
	}
	s.settle()
	placement := c.Status.Placement

	sample, err := os.ReadFile("testdata/open-v1.json")
	require.NoError(t, err)
	s.EditNode("n1", func(n *corev1.Node) {
		n.Annotations[paddock.ClaimAnnotation] = string(sample)
		n.Labels["zone"] = "changed" // The node stays only if its selector's hash still matches.
	})
	s.restart()
	s.log = nil
	s.pass(c)
	s.wantReadyOn(c, "n1")
	s.settle()
	require.Empty(t, s.took("start", "close", "claim"))
	s.wantNoWritesFor(time.Minute)
	s.wantReadyOn(c, "n1")
	require.Equal(t, placement, c.Status.Placement)

	s.SetInput("paddock-a", "settings", "edited")
	s.settle()
	require.Contains(t, s.took("start"), "start n1 Warmup/data")
	require.Equal(t, placement, c.Status.Placement)
	c.delete()
	s.settle()
	s.wantClean("n1")
}

func TestAFieldOfANewerVersionOutlivesClaimQuarantineAndRelease(t *testing.T) {
	const newer = `"lease":{"ends":7}`
	s := newSite(t, 1)
	s.EditNode("n1", func(n *corev1.Node) { n.Annotations[paddock.ClaimAnnotation] = `{"version":1,` + newer + `}` })
	wantKept := func(state allocator.State) {
		t.Helper()
		require.Equal(t, state, s.state("n1"))
		require.Contains(t, s.Node("n1").Annotations[paddock.ClaimAnnotation], newer)
	}
	c := s.ready("a", warmed(counted(1)))
	wantKept(allocator.Open)
	s.SetNodeDown("n1", true)
	c.delete()
	s.wait(10 * time.Minute)
	wantKept(allocator.Quarantined)
	s.SetNodeDown("n1", false)
	s.wait(10 * time.Minute)
	wantKept(allocator.Idle)
}
