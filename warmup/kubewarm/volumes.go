package kubewarm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/warmup"
)

// Volumes is a [warmup.Volumes] and a [paddock.Notifier].
// A volume is one hostPath PersistentVolume with affinity to the owner's nodes, and one claim.
type Volumes struct {
	opts                      Options
	api                       kubernetes.Interface
	claims, disks             *kubecache.View[*part]
	ownersClaims, ownersDisks *kubecache.Index[*part]
	// gonePods has the deleted helper pods that a finalizer keeps, by the claims that they name.
	gonePods *kubecache.Index[*corev1.Pod]
	losses   *lossFinder
	sources  *sourceWatcher
}

var (
	_ warmup.Volumes   = (*Volumes)(nil)
	_ paddock.Notifier = (*Volumes)(nil)
)

// NewVolumes returns the volumes for the [Warmer] that has the same options,
// without making a request.
func NewVolumes(c *kube.Client, opts Options) (*Volumes, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	cache, err := nodetask.CacheOf(c)
	if err != nil {
		return nil, err
	}
	vs := &Volumes{opts: opts, api: cache.Clientset(), sources: &sourceWatcher{cache: cache, watches: map[sourceObject]*sourceWatch{}}}
	scope := kubecache.Scope{Labels: cacheLabel}
	if vs.claims, err = kubecache.Watch(cache, &corev1.PersistentVolumeClaim{}, scope, claimPart); err != nil {
		return nil, err
	}
	if vs.disks, err = kubecache.Watch(cache, &corev1.PersistentVolume{}, scope, diskPart); err != nil {
		return nil, err
	}
	byOwner := func(p *part) []string { return nodetask.IndexValues(p.owner.Manager, p.id.owner) }
	vs.ownersClaims, vs.ownersDisks = vs.claims.Index(byOwner), vs.disks.Index(byOwner)
	pods, err := cache.Pods()
	if err != nil {
		return nil, err
	}
	vs.gonePods = pods.Index(func(pod *corev1.Pod) []string {
		if !nodetask.Gone(pod) {
			return nil
		}
		return claimsOf(pod)
	})
	vs.losses = newLossFinder(pods, vs.claims, nodetask.WarningsOf(cache))
	return vs, nil
}

// List implements [warmup.Volumes].
func (vs *Volumes) List(ctx context.Context, owner paddock.Owner) ([]warmup.Volume, error) {
	claims, err := vs.ownersClaims.Get(ctx, nodetask.IndexValue(owner))
	if err != nil {
		return nil, err
	}
	disks, err := vs.ownersDisks.Get(ctx, nodetask.IndexValue(owner))
	if err != nil {
		return nil, err
	}
	unpaired := make(map[volumeID]*part, len(claims))
	for _, claim := range claims {
		unpaired[claim.id] = claim
	}
	var found []warmup.Volume
	add := func(p *part, state warmup.VolumeState) {
		found = append(found, warmup.Volume{
			Owner: p.owner, Namespace: p.id.namespace, Name: p.id.name, Path: p.id.path, ClaimName: p.id.claimKey().Name, State: state,
		})
	}
	// The disk speaks for the pair, because the tenant can edit the claim.
	for _, disk := range disks {
		add(disk, stateOf(unpaired[disk.id], disk))
		delete(unpaired, disk.id)
	}
	for _, claim := range unpaired {
		add(claim, stateOf(claim, nil))
	}
	return found, nil
}

