//go:build e2e

package ctl

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

func TestDoctorFindsAnEmptyPoolAndMissingRights(t *testing.T) {
	setUp(t)
	assert.Contains(t, succeeds(t, "", "doctor"), "3 of the pool's 3 nodes are free")
	assert.Contains(t, fails(t, "", "doctor", "--pool", "nowhere"), "FAIL  the pool is empty")
	assert.Regexp(t, `- nodes: .*patch`, fails(t, "", "doctor", asAdmin, "--as", "nobody"))
	assert.Contains(t, fails(t, manifest("a", "{nodes: {count: 1}}"), "up", "-f", "-", asAdmin, "--as", "nobody"), "forbidden")
}

func TestDoctorsAdviceLetsADaemonSetOntoClaimedNodes(t *testing.T) {
	setUp(t)
	agent := func(tolerations ...string) {
		labtest.Apply(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default, name: agent}, spec: {
			selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {
				nodeSelector: {kubernetes.io/hostname: node-1}, terminationGracePeriodSeconds: 1, tolerations: [%s],
				containers: [{name: main, image: %q, command: [sh, -c, %q]}]}}}}`, strings.Join(tolerations, ","), labtest.Busybox(), labtest.Forever))
	}
	pods := func() string { return labtest.Kubectl(t, "get", "pods", "-l", "app=agent", "-o", "name") }
	up(t, manifest("logs", "{nodes: {names: [node-1]}}"))
	agent()

	report := fails(t, "", "doctor", asAdmin)
	assert.Contains(t, report, "FAIL  DaemonSet default/agent cannot start pods on claimed nodes")
	assert.Empty(t, pods())

	agent(regexp.MustCompile(`\{key: .*\}`).FindAllString(report, -1)...)
	assert.Contains(t, fails(t, "", "doctor", asAdmin), "kubectl label namespace default paddock.dev/exempt=true")
	labtest.Kubectl(t, "label", "namespace", "default", "paddock.dev/exempt=true")
	succeeds(t, "", "doctor", asAdmin)
	labtest.Kubectl(t, "wait", "daemonset/agent", "--for", "jsonpath={.status.numberReady}=1", "--timeout", labtest.Patience.String())

	succeeds(t, "", "release", "logs")
	labtest.Kubectl(t, "delete", "daemonset", "agent")
	labtest.Kubectl(t, "label", "namespace", "default", "paddock.dev/exempt-")
	assertNothingIsLeft(t)
}

func TestDoctorsAdviceLetsPlacedPodsOntoATaintedPool(t *testing.T) {
	setUp(t)
	labtest.Kubectl(t, "taint", "node", "node-1", "spark=dedicated:NoSchedule")
	defer labtest.Kubectl(t, "taint", "node", "node-1", "spark-")
	flag := strings.Fields(regexp.MustCompile(`--tolerations [^,]+`).FindString(succeeds(t, "", "doctor", asAdmin)))
	require.Equal(t, []string{"--tolerations", "spark=dedicated:NoSchedule"}, flag)
	assert.NotContains(t, succeeds(t, "", "doctor", asAdmin, flag[0], flag[1]), "warn")

	assert.Contains(t, succeeds(t, manifest("etl", "{nodes: {names: [node-1]}}"), "up", "-f", "-", flag[0], flag[1]), "value: dedicated")
	succeeds(t, "", "release", "etl")
}
