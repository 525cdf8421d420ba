package standalone

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
)

func (w *world) setWorkerTemplate(t *testing.T, text string) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	w.vc.Spec.Spark.Standalone.WorkerTemplate = &runtime.RawExtension{Raw: data}
}

func (w *world) workerTemplate(t *testing.T) corev1.PodTemplateSpec {
	t.Helper()
	require.Empty(t, w.vc.Cluster().Faults)
	return desire(&w.vc, w.result.Status, nil).sets[1].Spec.Template
}

func TestBothRolesCarryAllTolerations(t *testing.T) {
	w := newWorld()
	w.setWorkerTemplate(t, `spec: {tolerations: [{key: gpu, operator: Exists}]}`)
	all := []corev1.Toleration{{Key: paddock.ClusterKey, Value: "etl"}, {Key: "spark", Value: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	w.result.Status.Placement.Tolerations = all

	sets := desire(&w.vc, w.result.Status, nil).sets
	assert.Equal(t, all, sets[0].Spec.Template.Spec.Tolerations)
	assert.Equal(t, append([]corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}, all...), sets[1].Spec.Template.Spec.Tolerations)
}

func TestEachLocalDirectoryGetsAVolumeUnlessItIsWritable(t *testing.T) {
	for _, tc := range []struct {
		dirs, template string
		want           []string
	}{
		{dirs: ""},
		{dirs: "/mnt/scratch", want: []string{"/mnt/scratch"}},
		{dirs: "/a/, /b,/a,/b/c,/tmpfs", want: []string{"/a", "/b", "/tmpfs"}},
		{dirs: "/tmp,/tmp/spark,spill,/var/spark-work/spill"},
		{dirs: "/nvme/a", template: `spec: {containers: [{name: worker, volumeMounts: [{name: nvme, mountPath: /nvme}]}]}`},
		{dirs: "/a", template: `spec: {containers: [{name: worker, env: [{name: SPARK_LOCAL_DIRS, value: /b}]}]}`, want: []string{"/b"}},
	} {
		w := newWorld()
		w.vc.Spec.Spark.Conf["spark.local.dir"] = tc.dirs
		w.setWorkerTemplate(t, tc.template)
		pod := w.workerTemplate(t).Spec

		var got []string
		for _, volume := range pod.Volumes[2:] {
			require.NotNil(t, volume.EmptyDir)
			for _, mount := range pod.Containers[0].VolumeMounts {
				if mount.Name == volume.Name && !mount.ReadOnly {
					got = append(got, mount.MountPath)
				}
			}
		}
		assert.Equal(t, tc.want, got, tc.dirs)
	}
}

func TestATemplateIsCompletedAndItsImagesArePulled(t *testing.T) {
	w := newWorld()
	w.setWorkerTemplate(t, `
metadata: {labels: {team: data, paddock.dev/spark-role: mine}}
spec:
  imagePullSecrets: [{name: registry}]
  priorityClassName: batch
  volumes: [{name: work, emptyDir: {medium: Memory}}]
  containers:
    - {name: logs, image: logs:1, livenessProbe: {exec: {command: ["true"]}}}
    - {name: worker, env: [{name: SPARK_WORKER_CORES, value: "2"}]}`)
	template := w.workerTemplate(t)
	pod, spark := template.Spec, template.Spec.Containers[0]

	assert.Equal(t, map[string]string{"team": "data", ownerLabel: "uid", roleLabel: worker}, template.Labels)
	assert.Equal(t, "batch", pod.PriorityClassName)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.ImagePullSecrets)
	require.Len(t, pod.Volumes, 2)
	assert.Equal(t, corev1.StorageMediumMemory, pod.Volumes[1].EmptyDir.Medium)
	assert.Equal(t, "spark:4", spark.Image)
	assert.Contains(t, spark.Command, "org.apache.spark.deploy.worker.Worker")
	assert.Equal(t, []string{"POD_IP", "SPARK_WORKER_CORES"}, []string{spark.Env[0].Name, spark.Env[1].Name})
	assert.False(t, *pod.Containers[1].SecurityContext.AllowPrivilegeEscalation)
	assert.Equal(t, []string{"spark:4", "logs:1"}, w.vc.Cluster().Spec.PrePull.Images)
	w.result.Status.Placement.PullSecrets = w.vc.Cluster().Spec.PrePull.PullSecrets // as the engine does
	assert.Equal(t, "Restarting ~master ~worker", next(&w.vc, w.result, w.have).String(), "both get the new pull secret")
}

func TestABadTemplateRefusesTheSpec(t *testing.T) {
	for text, want := range map[string]string{
		`spec: {toleration: []}`:                                              `unknown field "spec.toleration"`,
		`containers: []`:                                                      `unknown field "containers"`,
		`spec: {priority: high}`:                                              "spec.priority",
		`spec: {overhead: {cpu: "1e-999999999"}}`:                             "exponent",
		`spec: {containers: [{name: spark}]}`:                                 `is named "worker"`,
		`spec: {volumes: [{name: conf}]}`:                                     "choose another name",
		`spec: {containers: [{name: worker, resources: {limits: {cpu: 1}}}]}`: "set workerResources",
	} {
		w := newWorld()
		w.setWorkerTemplate(t, text)
		err := w.vc.Cluster().Faults.ToAggregate()
		assert.ErrorContains(t, err, "spec.spark.standalone.workerTemplate")
		assert.ErrorContains(t, err, want)
		assert.Equal(t, "SpecRefused", next(&w.vc, w.result, w.have).String())
	}
}

func TestLocalDirectoriesLieOnTheScratchSpace(t *testing.T) {
	for dirs, want := range map[string][]string{"": {"/scratch"}, "/scratch/spark": {"/scratch"}, "/mnt/a,/tmp": {"/scratch", "/mnt/a"}} {
		w := newWorld()
		w.vc.Spec.Spark.Conf["spark.local.dir"] = dirs
		w.result.Status.Placement.Scratch = []paddock.Cache{{Name: "tmp", ClaimName: "etl-tmp", MountPath: "/scratch"}}
		pod := w.workerTemplate(t).Spec

		require.Len(t, pod.Volumes, 3)
		assert.Equal(t, "etl-tmp", pod.Volumes[2].PersistentVolumeClaim.ClaimName)
		var got []string
		for _, mount := range pod.Containers[0].VolumeMounts[2:] {
			assert.Equal(t, corev1.VolumeMount{Name: pod.Volumes[2].Name, MountPath: mount.MountPath, SubPath: "."}, mount)
			got = append(got, mount.MountPath)
		}
		assert.Equal(t, want, got, dirs)
		assert.Equal(t, dirs == "", slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "SPARK_LOCAL_DIRS", Value: "/scratch"}), dirs)
	}
}
