//go:build e2e

package peers

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/reservation/kubereservation"
	"github.com/paddock/paddock/allocator/reservation/reservationtest"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

const reservationManifest = "{apiVersion: paddock.dev/v1alpha1, kind: Reservation, metadata: {name: %s}, spec: %s}"

func reserve(t *testing.T, name, spec string) {
	t.Helper()
	applyf(t, reservationManifest, name, spec)
	t.Cleanup(func() { cancel(t, name) })
}

func cancel(t *testing.T, name string) {
	require.NoError(t, client.IgnoreNotFound(labtest.Client(t).Delete(context.Background(), labtest.Resource("Reservation", name))))
}

// waitPrinted waits until what a program prints matches a pattern.
func waitPrinted(t *testing.T, pattern, program string, args ...string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint(args, " shows ", pattern), func() error {
		if out := labtest.Run(t, program, args...); !regexp.MustCompile(pattern).MatchString(out) {
			return fmt.Errorf("it shows:\n%s", out)
		}
		return nil
	})
}

func waitListed(t *testing.T, pattern string) {
	t.Helper()
	waitPrinted(t, pattern, "kubectl", "get", "reservations.paddock.dev")
}

func ctl(t *testing.T, args ...string) string {
	return labtest.Run(t, labtest.Binary("paddockctl"), args...)
}

type reservationHarness struct{ config *rest.Config }

func (h reservationHarness) NewReservations(t *testing.T) reservation.Backend {
	return start(t, h.config, kubereservation.New)
}

func (reservationHarness) Reserve(t *testing.T, r queue.Reservation) {
	spec, err := json.Marshal(v1alpha1.ReservationSpec{
		Start: &metav1.Time{Time: r.Start}, Duration: metav1.Duration{Duration: r.End.Sub(r.Start)}, Queues: r.Queues,
		Nodes: v1alpha1.ReservedNodes{Names: r.Names, Selector: r.Selector, Count: int32(r.Count)},
	})
	require.NoError(t, err)
	applyf(t, reservationManifest, r.Name, spec)
}

func (reservationHarness) Cancel(t *testing.T, name string) { cancel(t, name) }

func TestReservationResourcesConform(t *testing.T) {
	t.Parallel()
	reservationtest.Run(t, reservationHarness{account(t, "", kubereservation.Rules())})
}

func TestABadReservationIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	labtest.InstallOperator(t)
	for spec, cause := range map[string]string{
		"{duration: 4h, nodes: {count: 2}}":                          "a count needs queues",
		"{duration: 4h, nodes: {}}":                                  "give names, a selector or a count",
		"{duration: 4h, nodes: {names: []}}":                         "at least 1 items",
		"{duration: 4h, nodes: {names: [a], count: 2}, queues: [q]}": "above the number of names",
		"{duration: 0s, nodes: {names: [a]}}":                        "longer than zero",
		"{duration: 4 hours, nodes: {names: [a]}}":                   "give a duration such as",
		"{nodes: {names: [a]}}":                                      "spec.duration: Required",
		"{start: Tuesday, duration: 4h, nodes: {names: [a]}}":        "date-time",
	} {
		assert.ErrorContains(t, labtest.TryApply(t, fmt.Sprintf(reservationManifest, "bad", spec)), cause, spec)
	}
}

// testReservation leaves no cluster. terms go into each spec.
func testReservation(t *testing.T, own, other, terms string) {
	reserve(t, "deadline", "{duration: 1d, nodes: {count: 3}, queues: ["+own+"]}")
	waitListed(t, `deadline +Active +1d +3 +\["`+own+`"\]`)
	assert.Len(t, regexp.MustCompile(`Reserved .* reservation deadline, for `+own+`, ends in 2`).FindAllString(ctl(t, "nodes"), -1), 3)

	labtest.ApplyCluster(t, "outsider", "{"+terms+"queue: "+other+", nodes: {count: 2}}")
	labtest.WaitProblem(t, "outsider", "the reservation", labtest.Mentions("deadline"))
	ready(t, "insider", "{"+terms+"queue: "+own+", nodes: {count: 2}}")
	assert.Empty(t, labtest.WaitPhase(t, "outsider", lifecycle.PhasePending).AssignedNodes)

	cancel(t, "deadline")
	labtest.WaitPhase(t, "outsider", lifecycle.PhaseReady)
	deleteClusters(t, "outsider", "insider")
}

