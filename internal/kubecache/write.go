package kubecache

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create creates obj, which it does not change, and returns what the view keeps
// of the result. Like the other writes it returns the server's error as it is,
// and if that shows the view to be behind, it first fetches the object.
func (v *View[T]) Create(ctx context.Context, obj client.Object) (T, error) {
	return v.write(ctx, client.ObjectKeyFromObject(obj), v.at(v.rest.Post(), obj.GetNamespace()).Body(obj.DeepCopyObject()))
}

// Update replaces obj if it still has its resourceVersion.
func (v *View[T]) Update(ctx context.Context, obj client.Object) (T, error) {
	return v.write(ctx, client.ObjectKeyFromObject(obj), v.at(v.rest.Put(), obj.GetNamespace()).Name(obj.GetName()).Body(obj.DeepCopyObject()))
}

// Patch patches the object, or a subresource that replies with the object.
func (v *View[T]) Patch(ctx context.Context, key Key, kind types.PatchType, patch []byte, subresource ...string) (T, error) {
	return v.write(ctx, key, v.at(v.rest.Patch(kind), key.Namespace).Name(key.Name).SubResource(subresource...).Body(patch))
}

func (v *View[T]) write(ctx context.Context, key Key, req *rest.Request) (T, error) {
	obj := v.empty.DeepCopyObject().(client.Object)
	r := v.begin()
	defer v.end(r)
	// client-go would repeat a write that timed out, and report the second try's conflict as a definite no.
	err := req.Param("fieldManager", FieldManager).MaxRetries(0).Do(ctx).Into(obj)
	if err == nil {
		return v.wrote(r, obj)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The write's error is the one to report, and the watch catches up anyway.
		_, _ = v.Fetch(ctx, key)
	}
	var none T
	return none, err
}

// wrote takes in the server's reply to a write, and owns obj from then on.
func (v *View[T]) wrote(r *request[T], obj client.Object) (T, error) {
	inScope := v.selector.Matches(labels.Set(obj.GetLabels())) && (v.scope.Namespace == "" || v.scope.Namespace == obj.GetNamespace())
	if obj.GetDeletionTimestamp() != nil && !lingers(obj) { // the write took off its last finalizer
		v.bury(client.ObjectKeyFromObject(obj), obj.GetUID())
		return v.trim(obj), nil
	}
	e, err := v.entryOf(obj)
	switch {
	case err != nil:
		return e.value, err
	case inScope:
		v.take(r, e)
	default:
		v.take(r, entry[T]{key: e.key, version: e.version})
	}
	return e.value, nil
}

// Delete deletes the object with this UID, or with any if uid is empty. One
// that is gone or was replaced is no error. One that is held by a finalizer or
// a grace period stays in the view, with its deletion time.
func (v *View[T]) Delete(ctx context.Context, key Key, uid types.UID, opts ...client.DeleteOption) error {
	options := new(client.DeleteOptions).ApplyOptions(opts).AsDeleteOptions()
	if uid != "" {
		if options.Preconditions == nil {
			options.Preconditions = &metav1.Preconditions{}
		}
		options.Preconditions.UID = &uid
	}
	known := uid != "" && v.peek(key).uid == uid
	r := v.begin()
	defer v.end(r)
	result := v.at(v.rest.Delete(), key.Namespace).Name(key.Name).Body(options).Do(ctx)
	err := result.Error()
	if err == nil {
		// The reply is a Status if the object is gone, or for some kinds its last state.
		obj := v.empty.DeepCopyObject().(client.Object)
		if result.Into(obj) == nil && lingers(obj) {
			_, err = v.wrote(r, obj)
			return err
		}
	}
	switch {
	case apierrors.IsConflict(err):
		if _, fetchErr := v.Fetch(ctx, key); fetchErr != nil || uid == "" || v.peek(key).uid == uid {
			return err
		}
		return nil
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case known:
		v.bury(key, uid)
		return nil
	}
	_, err = v.Fetch(ctx, key)
	return err
}

func lingers(obj client.Object) bool {
	grace := obj.GetDeletionGracePeriodSeconds()
	return obj.GetDeletionTimestamp() != nil && (len(obj.GetFinalizers()) > 0 || grace == nil || *grace > 0)
}
