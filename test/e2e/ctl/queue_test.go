//go:build e2e

package ctl

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/test/labtest"
)

func waitForRow(t *testing.T, pattern string) {
	t.Helper()
	labtest.Eventually(t, "paddockctl clusters shows "+pattern, func() error {
		if table := succeeds(t, "", "clusters", asAdmin); !regexp.MustCompile(pattern).MatchString(table) {
			return fmt.Errorf("it shows:\n%s", table)
		}
		return nil
	})
}

func TestClustersFindsThePoolsQueueAndUpWaitsInIt(t *testing.T) {
	setUp(t)
	labtest.InstallOperator(t)
	labtest.Apply(t, "{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: default}}")
	defer labtest.Kubectl(t, "delete", "queue.paddock.dev/default")
	_, stderr := start(t, manifest("long", "{duration: 5h, nodes: {count: 3}}"), "up", "-f", "-").exits(t, 0)
	assert.Contains(t, stderr, "long: the duration acts only while paddockctl runs")

	waiter := start(t, manifest("next", "{priority: 7, nodes: {count: 2}}"), "up", "-f", "-")
	waitForRow(t, `long +paddockctl +Holding +default +0 +3 +- +- +- +in 4h5\dm +-\nnext +paddockctl +Waiting +default +7 +0 +2 +1 +in \dh\w* +- +WaitingForNodes`)
	labtest.Kubectl(t, "create", "clusterrole", "onlooker", "--verb=list,watch", "--resource=nodes")
	labtest.Kubectl(t, "create", "clusterrolebinding", "onlooker", "--clusterrole=onlooker", "--user=onlooker")
	table, stderr := start(t, "", "clusters", asAdmin, "--as=onlooker").exits(t, 0)
	assert.Regexp(t, `long +paddockctl +Holding`, table, "for a user who may not read tickets")
	assert.Contains(t, stderr, "the queue is left out")

	succeeds(t, "", "release", "long")
	_, stderr = waiter.exits(t, 0)
	assert.Contains(t, stderr, "next: Pending, WaitingForNodes, position 1 in line, estimated start 20")

	labtest.Kubectl(t, "delete", "configmap", "-n", "paddock-system", "paddock-spec-next")
	succeeds(t, "", "release", "--orphaned", asAdmin)
	assert.Empty(t, labtest.Kubectl(t, "get", "tickets", "-o", "name"))
	assertNothingIsLeft(t)
}

func TestClustersGivesKueuesReasonWhereKueueDecides(t *testing.T) {
	setUp(t)
	labtest.InstallOperator(t)
	labtest.StartKueue(t)
	defer labtest.StopKueue(t)
	waiter := start(t, manifest("lost", "{queue: nowhere, preemptible: {}, nodes: {count: 1}}"), "up", "-f", "-", "--queue=kueue", asAdmin)
	waitForRow(t, `lost +paddockctl +Waiting +nowhere .*LocalQueue`)
	waiter.interruptAt(t, "LocalQueue")
	succeeds(t, "", "release", "lost", "--queue=kueue", asAdmin)
}