// Ensure implements [warmup.Volumes]. A claim and its PersistentVolume bind only
// once, so when either was deleted it replaces both. That waits until each pod
// that names the claim has ended and was deleted.
func (vs *Volumes) Ensure(ctx context.Context, v warmup.Volume) error {
	if err := checkCachePath(v.Link()); err != nil {
		return err
	}
	id := idOf(v)
	claim, disk, err := vs.fetch(ctx, id)
	if err != nil {
		return err
	}
	if claim != nil && !id.selects(claim) {
		return &paddock.RefusedError{
			Reason:  "NameTaken",
			Message: fmt.Sprintf("PersistentVolumeClaim %s was not made by Paddock; delete it", id.claimKey()),
		}
	}
	if spent(id, claim, disk) {
		if err := vs.replace(ctx, id, claim, disk); err != nil {
			return err
		}
		claim, disk = nil, nil
	}

	meta, err := marks(v, id.claimKey())
	if err != nil {
		return err
	}
	var made *part
	if claim == nil {
		made, err = vs.createClaim(ctx, id, meta)
	} else {
		made = &part{claim: claim.UID, size: claim.Spec.Resources.Requests.Storage().Value()}
		err = repair(ctx, vs.claims, id.claimKey(), claim, meta)
	}
	if err != nil {
		return err
	}
	if disk != nil {
		return repair(ctx, vs.disks, id.diskKey(), disk, meta)
	}
	// The claim exists by now, and the disk binds to no other. So it is in the namespace that this finds, or gone.
	if err := vs.checkTenant(ctx, v); err != nil {
		return err
	}
	meta.Namespace, meta.Name = "", id.diskKey().Name
	_, err = vs.disks.Create(ctx, &corev1.PersistentVolume{ObjectMeta: meta, Spec: diskSpec(v, path.Join(vs.opts.CacheRoot, v.Link()), made)})
	return apierr.Classify("create PersistentVolume "+id.diskKey().Name, err)
}

// checkTenant lists the one namespace, since a manager has no right to get it.
func (vs *Volumes) checkTenant(ctx context.Context, v warmup.Volume) error {
	if v.Tenant == "" {
		return nil
	}
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, v.Namespace)
	found, err := vs.api.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: named.String()})
	if err != nil {
		return apierr.Classify("read namespace "+v.Namespace, err)
	}
	if len(found.Items) == 0 || found.Items[0].UID != v.Tenant {
		return &paddock.RefusedError{Reason: "NamespaceMissing", Message: fmt.Sprintf("namespace %q has been deleted", v.Namespace)}
	}
	return nil
}

// spent reports whether the parts that exist can never serve together.
func spent(id volumeID, claim *corev1.PersistentVolumeClaim, disk *corev1.PersistentVolume) bool {
	if claim != nil && (claim.DeletionTimestamp != nil || boundElsewhere(id, claim)) {
		return true
	}
	return disk != nil && (disk.DeletionTimestamp != nil || claim == nil || claimOf(disk) != claim.UID)
}

// replace makes way for new parts, and refuses until the old ones are gone.
func (vs *Volumes) replace(ctx context.Context, id volumeID, claim *corev1.PersistentVolumeClaim, disk *corev1.PersistentVolume) error {
	if err := vs.delete(ctx, id, claim, disk); err != nil {
		return err
	}
	claim, disk, err := vs.fetch(ctx, id)
	switch {
	case err != nil:
		return err
	case claim != nil:
		return &paddock.RefusedError{Reason: "ClaimTerminating", Message: fmt.Sprintf(
			"PersistentVolumeClaim %s is being deleted, and is made again once no pod names it; delete finished pods that do", id.claimKey())}
	case disk != nil:
		return &paddock.RefusedError{Reason: "VolumeTerminating", Message: fmt.Sprintf(
			"PersistentVolume %s is being deleted, and is made again once it is gone", disk.Name)}
	}
	return nil
}

// repair puts back the marks of a part that exists, and brings the view up to date.
func repair(ctx context.Context, view *kubecache.View[*part], key types.NamespacedName, have metav1.Object, want metav1.ObjectMeta) error {
	if labels.SelectorFromSet(want.Labels).Matches(labels.Set(have.GetLabels())) &&
		have.GetAnnotations()[ownerAnnotation] == want.Annotations[ownerAnnotation] {
		_, err := view.Fetch(ctx, key)
		return err
	}
	// The server refuses to change a UID, so the patch misses a replacement.
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {UID: have.GetUID(), Labels: want.Labels, Annotations: want.Annotations},
	})
	if err != nil {
		return err
	}
	_, err = view.Patch(ctx, key, types.MergePatchType, patch)
	return apierr.Classify("restore the labels of "+key.Name, err)
}

