package kubeisolation

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
)

// An owner's object has one of the labels, whose value is the owner's UID, and
// the annotation. Either is enough to know it by, so that the other is repaired.
const (
	workspaceLabel  = "paddock.dev/workspace"
	guardLabel      = "paddock.dev/guard"
	ownerAnnotation = "paddock.dev/owner"
)

// markLabels are all that Paddock knows its objects by.
var markLabels = []string{workspaceLabel, guardLabel, policyLabel, idleLabel}

// systemPrefix starts the names of the namespaces that Kubernetes reserves.
const systemPrefix = "kube-"

// objectName is a DNS label that no other owner has, nor one re-created under its name.
func objectName(owner paddock.Owner) string {
	readable := "paddock-" + strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(owner.Name))
	suffix := nameSuffix(owner.UID)
	return readable[:min(len(readable), validation.DNS1123LabelMaxLength-len(suffix))] + suffix
}

func nameSuffix(owner types.UID) string { return "-" + digest.Of(string(owner)) }

// ownedMeta is the metadata of an object of owner's.
func ownedMeta(owner paddock.Owner, label, namespace, name string) metav1.ObjectMeta {
	owner.Created = owner.Created.UTC()
	described, _ := json.Marshal(owner) // fails only for a year past 9999, and the label then stands alone
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name,
		Labels:      map[string]string{label: string(owner.UID)},
		Annotations: map[string]string{ownerAnnotation: string(described)},
	}
}

// ownerOf reads an object's marks. The result has only a UID if the annotation
// is damaged, and is zero for an object with no marks.
func ownerOf(obj metav1.Object) paddock.Owner {
	var owner paddock.Owner
	if described := obj.GetAnnotations()[ownerAnnotation]; described != "" {
		if err := json.Unmarshal([]byte(described), &owner); err == nil && owner.UID != "" {
			return owner
		}
	}
	labels := obj.GetLabels()
	return paddock.Owner{UID: types.UID(cmp.Or(labels[workspaceLabel], labels[guardLabel]))}
}

// madeFor is [ownerOf] for the objects that Paddock names itself. Somebody's copy
// of one has the marks but not the name, and belongs to no owner.
func madeFor(obj metav1.Object) paddock.Owner {
	if owner := ownerOf(obj); owner.UID != "" && strings.HasSuffix(obj.GetName(), nameSuffix(owner.UID)) {
		return owner
	}
	return paddock.Owner{}
}

func sameOwner(a, b paddock.Owner) bool {
	a.Created, b.Created = time.Time{}, time.Time{}
	return a == b
}

// sameMarks reports whether a and b agree on all that Paddock puts in metadata.
func sameMarks(a, b metav1.Object) bool {
	for _, label := range markLabels {
		if a.GetLabels()[label] != b.GetLabels()[label] {
			return false
		}
	}
	return a.GetAnnotations()[ownerAnnotation] == b.GetAnnotations()[ownerAnnotation] || sameOwner(ownerOf(a), ownerOf(b))
}

// copyMarks gives dst the marks of src and no others. Other writers' keys stay.
func copyMarks(dst, src metav1.Object) {
	dst.SetLabels(copyKeys(dst.GetLabels(), src.GetLabels(), markLabels...))
	dst.SetAnnotations(copyKeys(dst.GetAnnotations(), src.GetAnnotations(), ownerAnnotation))
}

func copyKeys(dst, src map[string]string, keys ...string) map[string]string {
	if dst == nil {
		dst = map[string]string{}
	}
	for _, key := range keys {
		if value, ok := src[key]; ok {
			dst[key] = value
		} else {
			delete(dst, key)
		}
	}
	return dst
}

func terminating(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }
