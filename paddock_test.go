package paddock_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
)

func TestLabelsAreValidAndDistinct(t *testing.T) {
	long, seen := strings.Repeat("a.", 126), map[string]bool{}
	owners := []paddock.Owner{
		{Name: "a-b"}, {Namespace: "a", Name: "b"}, {Name: long + "x"}, {Name: long + "y"},
		{Namespace: strings.Repeat("n", 63), Name: "x"}, {Namespace: strings.Repeat("n", 63), Name: "y"},
	}
	for _, owner := range owners {
		assert.Empty(t, validation.IsValidLabelValue(owner.Label()), owner.String())
		seen[owner.Label()] = true
	}
	assert.Len(t, seen, len(owners))
}

// These are on Nodes and in the names of pods, so they are the same in every version.
func TestStoredNamesNeverChange(t *testing.T) {
	assert.Equal(t, "team_etl", paddock.Owner{Namespace: "team", Name: "etl"}.Label())
	assert.Equal(t, strings.Repeat("a", 45)+"__c7efedc48cb8b72e", paddock.Owner{Name: strings.Repeat("a", 64)}.Label())
	assert.Equal(t, "bc87b280e4a5a630", paddock.TaskKey{Owner: "u", Node: "n", Namespace: "team", Step: "PrePull", Fingerprint: "f", Attempt: 1}.Hash())
}

func TestANodeWithNoNameGoesByItsID(t *testing.T) {
	assert.Equal(t, "rack-7", paddock.NodeRef{ID: "rack-7"}.String())
	assert.Equal(t, "node-1", paddock.NodeRef{ID: "rack-7", Name: "node-1"}.String())
}

func claim(volume, name string) corev1.Volume {
	return corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}}
}

func TestApplyKeepsWhatThePodHas(t *testing.T) {
	fence, gpu := corev1.Toleration{Key: paddock.ClusterKey, Value: "etl"}, corev1.Toleration{Key: "gpu"}
	placement := paddock.Placement{
		NodeSelector: map[string]string{paddock.ClusterKey: "etl"}, Tolerations: []corev1.Toleration{fence}, ServiceAccountName: "tenant",
		Caches: []paddock.Cache{{Name: "a", ClaimName: "claim-a", MountPath: "/a"}, {Name: "b", ClaimName: "claim-b", MountPath: "/b"}},
	}
	own := corev1.VolumeMount{Name: "mine", MountPath: "/a"}
	pod := corev1.PodSpec{
		NodeSelector: map[string]string{"disk": "nvme"}, Tolerations: []corev1.Toleration{gpu}, ServiceAccountName: "mine",
		Volumes:        []corev1.Volume{claim("mine", "claim-a"), claim("paddock-cache-b", "of-an-earlier-cluster")},
		InitContainers: []corev1.Container{{}}, Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{own}}},
	}
	a, b := corev1.VolumeMount{Name: "mine", MountPath: "/a", SubPath: ".", ReadOnly: true}, corev1.VolumeMount{Name: "paddock-cache-b", MountPath: "/b", SubPath: ".", ReadOnly: true}
	want := corev1.PodSpec{
		NodeSelector: map[string]string{"disk": "nvme", paddock.ClusterKey: "etl"}, Tolerations: []corev1.Toleration{gpu, fence}, ServiceAccountName: "mine",
		Volumes:        []corev1.Volume{claim("mine", "claim-a"), claim("paddock-cache-b", "claim-b")},
		InitContainers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{a, b}}},
		Containers:     []corev1.Container{{VolumeMounts: []corev1.VolumeMount{own, b}}},
	}
	for range 2 {
		placement.Apply(&pod)
		assert.Empty(t, cmp.Diff(want, pod))
	}
}

func ExamplePlacement_Apply() {
	placement := paddock.Placement{ // as found in a cluster's status
		NodeSelector:       map[string]string{paddock.ClusterKey: "etl"},
		ServiceAccountName: "paddock-etl",
		Caches:             []paddock.Cache{{Name: "models", ClaimName: "paddock-models", MountPath: "/cache"}},
	}
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "job"}}}
	placement.Apply(&pod)
	fmt.Println(pod.NodeSelector[paddock.ClusterKey], pod.ServiceAccountName, pod.Containers[0].VolumeMounts[0].MountPath)
	// Output: etl paddock-etl /cache
}

func TestAPlacedPodGetsThePullSecretsAndLosesNoneOfItsAccounts(t *testing.T) {
	placement := paddock.Placement{ServiceAccountName: "tenant", PullSecrets: []string{"registry"}, AccountSecrets: map[string][]string{"loader": {"of-loader"}}}
	type secrets = []corev1.LocalObjectReference
	for name, test := range map[string]struct {
		pod  corev1.PodSpec
		want secrets
	}{
		"the cluster's account": {corev1.PodSpec{}, secrets{{Name: "registry"}}},
		"an account with none":  {corev1.PodSpec{ServiceAccountName: "plain"}, secrets{{Name: "registry"}}},
		"an account with one":   {corev1.PodSpec{ServiceAccountName: "loader"}, secrets{{Name: "of-loader"}, {Name: "registry"}}},
		"a list of its own":     {corev1.PodSpec{ServiceAccountName: "loader", ImagePullSecrets: secrets{{Name: "own"}}}, secrets{{Name: "own"}, {Name: "registry"}}},
	} {
		placement.Apply(&test.pod)
		placement.Apply(&test.pod)
		assert.Equal(t, test.want, test.pod.ImagePullSecrets, name)
	}
}

func TestPackagesKeepToTheirLayers(t *testing.T) {
	const module = "github.com/paddock/paddock"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`,
		".", "./allocator", "./isolation", "./prepull", "./warmup", "./check", "./lifecycle", "./spark", "./fake").Output()
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	require.Len(t, lines, 9)
	for _, line := range lines {
		name, deps, _ := strings.Cut(line, " ")
		banned := []string{"k8s.io/client-go", "sigs.k8s.io/controller-runtime"}
		switch name {
		case module + "/lifecycle", module + "/spark":
		case module + "/fake": // It has a runner for lifecycle/step.
			assert.NotContains(t, strings.Fields(deps), module+"/lifecycle", "a dependency of %s", name)
		default:
			banned = append(banned, module+"/lifecycle")
		}
		if name != module+"/lifecycle" && name != module+"/spark" && name != module+"/fake" {
			for _, peer := range []string{"allocator", "isolation", "prepull", "warmup", "check"} {
				banned = append(banned, module+"/"+peer)
			}
		}
		for _, b := range banned {
			assert.NotContains(t, deps, b, "a dependency of %s", name)
		}
	}
}
