//go:build e2e

package stores

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/allocator/inventory/v1alpha1"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

func configMaps(t *testing.T, config *rest.Config) *kubecache.View[*corev1.ConfigMap] {
	return start(t, config, func(c *kube.Client) (*kubecache.View[*corev1.ConfigMap], error) {
		return kubecache.Watch(kubecache.Of(c), &corev1.ConfigMap{}, kubecache.Scope{Labels: "mine"}, kubecache.Whole)
	})
}

func newConfigMap() (kubecache.Key, *corev1.ConfigMap) {
	key := kubecache.Key{Namespace: "default", Name: newName()}
	return key, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{"mine": ""}}}
}

func TestAViewShowsEachWriteAheadOfItsWatch(t *testing.T) {
	var watch lag
	view, ctx := configMaps(t, watch.route(labtest.Config(t))), t.Context()
	watch.hold(t)
	key, obj := newConfigMap()
	patch := func(patch string) {
		_, err := view.Patch(ctx, key, types.MergePatchType, []byte(patch))
		require.NoError(t, err)
	}

	first, err := view.Create(ctx, obj)
	require.NoError(t, err)
	assert.Same(t, first, view.Peek(key))
	require.NoError(t, view.Delete(ctx, key, first.UID))
	assert.Nil(t, view.Peek(key), "deleted")

	require.NoError(t, labtest.Client(t).Create(ctx, obj.DeepCopy()))
	_, err = view.Create(ctx, obj)
	require.True(t, apierrors.IsAlreadyExists(err), err)
	require.NoError(t, view.Delete(ctx, key, first.UID))
	second := view.Peek(key)
	require.NotNil(t, second, "the replacement is shown and spared")

	patch(`{"metadata": {"labels": null}}`)
	assert.Nil(t, view.Peek(key), "out of scope")
	patch(`{"metadata": {"labels": {"mine": ""}, "finalizers": ["example.com/hold"]}}`)
	require.NoError(t, view.Delete(ctx, key, second.UID))
	assert.NotNil(t, view.Peek(key).DeletionTimestamp, "held by a finalizer")
	patch(`{"metadata": {"finalizers": null}}`)
	assert.Nil(t, view.Peek(key), "let go")
}

// The view is of a custom resource, whose history starts with its definition, so that version 1 is too old.
func TestAViewCatchesUpAfterAnOutage(t *testing.T) {
	for what, expired := range map[string]bool{"by its watch": false, "by a list if its watch has expired": true} {
		t.Run(what, func(t *testing.T) {
			link := labtest.NewAPILink(t)
			config := link.Route(config(t))
			var tooOld atomic.Bool
			var listed atomic.Int32
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(req *http.Request) (*http.Response, error) {
					query := req.URL.Query()
					if query.Has("watch") && tooOld.Load() && listed.Load() == 1 {
						query.Set("resourceVersion", "1")
						req = req.Clone(req.Context())
						req.URL.RawQuery = query.Encode()
					}
					resp, err := next.RoundTrip(req)
					if err == nil && !query.Has("watch") {
						listed.Add(1)
					}
					return resp, err
				})
			})
			oldKey := kubecache.Key{Name: setEntry(t, newName(), newName())}
			view := start(t, config, func(c *kube.Client) (*kubecache.View[*v1alpha1.NodeInventory], error) {
				require.NoError(t, v1alpha1.AddToScheme(kubecache.Of(c).Client().Scheme()))
				return kubecache.Watch(kubecache.Of(c), &v1alpha1.NodeInventory{}, kubecache.Scope{}, kubecache.Whole)
			})
			require.NotNil(t, view.Peek(oldKey))

			tooOld.Store(expired)
			link.Cut()
			require.NoError(t, labtest.Client(t).Delete(t.Context(), entry(oldKey.Name)))
			newKey := kubecache.Key{Name: setEntry(t, newName(), newName())}
			link.Restore()
			labtest.Eventually(t, "the view shows both changes", func() error {
				if view.Peek(newKey) == nil || view.Peek(oldKey) != nil {
					return errors.New("it does not")
				}
				return nil
			})
			assert.Equal(t, expired, listed.Load() > 1)
		})
	}
}

func TestAMissingDefinitionIsNamedAtOnce(t *testing.T) {
	c, err := kube.New(labtest.Config(t), kube.Options{})
	require.NoError(t, err)
	cache := kubecache.Of(c)
	cache.Client().Scheme().AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &v1alpha1.NodeInventory{}, &v1alpha1.NodeInventoryList{})
	_, err = kubecache.Watch(cache, &v1alpha1.NodeInventory{}, kubecache.Scope{}, kubecache.Whole)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	require.ErrorContains(t, c.Start(ctx), "does not serve nodeinventories in example.com/v1; install its CustomResourceDefinition")
}
