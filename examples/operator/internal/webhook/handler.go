package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/workload"
)

var errDaemonSet = errors.New("a DaemonSet chooses its nodes before it creates pods; place it with paddockctl place")

type handler struct {
	// reader has no cache, so every replica places by the current status.
	reader         client.Reader
	ownNamespace   string
	tenantClusters bool
	kinds          workload.Kinds
}

// Handle implements [admission.Handler].
func (h *handler) Handle(ctx context.Context, req admission.Request) admission.Response {
	// A typed object would drop the fields that are newer than this program.
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(req.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	name, labelled := obj.GetLabels()[place.Label]
	switch {
	case !labelled:
		return admission.Allowed("")
	case isSettled(obj, req):
		return admission.Allowed("")
	case !isPod(obj) && !place.IsSpark(obj):
		if err := h.passLabelOn(obj, h.namedObjects(ctx, req.Namespace)); err != nil {
			return admission.Denied(err.Error())
		}
		return patchTo(obj, req)
	}

	cluster, err := h.awaitCluster(ctx, req.Namespace, name)
	switch {
	case err != nil:
		return admission.Errored(http.StatusInternalServerError, err)
	case cluster == nil:
		return admission.Denied(fmt.Sprintf("the label %s names %q, but namespace %q has no such cluster; "+
			"create the object in the cluster's namespace, or correct the label", place.Label, name, req.Namespace))
	case cluster.Unusable != nil:
		return admission.Denied(cluster.Unusable.Error())
	}
	if err := placeOn(cluster, obj); err != nil {
		return admission.Denied(err.Error())
	}
	return patchTo(obj, req).WithWarnings(h.warnings(ctx, cluster, obj)...)
}

func patchTo(obj *unstructured.Unstructured, req admission.Request) admission.Response {
	edited, err := json.Marshal(obj.Object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, edited)
}

func isPod(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "Pod"}
}

// isSettled reports what is to stay as it is, whatever has become of its cluster. The
// manifests' matchConditions say the same, so that these do not need the operator to be up.
func isSettled(obj *unstructured.Unstructured, req admission.Request) bool {
	if isPod(obj) {
		// A driver and its executors inherit the label, and must keep the placement that their conf was made for.
		_, ofSpark := obj.GetLabels()["spark-role"]
		return req.Operation != admissionv1.Create || ofSpark && place.IsPlaced(obj)
	}
	var old unstructured.Unstructured
	if req.Operation != admissionv1.Update || old.UnmarshalJSON(req.OldObject.Raw) != nil {
		return false
	}
	// An operator runs an application again if its spec changes, so a new annotation must not change it.
	unchanged := reflect.DeepEqual(old.Object["spec"], obj.Object["spec"]) && old.GetLabels()[place.Label] == obj.GetLabels()[place.Label]
	return unchanged || obj.GetDeletionTimestamp() != nil
}

func placeOn(cluster *place.Cluster, obj *unstructured.Unstructured) error {
	if isPod(obj) && !place.IsPlaced(obj) {
		if owner := metav1.GetControllerOf(obj); owner != nil && owner.Kind == "DaemonSet" {
			return errDaemonSet
		}
		if err := replaceDefaultAccount(cluster, obj); err != nil {
			return err
		}
	}
	return cluster.Place(obj, nil)
}

// replaceDefaultAccount gives a pod the cluster's ServiceAccount. Before any webhook is called, the API
// server has given the account "default", and that one's pull secrets, to a pod that named none.
func replaceDefaultAccount(cluster *place.Cluster, pod *unstructured.Unstructured) error {
	spec, ok := pod.Object["spec"].(map[string]any)
	if !ok {
		return errors.New("the pod has no spec")
	}
	if spec["serviceAccountName"] != "default" {
		return nil
	}
	spec["serviceAccountName"], spec["serviceAccount"] = cluster.Placement.ServiceAccountName, cluster.Placement.ServiceAccountName
	return nil
}

// warnings names a missing ServiceAccount, which Spark's operators report late. The operator may not look for Secrets.
func (h *handler) warnings(ctx context.Context, cluster *place.Cluster, obj *unstructured.Unstructured) (warnings []string) {
	if cluster.Warning != "" {
		warnings = append(warnings, cluster.Warning)
	}
	if !place.IsSpark(obj) {
		return warnings
	}
	refs, _ := cluster.References(obj, nil) // The object has just been placed, so it can be read.
	for _, ref := range refs {
		if ref.Kind != "ServiceAccount" {
			continue
		}
		err := h.reader.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ref.Name}, &corev1.ServiceAccount{})
		if apierrors.IsNotFound(err) {
			warnings = append(warnings, cluster.Lacks(ref))
		}
	}
	return warnings
}
