//go:build e2e

package spark_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/workload"
)

// The fields of a SparkApplication's spec that run a probe of the packages app and dep, and of the Python file loose.
const (
	inJava   = `type: Java, mainClass: Probe, mainApplicationFile: "` + probeJar + `", arguments: [app.txt, dep.txt]`
	inPython = `type: Python, mainApplicationFile: "local:///opt/spark/examples/probe.py", arguments: [app, dep, loose]`
)

var kubeflowRuns = []struct {
	name, program string
	webhook       bool
	// place returns the user's object as it is given to Kubernetes. The cluster has its namespace's name.
	place func(t *testing.T, app *unstructured.Unstructured) *unstructured.Unstructured
}{
	{"java", inJava, false, byCommand},
	{"python", inPython, false, byLabel},
	{"java-hooked", inJava, true, byLabel},
	{"python-hooked", inPython, true, byCommand},
}

func byCommand(t *testing.T, app *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	cluster, file := app.GetNamespace(), filepath.Join(t.TempDir(), "app.yaml")
	app.SetNamespace("")
	text, err := yaml.Marshal(app.Object)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, text, 0o600))
	placed := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(labtest.Run(t, labtest.Binary("paddockctl"), "place", cluster, "-f", file)), placed))
	return placed
}

func byLabel(_ *testing.T, app *unstructured.Unstructured) *unstructured.Unstructured {
	app.SetLabels(map[string]string{labtest.PlaceLabel: app.GetNamespace()})
	return app
}

// runOnKubeflow starts together the runs that have the webhook on, or those that have it off.
func runOnKubeflow(t *testing.T, status lifecycle.Status, conf spark.Conf, webhook bool) {
	t.Helper()
	labtest.StartKubeflow(t, webhook)
	var apps []*unstructured.Unstructured
	for _, run := range kubeflowRuns {
		if run.webhook == webhook {
			app := run.place(t, application(t, status.Namespace, run.name, run.program, conf))
			require.NoError(t, labtest.Client(t).Create(t.Context(), app, client.FieldValidation("Strict")))
			apps = append(apps, app)
		}
	}
	for _, app := range apps {
		waitUntilCompleted(t, app)
		log := assertJobRan(t, status.Namespace, app.GetName(), "node-2")
		assert.Contains(t, log, "found com.example#dep;1.5 in node")
		assertUnpacked(t, status.Namespace, app.GetName())
		assert.Contains(t, log, "Created local directory at /scratch/")
		driver := getPod(t, status.Namespace, app.GetName()+"-driver")
		assert.Equal(t, app.GetLabels()[labtest.PlaceLabel], driver.Labels[labtest.PlaceLabel], "the driver inherits the label")
		assert.Equal(t, webhook, driver.Spec.SecurityContext.FSGroup != nil, "only the webhook applies podSecurityContext")

		w, _ := workload.Kinds{}.Open(app, nil)
		forecast, err := w.PodSets()
		require.NoError(t, err)
		want, got := forecast[0].Template.Spec.Containers[0].Resources.Requests, driver.Spec.Containers[0].Resources.Requests
		assert.Equal(t, fmt.Sprint(want.Cpu(), want.Memory()), fmt.Sprint(got.Cpu(), got.Memory()), "the driver asks for what a job is sized by")
	}
}

func waitUntilCompleted(t *testing.T, app *unstructured.Unstructured) {
	t.Helper()
	labtest.EventuallyWithin(t, 3*labtest.Patience, "the operator completes "+app.GetName(), func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(app), app))
		state, _, _ := unstructured.NestedStringMap(app.Object, "status", "applicationState")
		require.NotContains(t, state["state"], "FAIL", state["errorMessage"])
		if state["state"] != "COMPLETED" {
			return fmt.Errorf("it is %q", state["state"])
		}
		return nil
	})
}

// application is as a user writes it. Its security contexts alone would not pass "restricted".
func application(t *testing.T, namespace, name, program string, conf spark.Conf) *unstructured.Unstructured {
	t.Helper()
	app := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication,
		metadata: {namespace: %s, name: %s},
		spec: {%s, mode: cluster, sparkVersion: 4.1.2, image: %q, deps: {packages: [%s], excludePackages: [%s]},
			driver: {podSecurityContext: {fsGroup: 2000}, template: {spec: {nodeSelector: {kubernetes.io/hostname: node-2}}}},
			executor: {securityContext: {runAsGroup: 0}, labels: {job: %[2]s}}}}`,
		namespace, name, program, conf[keyImage], conf[keyPackages], conf[keyExcludes]), &app.Object))
	conf = maps.Clone(conf)
	for _, key := range []string{keyImage, keyPackages, keyExcludes} {
		delete(conf, key)
	}
	require.NoError(t, unstructured.SetNestedStringMap(app.Object, conf, "spec", "sparkConf"))
	return app
}