// Remove implements [warmup.Volumes].
func (vs *Volumes) Remove(ctx context.Context, v warmup.Volume) error {
	id := idOf(v)
	claim, disk, err := vs.fetch(ctx, id)
	if err != nil {
		return err
	}
	if claim != nil && !id.selects(claim) {
		claim = nil
	}
	return vs.delete(ctx, id, claim, disk)
}

// delete takes the claim first, so that a crash leaves the part that the tenant cannot hide.
func (vs *Volumes) delete(ctx context.Context, id volumeID, claim *corev1.PersistentVolumeClaim, disk *corev1.PersistentVolume) error {
	var err error
	if claim != nil && claim.DeletionTimestamp == nil {
		err = vs.claims.Delete(ctx, id.claimKey(), claim.UID)
	} else {
		_, err = vs.claims.Fetch(ctx, id.claimKey())
	}
	if err != nil {
		return apierr.Classify("delete PersistentVolumeClaim "+id.claimKey().String(), err)
	}
	if err := vs.unprotect(ctx, id); err != nil {
		return err
	}
	if disk != nil && disk.DeletionTimestamp == nil {
		err = vs.disks.Delete(ctx, id.diskKey(), disk.UID)
	} else {
		_, err = vs.disks.Fetch(ctx, id.diskKey())
	}
	return apierr.Classify("delete PersistentVolume "+id.diskKey().Name, err)
}

// fetch reads both parts by name, which finds them even without their labels.
// It returns nil for one that is missing.
func (vs *Volumes) fetch(ctx context.Context, id volumeID) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume, error) {
	if id.owner == "" || id.namespace == "" || id.name == "" {
		return nil, nil, errors.New("a volume needs an owner with a UID, a namespace and a name")
	}
	claim, claimErr := orNil(vs.api.CoreV1().PersistentVolumeClaims(id.namespace).Get(ctx, id.claimKey().Name, metav1.GetOptions{}))
	disk, diskErr := orNil(vs.api.CoreV1().PersistentVolumes().Get(ctx, id.diskKey().Name, metav1.GetOptions{}))
	return claim, disk, errors.Join(claimErr, diskErr)
}

func orNil[T any](obj *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

// Losses implements [warmup.Volumes]. It goes by the kubelet's warnings about pods that have
// waited ten seconds for their volumes, and by the statuses of containers that cannot start again.
func (vs *Volumes) Losses(ctx context.Context, owner paddock.Owner) ([]warmup.Loss, error) {
	claims, err := vs.ownersClaims.Get(ctx, nodetask.IndexValue(owner))
	if err != nil {
		return nil, err
	}
	var losses []warmup.Loss
	for _, claim := range claims {
		losses = append(losses, vs.losses.of(ctx, claim.id)...)
	}
	return losses, nil
}

// Contents implements [warmup.Volumes].
func (vs *Volumes) Contents(ctx context.Context, owner types.UID, namespace string, sources []warmup.Source) (map[warmup.Source]string, error) {
	return vs.sources.contents(ctx, owner, namespace, sources)
}

// Unwatch implements [warmup.Volumes].
func (vs *Volumes) Unwatch(owner types.UID) {
	_, _ = vs.sources.watch(owner, nil) // Only starting a watch can fail.
}

// Notify implements [paddock.Notifier].
func (vs *Volumes) Notify(fn func(paddock.Event)) {
	changed := func(before, after *part) {
		switch {
		case before != nil && after != nil && *before == *after:
		case after != nil && after.id.owner != "":
			fn(paddock.Event{Owner: after.id.owner})
		case before != nil && before.id.owner != "":
			fn(paddock.Event{Owner: before.id.owner})
		}
	}
	vs.claims.OnChange(changed)
	vs.disks.OnChange(changed)
	vs.losses.notify(fn)
	vs.sources.notify(fn)
}
