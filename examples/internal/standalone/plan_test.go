package standalone

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// world starts as a Ready cluster, with an idle master on node-0 and its worker on node-1.
type world struct {
	vc     v1alpha1.VirtualCluster
	result lifecycle.Result
	have   observed
	answer answer
	err    error
}

func newWorld() *world {
	w := &world{answer: answer{Workers: []registered{{Host: "10.0.0.1", State: "ALIVE"}}}}
	w.vc.ObjectMeta = metav1.ObjectMeta{Name: "etl", UID: "uid", Generation: 2}
	w.vc.Spec.Spark = &v1alpha1.Spark{
		Conf:       map[string]string{"spark.kubernetes.container.image": "spark:4", "spark.old": "1"},
		Standalone: &v1alpha1.Standalone{Workers: 1},
	}
	w.result.Status = lifecycle.Status{Phase: lifecycle.PhaseReady, Namespace: "etl", Conditions: []metav1.Condition{
		{Type: lifecycle.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: 2},
	}}
	want := desire(&w.vc, w.result.Status, nil)
	w.have = observed{
		services: []corev1.Service{*want.service}, policies: []networkingv1.NetworkPolicy{*want.policy}, secrets: []corev1.Secret{*want.secret},
		ask: func(*corev1.Pod) (answer, error) { return w.answer, w.err },
	}
	for i, set := range want.sets {
		set.Status.UpdateRevision = "current"
		role, node := set.Labels[roleLabel], fmt.Sprint("node-", i)
		w.result.Nodes = append(w.result.Nodes, lifecycle.NodeStatus{Name: node, State: allocator.Open})
		w.have.sets = append(w.have.sets, *set)
		w.have.pods = append(w.have.pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: set.Namespace, Name: set.Name + "-0", Labels: map[string]string{roleLabel: role, appsv1.StatefulSetRevisionLabel: "current"},
			},
			Spec: corev1.PodSpec{NodeName: node},
			Status: corev1.PodStatus{
				PodIP:             fmt.Sprint("10.0.0.", i),
				Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
				ContainerStatuses: []corev1.ContainerStatus{{Name: role, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
			},
		})
	}
	for _, obj := range w.have.stop().remove {
		obj.SetResourceVersion("1")
	}
	return w
}

func (s step) String() string {
	words := []string{s.reason}
	for _, obj := range s.save {
		if obj.GetResourceVersion() == "" {
			words = append(words, "+"+wordFor(obj))
		} else {
			words = append(words, "~"+wordFor(obj))
		}
	}
	for _, obj := range s.remove {
		words = append(words, "-"+wordFor(obj))
	}
	return strings.Join(words, " ")
}

func wordFor(obj client.Object) string {
	switch obj.(type) {
	case *corev1.Service:
		return "service"
	case *corev1.Secret:
		return "secret"
	case *networkingv1.NetworkPolicy:
		return "policy"
	}
	return strings.TrimPrefix(obj.GetName(), "etl-spark-")
}

type edits = []func(*world)

func busy(w *world)      { w.answer.Apps = []activity{{ID: "app-1"}} }
func silent(w *world)    { w.err = errors.New("timeout") }
func crashed(w *world)   { w.have.pods[0].Status.ContainerStatuses[0].State = corev1.ContainerState{} }
func absent(w *world)    { w.have = observed{} }
func notReady(w *world)  { w.result.Status.Conditions[0].Status = metav1.ConditionFalse }
func editConf(w *world)  { delete(w.vc.Spec.Spark.Conf, "spark.old") }
func badConf(w *world)   { w.vc.Spec.Spark.Conf["spark.jars.packages"] = "oops" }
func noSpark(w *world)   { w.vc.Spec.Spark = nil }
func drain(w *world)     { w.vc.Spec.ScaleInPolicy = isolation.Drain }
func scaleIn(w *world)   { w.result.Nodes[1].State = allocator.Draining }
func releasing(w *world) { w.result.Status.Phase = lifecycle.PhaseReleasing }
func newRevision(w *world) {
	w.have.sets[0].Status.UpdateRevision, w.have.sets[1].Status.UpdateRevision = "next", "next"
}
func moved(w *world) { w.result.Status.Namespace = "other" }