func TestTheOperatorKeepsReservations(t *testing.T) {
	labtest.InstallOperator(t)
	labtest.AddToPool(t)
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	operator := labtest.StartOperator(t, "--leader-elect=false")

	labtest.ApplyQueue(t, "booked", "{}")

	t.Run("for a queue", func(t *testing.T) { testReservation(t, "booked", "default", "") })

	t.Run("and says what is wrong with one", func(t *testing.T) {
		const later = `start: "2099-01-08T06:00:00Z", duration: 4h`
		reserve(t, "first", "{"+later+", nodes: {names: ["+n1+"]}, queues: [default]}")
		reserve(t, "overlaps", "{"+later+", nodes: {names: ["+n1+"]}, queues: [booked]}")
		reserve(t, "absent", "{"+later+", nodes: {names: [gpu-99]}}")
		reserve(t, "past", `{start: "2020-01-08T06:00:00Z", duration: 4h, nodes: {names: [`+n1+`]}}`)
		reserve(t, "garbled", "{"+later+", nodes: {selector: {matchExpressions: [{key: rack, operator: Is}]}}}")
		for _, pattern := range []string{
			`first +Upcoming .* 4h +1 `, `overlaps +Upcoming .* 4h +1 .*overlaps with first`, `absent +Upcoming .* 4h +0 .*gpu-99`,
			`past +Over .*over before it was made`, `garbled +Invalid .*not a valid selector operator`,
		} {
			waitListed(t, pattern)
		}
	})

	t.Run("and paddockctl draws them", func(t *testing.T) {
		ready(t, "holder", "{duration: 2h, nodes: {count: 4}}")
		for i, name := range []string{"head", "next"} {
			labtest.ApplyCluster(t, name, "{duration: 1h, nodes: {count: 4}}")
			waitPosition(t, name, int32(i+1))
		}
		reserve(t, "firmware", fmt.Sprintf("{start: %q, duration: 1h, nodes: {names: [%s]}}", time.Now().Add(6*time.Hour).Format(time.RFC3339), n2))
		waitPrinted(t, `(?s)4 held.*holder +default +4 +█+ +until .*sim-\[00001-00004\].*head +default +4 +▓+ +promised .*`+
			`next +default +4 +░+ +estimated .*firmware +\(maintenance\) +1 +╳+ +from `, labtest.Binary("paddockctl"), "timeline")
		var image struct {
			Rows []string `xml:"g>title"`
		}
		require.NoError(t, xml.Unmarshal([]byte(ctl(t, "timeline", "-o", "svg")), &image))
		assert.Len(t, image.Rows, 4)
		deleteClusters(t, "next", "head", "holder")
	})

	// The manual's own, moved to now.
	manual, err := os.ReadFile(labtest.Path("docs/reservations.md"))
	require.NoError(t, err)
	rack7 := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)[1][1]
	labelNodes(t, "rack", "7", "7", "8", "8")
	ready(t, "holder", "{nodes: {names: ["+n1+"]}}")
	applyf(t, "{apiVersion: paddock.dev/v1alpha1, kind: ActiveCheck, metadata: {name: burn-in}, spec: {required: true, when: [AfterRelease], pod: {image: diag}}}")
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "activecheck", "burn-in") })
	labtest.Apply(t, regexp.MustCompile(`  start: .*\n`).ReplaceAllString(string(rack7), ""))
	t.Cleanup(func() { cancel(t, "rack-7") })

	t.Log("maintenance fences an idle node at once, and a held one when its cluster goes")
	waitListed(t, `rack-7 +Active +4h +2 .*cluster holder is in its way`)
	labtest.WaitState(t, n2, allocator.Quarantined)
	assert.NotEmpty(t, labtest.Node(t, n2).Spec.Taints)
	assert.Regexp(t, n2+` +Quarantined .*Maintenance: reservation rack-7`, ctl(t, "nodes"))
	assert.Equal(t, allocator.Open, labtest.Record(t, n1).State)
	deleteClusters(t, "holder")
	labtest.WaitState(t, n1, allocator.Quarantined)

	t.Log("the nodes are checked, although the reservation went while no operator ran")
	operator.Kill()
	cancel(t, "rack-7")
	sinceCrash := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.StartOperator(t, "--leader-elect=false")
	labtest.WaitCleanPool(t)
	eventually(t, func(c *assert.CollectT) {
		assert.Len(c, regexp.MustCompile(`create pods \S+ 201`).FindAllString(fmt.Sprint(sinceCrash.Writes(t)), -1), 2)
	})
	audit.RequireAllowed(t)
}
