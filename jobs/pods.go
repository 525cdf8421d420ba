package jobs

// This file admits pods. Each is placed when it is created, so no template holds a placement that grows stale.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/paddock/paddock"
)

var errNodeName = errors.New("nodeName passes by the scheduler, so the node may be outside the job's cluster; select it by the label " + corev1.LabelHostname)

func (c *Controller) admitPod(ctx context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	name := pod.Labels[ClusterKey]
	switch owner := metav1.GetControllerOf(&pod); {
	case req.Operation != admissionv1.Create, name == "" && !hasQueue(&pod):
		return admission.Allowed("")
	case name == "" && owner != nil:
		return admission.Denied(errOnlyOnAPart(owner.Kind).Error())
	case name == "":
		return admission.Denied(cannotWait("Pod").Error())
	}
	stored, err := c.fresh(ctx, c.opts.ClusterKind, client.ObjectKey{Namespace: req.Namespace, Name: name})
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if stored == nil || !clusterOf(stored).takesPods() {
		return admission.Denied(fmt.Sprintf("the pod's job has no nodes now: %s %q has not started, or has ended", c.opts.ClusterKind.Kind, name))
	}
	// Both sides of the patch lack the fields that are newer than this program, so it leaves those alone.
	before, err := json.Marshal(&pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if err := place(&pod.Spec, clusterOf(stored).status.Placement); err != nil {
		return admission.Denied(err.Error())
	}
	after, err := json.Marshal(&pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(before, after)
}

func (c *cluster) takesPods() bool {
	return c.isLive() && c.status.StartedAt != nil && len(c.status.Placement.NodeSelector) > 0
}

func place(pod *corev1.PodSpec, placement paddock.Placement) error {
	if pod.NodeName != "" {
		return errNodeName
	}
	// The API server has given this account to a pod that named none, before it called any webhook.
	if pod.ServiceAccountName == defaultAccount && pod.NodeSelector[paddock.ClusterKey] == "" {
		pod.ServiceAccountName, pod.DeprecatedServiceAccount = placement.ServiceAccountName, placement.ServiceAccountName
	}
	placement.Apply(pod)
	return nil
}