// copied puts a set with the same labels, which a finalizer keeps, and its pod in another namespace.
func copied(w *world) {
	set, pod := *w.have.sets[0].DeepCopy(), *w.have.pods[0].DeepCopy()
	set.Namespace, pod.Namespace, set.DeletionTimestamp = "other", "other", &metav1.Time{}
	w.have.sets, w.have.pods = append(w.have.sets, set), append(w.have.pods, pod)
}

func mounts(claim string) func(*world) {
	return func(w *world) {
		w.have.pods[1].Spec.Volumes = []corev1.Volume{{Name: "conf"}, {Name: "cache", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}}}
	}
}

func claimTerminating(w *world) {
	notReady(w)
	w.result.Status.Problems = []lifecycle.Problem{
		{Step: "Volume", Reason: "ClaimTerminating", Message: "Ensure ivy: PersistentVolumeClaim etl/etl-ivy is being deleted"},
	}
}

func newSecret(w *world) { w.have.secrets[0].Data[secretKey] = []byte("another") }

// earlierRelease leaves a master and a worker with the conf in their annotations.
func earlierRelease(w *world) {
	w.have.secrets, w.have.policies = nil, nil
	for _, set := range w.have.sets {
		set.Spec.Template.Annotations["paddock.dev/spark-conf"] = "spark.old=1\n"
	}
}

func unscheduled(w *world) { w.have.pods[1].Spec.NodeName = "" }

func workers(n int32) func(*world) { return func(w *world) { w.vc.Spec.Spark.Standalone.Workers = n } }

func TestTheNextStep(t *testing.T) {
	const stop = "Stopping -master -worker -secret -policy -service"
	for why, tc := range map[string]struct {
		edits edits
		want  string
	}{
		"at rest nothing is written":            {edits{busy}, "Running"},
		"a cluster without Spark has no say":    {edits{absent, noSpark}, ""},
		"it starts on a Ready cluster":          {edits{absent}, "Starting +service +policy +secret +master +worker"},
		"and no sooner":                         {edits{absent, notReady}, "WaitingForNodes"},
		"it runs on while a node is prepared":   {edits{notReady}, "Running"},
		"an unregistered worker does not count": {edits{func(w *world) { w.answer.Workers[0].Host = "10.0.0.9" }}, "Starting"},

		"an edit reaches both roles":          {edits{editConf}, "Restarting ~secret ~master ~worker"},
		"once the nodes are warm":             {edits{editConf, notReady}, "WaitingForNodes"},
		"for this generation":                 {edits{editConf, func(w *world) { w.vc.Generation++ }}, "WaitingForNodes"},
		"and the applications have ended":     {edits{editConf, busy}, "WaitingForApplications"},
		"and the drivers too":                 {edits{editConf, func(w *world) { w.answer.Drivers = []activity{{ID: "driver-1"}} }}, "WaitingForApplications"},
		"a silent master may have some":       {edits{editConf, silent}, "WaitingForMaster"},
		"a crashed master has none":           {edits{editConf, silent, crashed}, "Restarting ~secret ~master ~worker"},
		"Drain does not wait":                 {edits{editConf, busy, drain}, "Restarting ~secret ~master ~worker"},
		"old pods go together":                {edits{newRevision}, "Restarting -master-0 -worker-0"},
		"unless an application came between":  {edits{newRevision, busy}, "WaitingForApplications"},
		"or they would come back as they are": {edits{newRevision, func(w *world) { w.have.sets[1].Generation++ }}, "Starting"},
		"more workers harm no one":            {edits{workers(2), busy}, "Starting ~worker"},
		"fewer do":                            {edits{workers(0), busy}, "WaitingForApplications"},
		"a refused spec changes nothing":      {edits{badConf}, "SpecRefused"},
		"a drifted image is repaired":         {edits{func(w *world) { w.have.sets[1].Spec.Template.Spec.Containers[0].Image = "x" }}, "Restarting ~worker"},
		"a deleted Service comes back":        {edits{busy, func(w *world) { w.have.services = nil }}, "Starting +service"},

		"a deleted NetworkPolicy comes back":      {edits{busy, func(w *world) { w.have.policies = nil }}, "Starting +policy"},
		"an opened one is closed again":           {edits{busy, func(w *world) { w.have.policies[0].Spec.Ingress[0].From = nil }}, "Starting ~policy"},
		"an edited conf file is put back":         {edits{busy, func(w *world) { w.have.secrets[0].Data[daemonFile] = nil }}, "Starting ~secret"},
		"a new secret restarts both roles":        {edits{newSecret}, "Restarting ~secret ~master ~worker"},
		"so does a deleted one":                   {edits{func(w *world) { w.have.secrets = nil }}, "Restarting +secret ~master ~worker"},
		"drivers keep the old one while any runs": {edits{newSecret, busy}, "WaitingForApplications"},

		"an earlier release's sets go with their revisions": {edits{earlierRelease}, "Restarting +policy +secret -master -worker"},
		"and under no policy drop an application":           {edits{earlierRelease, busy, drain}, "WaitingForApplications"},

		"a pod lets go of a claim that must be made again": {edits{mounts("etl-ivy"), claimTerminating}, "Restarting -worker-0"},
		"once it is idle":                       {edits{mounts("etl-ivy"), claimTerminating, busy}, "WaitingForApplications"},
		"its successor holds nothing":           {edits{mounts("etl-ivy"), claimTerminating, unscheduled}, "Running"},
		"nor does a pod with another claim":     {edits{mounts("etl"), claimTerminating}, "Running"},
		"nothing stays in a former namespace":   {edits{moved}, stop},
		"a pod in another namespace has no say": {edits{copied}, "Running"},

		"an idle pod gets off a node that leaves":   {edits{scaleIn, notReady}, "Restarting -worker-0"},
		"a busy one is left to the engine's policy": {edits{scaleIn, busy, drain}, "WaitingForApplications"},
		"a release removes everything":              {edits{releasing}, stop},
		"even with a bad conf":                      {edits{releasing, badConf}, stop},
		"but not under an application":              {edits{releasing, busy}, "WaitingForApplications"},
		"and nothing comes back":                    {edits{releasing, absent}, "Stopped"},
		"nothing outlives the nodes":                {edits{silent, func(w *world) { w.result.Released = true }}, stop},
		"dropping the field removes everything":     {edits{noSpark}, stop},
		"when the applications have ended":          {edits{noSpark, busy}, "WaitingForApplications"},
	} {
		w := newWorld()
		for _, edit := range tc.edits {
			edit(w)
		}
		assert.Equal(t, tc.want, next(&w.vc, w.result, w.have).String(), why)
	}
}

