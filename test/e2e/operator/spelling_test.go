//go:build e2e

package operator

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// refusal returns what kubectl says of an object, or "" if the API server would store it.
func refusal(t *testing.T, kind, spec string) string {
	t.Helper()
	kubectl := exec.CommandContext(t.Context(), "kubectl", "create", "--dry-run=server", "-f", "-")
	kubectl.Stdin = strings.NewReader(fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: %s\nmetadata: {name: spelt}\nspec: %s", kind, spec))
	if output, err := kubectl.CombinedOutput(); err != nil {
		return fmt.Sprintf("%s%v", output, err)
	}
	return ""
}

func TestKubectlGivesTheRightSpellingOfADurationOrASize(t *testing.T) {
	start(t)
	warmup := func(field string) string {
		return refusal(t, "VirtualCluster", "{nodes: {count: 0}, warmups: [{name: a, image: a, mountPath: /a, "+field+"}]}")
	}
	for _, field := range []string{"keep: 1w, size: 140Gi", "keep: 1d12h, size: 1.5T", "keep: 168h0m0s, size: 1073741824", `size: "1073741825"`} {
		assert.Empty(t, warmup(field), field)
	}
	assert.Empty(t, refusal(t, "Queue", "{maxDuration: 2w}"))
	assert.Empty(t, refusal(t, "ActiveCheck", "{pod: {image: a}, every: 1d}"))

	for field, spelling := range map[string]string{
		"keep: 7 days": "7d", "keep: 1y2d": "7d", "keep: 7": "7d",
		"size: 140GB": "140Gi", "size: 140GiB": "140Gi", "size: 140": "140Gi", `size: "140"`: "140Gi", "size: 500m": "140Gi",
		"size: 140 Gi": "140Gi", `size: "1e-999999999"`: "140Gi", `size: "1e999999999"`: "140Gi",
		"resources: {limits: {memory: 4GB}}": "4Gi",
	} {
		message := warmup(field)
		assert.Contains(t, message, spelling, field)
		assert.NotContains(t, message, "[0-9]", field)
	}
}

func TestATTLInDaysTakesEffect(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "brief", "{nodes: {count: 1}, ttl: 1w}")
	labtest.WaitPhase(t, "brief", lifecycle.PhaseReady)

	const oneSecond = "0.000011574d"
	labtest.PatchCluster(t, "brief", `{"ttl": "`+oneSecond+`"}`)
	labtest.WaitPhase(t, "brief", lifecycle.PhaseReleased)
}
