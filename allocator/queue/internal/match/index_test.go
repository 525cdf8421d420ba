package match_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/match"
)

func TestASelectorSelectsWhatItDoesInKubernetes(t *testing.T) {
	key, value := rapid.SampledFrom([]string{"gpu", "rack"}), rapid.SampledFrom([]string{"", "a", "b"})
	node := rapid.Map(rapid.MapOf(key, value), func(l map[string]string) *allocator.Node { return &allocator.Node{Labels: l} })
	requirement := rapid.Custom(func(t *rapid.T) metav1.LabelSelectorRequirement {
		r := metav1.LabelSelectorRequirement{Key: key.Draw(t, "key"), Values: rapid.SliceOfN(value, 0, 2).Draw(t, "values")}
		operators := []metav1.LabelSelectorOperator{metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn}
		if len(r.Values) == 0 {
			operators = []metav1.LabelSelectorOperator{metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist}
		}
		r.Operator = rapid.SampledFrom(operators).Draw(t, "operator")
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOf(node).Draw(t, "nodes")
		selector := &metav1.LabelSelector{
			MatchLabels:      rapid.MapOfN(key, value, 0, 1).Draw(t, "labels"),
			MatchExpressions: rapid.SliceOfN(requirement, 0, 2).Draw(t, "expressions"),
		}
		want, err := metav1.LabelSelectorAsSelector(selector)
		require.NoError(t, err)
		selected := match.New(nodes).Selected(selector)
		for i, n := range nodes {
			require.Equal(t, want.Matches(labels.Set(n.Labels)), selected.Has(i), n.Labels)
		}
	})
}
