package kubeengine

// This file keeps a session in step with the pool's settings: it notices a change, or publishes them.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

// askForRights is how often an engine that lacks a right or a definition looks again, since no event says that it has come.
const askForRights = 15 * time.Second

// watchSettings calls changed after anything that the findings rest on may have changed.
func (s *session) watchSettings(changed func()) error {
	if s.private {
		return nil
	}
	cache := kubecache.Of(s.client)
	errs := []error{watch(cache, &corev1.Namespace{}, kubecache.Scope{Fields: settings.ByName(settings.Index)}, client.Object.GetResourceVersion, changed)}
	places := slices.Collect(maps.Values(s.found.places))
	if s.opts.Publish {
		places = append(places, placeOf(s.opts))
	}
	for _, place := range places {
		scope := kubecache.Scope{Namespace: place.Namespace, Fields: settings.ByName(place.Name)}
		errs = append(errs, watch(cache, &corev1.ConfigMap{}, scope, client.Object.GetResourceVersion, changed))
	}
	for _, selector := range s.found.overlaps {
		errs = append(errs, watch(cache, &corev1.Node{}, kubecache.Scope{Labels: selector}, client.Object.GetName, changed))
	}
	return errors.Join(errs...)
}

// watch calls changed when an object comes or goes, or its aspect changes.
func watch(cache *kubecache.Cache, kind client.Object, scope kubecache.Scope, aspect func(client.Object) string, changed func()) error {
	view, err := kubecache.Watch(cache, kind, scope, aspect)
	if err != nil {
		return err
	}
	view.OnChange(func(before, after string) {
		if before != after {
			changed()
		}
	})
	return nil
}

// endWhenOutdated looks once at its start, for what has changed before the watches began.
func (e *Engine) endWhenOutdated(s *session, changed signal) {
	for s.life.Err() == nil {
		found, err := find(s.life, s.api(), &e.opts)
		if errors.Is(err, errInstalledTwice) || err == nil && found.outdate(s.found) {
			s.opts.Log.Info("The pool's settings have changed; starting afresh")
			s.end()
		}
		var again time.Duration
		if err != nil || found.unreadable != "" || found.noTickets != "" || found.awaitsReservations() {
			again = askForRights
		}
		pause(s.life, 0, again, changed)
	}
}

// outdate reports whether a session that was built on earlier findings must make way.
func (f *findings) outdate(earlier *findings) bool {
	now, then := *f, *earlier
	now.namespace, then.namespace = "", "" // An engine stays in the one that it began in.
	return !reflect.DeepEqual(now, then)
}

// placeOf returns where an engine would publish.
func placeOf(opts *Options) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(opts.Namespace, kube.DefaultNamespace), Name: leaseName(opts) + "-settings"}
}

// publish keeps the pool's settings as this engine has them, until ctx ends.
func (s *session) publish(ctx context.Context, woken signal) {
	if source, ok := s.opts.Lifecycle.Checks.(paddock.Notifier); ok {
		source.Notify(func(paddock.Event) { woken.send() })
	}
	for retry := time.Duration(0); ctx.Err() == nil; pause(ctx, 0, retry, woken) {
		err := s.health.publish.run(ctx, thePool, s.publishOnce)
		retry = s.backOff(ctx, retry, err, "Could not publish the pool's settings; trying again")
	}
}

func (s *session) publishOnce(ctx context.Context) (err error) {
	published := settingsOf(s.opts)
	published.Tickets = s.found.tickets
	if s.takesTurns() {
		published.Lease = leaseName(s.opts)
	}
	if published.RequiredChecks, err = requiredChecks(ctx, s.opts.Lifecycle.Checks); err != nil {
		return fmt.Errorf("list checks: %w", err)
	}
	if err := s.store().Publish(ctx, s.opts.Lifecycle.Manager, placeOf(s.opts), &published); err != nil {
		return fmt.Errorf("publish the pool's settings in ConfigMap %s: %w", placeOf(s.opts), err)
	}
	return nil
}
