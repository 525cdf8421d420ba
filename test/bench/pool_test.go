//go:build e2e

package bench

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

const (
	imagesPerNode = 50
	// catalogue is how many different images the nodes hold between them.
	catalogue = 2000
)

// simulate grows the pool to at least count simulated nodes, and returns the names of that many.
func (b *bench) simulate(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("sim-%05d", i+1)
	}
	if count <= b.simulated {
		return names
	}
	added := names[b.simulated:]
	b.simulated = count
	b.each(len(added), func(i int) error {
		_, err := b.api.CoreV1().Nodes().Create(b.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: added[i], Labels: map[string]string{
			"lab/simulated": "true", paddock.PoolLabel: "", corev1.LabelHostname: added[i], corev1.LabelOSStable: "linux",
		}}}, metav1.CreateOptions{})
		return err
	})
	labtest.Eventually(b.t, "the new nodes are usable", func() error {
		b.settle()
		for _, node := range labtest.Nodes(b.t) {
			if len(node.Spec.Taints) > 0 || len(node.Status.Conditions) == 0 {
				return fmt.Errorf("%s is not", node.Name)
			}
		}
		return nil
	})
	return names
}

// furnish gives nodes the labels, images and system pods of a cloud's.
func (b *bench) furnish(nodes []string) {
	b.each(len(nodes), func(i int) error {
		var patch struct {
			Metadata struct {
				Labels      map[string]string `json:"labels"`
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
			Status struct {
				Images []corev1.ContainerImage `json:"images"`
			} `json:"status"`
		}
		patch.Metadata.Labels, patch.Metadata.Annotations = filler(20, i%3), filler(6, i)
		for j := range imagesPerNode {
			name := fmt.Sprintf("registry.example.com/platform/team/image-%d", (i*7+j*13)%catalogue)
			patch.Status.Images = append(patch.Status.Images, corev1.ContainerImage{
				Names: []string{fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name))), name + ":v1.2.3"}, SizeBytes: 1 << 28,
			})
		}
		data, err := json.Marshal(patch)
		if err == nil {
			_, err = b.api.CoreV1().Nodes().Patch(b.t.Context(), nodes[i], types.MergePatchType, data, metav1.PatchOptions{}, "status")
		}
		return err
	})

	var env []corev1.EnvVar
	for name, value := range filler(10, 0) {
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	b.each(podsPerNode*len(nodes), func(i int) error {
		_, err := b.api.CoreV1().Pods(metav1.NamespaceSystem).Create(b.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: fmt.Sprintf("agent-%d-", i), Labels: filler(5, i%podsPerNode), Annotations: filler(3, i)},
			Spec: corev1.PodSpec{NodeName: nodes[i/podsPerNode], Containers: []corev1.Container{{
				Name: "agent", Image: "registry.example.com/platform/agent:v1.2.3", Env: env,
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
			}}},
		}, metav1.CreateOptions{})
		return err
	})
	b.settleWithin(15 * time.Minute) // kwok starts only about a hundred pods a second.
}

func filler(count, variant int) map[string]string {
	m := make(map[string]string, count)
	for i := range count {
		m[fmt.Sprintf("platform.example.com/property-%d", i)] = fmt.Sprintf("value-%d-of-variant-%d", i, variant)
	}
	return m
}