func TestOnlyAMastersOwnPageCountsAsIdle(t *testing.T) {
	a, err := readAnswer(strings.NewReader(`{"status": "ALIVE", "activeapps": [], "activedrivers": []}`))
	require.NoError(t, err)
	assert.Empty(t, a.running())

	for _, page := range []string{"", "{}", "<html>", `{"status": "ALIVE"}`, `{"status": "RECOVERING", "activeapps": [], "activedrivers": []}`} {
		_, err := readAnswer(strings.NewReader(page))
		assert.Error(t, err, page)
	}
}

func TestAConfThatWouldHideTheApplicationsIsRefused(t *testing.T) {
	for key, value := range map[string]string{"spark.ui.filters": "Login", "spark.ssl.enabled": "true", "spark.master.ui.port": "0"} {
		w := newWorld()
		w.vc.Spec.Spark.Conf[key] = value
		assert.ErrorContains(t, w.vc.Cluster().Faults.ToAggregate(), "spec.spark.conf["+key+"]")
	}
}

func TestTheMastersPagesCannotShareItsPort(t *testing.T) {
	w := newWorld()
	w.vc.Spec.Spark.Conf["spark.master.ui.port"] = strconv.Itoa(masterPort)
	assert.ErrorContains(t, w.vc.Cluster().Faults.ToAggregate(), "spec.spark.conf[spark.master.ui.port]")
}

func TestNamesAndMarksNeverChange(t *testing.T) {
	master := newWorld().have.sets[0]
	assert.Equal(t, metav1.ObjectMeta{
		Namespace: "etl", Name: "etl-spark-master", ResourceVersion: "1",
		Labels:      map[string]string{"paddock.dev/spark-owner": "uid", "paddock.dev/spark-role": "master"},
		Annotations: map[string]string{"paddock.dev/spark-cluster": "etl"},
	}, master.ObjectMeta)
	assert.Equal(t, "vc-a4688d4127e99ecc-spark-worker", roleName("etl.example.com", worker))
	assert.Len(t, roleName(strings.Repeat("a", 253), worker), len("vc-a4688d4127e99ecc-spark-worker"))
}
