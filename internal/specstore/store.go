package specstore

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/paddock/paddock"
)

// Store reads and writes one manager's entries, without a cache.
type Store struct {
	Client    corev1client.CoreV1Interface
	Namespace string
	Manager   string
	Site      Site
}

// Get returns a cluster's entry, or nil if there is none. One that belongs to
// another manager or site is a [NotOursError].
func (s *Store) Get(ctx context.Context, name string) (*Entry, error) {
	cm, err := s.object(ctx, name)
	if cm == nil {
		return nil, err
	}
	switch owner := OwnerOf(cm); {
	case owner.Manager == "" || owner.Name != name:
		return nil, notOurs("ConfigMap %s/%s is not that of cluster %q; remove it or choose another name", cm.Namespace, cm.Name, name)
	case owner.Manager != s.Manager:
		return nil, Taken(owner)
	}
	e, err := Read(cm)
	switch {
	case err != nil:
		return nil, err
	case e.Store != s.Site.Store || e.CacheRoot != s.Site.CacheRoot:
		return nil, notOurs("cluster %q was acquired with the store %q and the cache root %q; use the same", name, e.Store, e.CacheRoot)
	case e.Guard && !s.Site.Guard:
		return nil, notOurs("cluster %q has a guard; turn the guard on to edit or release it", name)
	}
	return e, nil
}

// NotOursError says that a name is in use by something that this store must leave alone.
type NotOursError string

func (e NotOursError) Error() string { return string(e) }

func notOurs(format string, args ...any) error { return NotOursError(fmt.Sprintf(format, args...)) }

// Taken returns the error for a name that another manager holds.
func Taken(owner paddock.Owner) error {
	return notOurs("cluster %q is managed by %q; change or release it there, or choose another name", owner, owner.Manager)
}

// Exists reports whether the owner's ConfigMap exists, whatever it holds.
func (s *Store) Exists(ctx context.Context, owner paddock.Owner) (bool, error) {
	cm, err := s.object(ctx, owner.Name)
	return cm != nil && cm.UID == owner.UID, err
}

func (s *Store) object(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	cm, err := s.Client.ConfigMaps(s.Namespace).Get(ctx, ObjectName(name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read cluster %q: %w", name, err)
	}
	return cm, nil
}

// Put stores an entry as it is, and fills in its Owner. It fails with Kubernetes's
// Conflict or AlreadyExists if the cluster was written since the entry was read.
func (s *Store) Put(ctx context.Context, e *Entry) error {
	e.Site = s.Site
	data, err := encode(e)
	if err != nil {
		return err
	}
	cm := e.object.DeepCopy()
	if cm != nil {
		cm.Data[dataKey] = data
		delete(cm.Data, extrasKey)
		cm, err = s.Client.ConfigMaps(s.Namespace).Update(ctx, cm, metav1.UpdateOptions{})
	} else {
		cm, err = s.create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Name:        ObjectName(e.Owner.Name),
				Labels:      map[string]string{ManagerLabel: s.Manager},
				Annotations: map[string]string{NameAnnotation: e.Owner.Name},
			},
			Data: map[string]string{dataKey: data},
		})
	}
	if err != nil {
		return fmt.Errorf("store cluster %q: %w", e.Owner.Name, err)
	}
	e.Owner, e.object = OwnerOf(cm), cm
	return nil
}

func (s *Store) create(ctx context.Context, cm *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	created, err := s.Client.ConfigMaps(s.Namespace).Create(ctx, cm, metav1.CreateOptions{})
	if !apierrors.IsNotFound(err) {
		return created, err
	}
	if err := EnsureNamespace(ctx, s.Client, s.Namespace); err != nil {
		return nil, err
	}
	return s.Client.ConfigMaps(s.Namespace).Create(ctx, cm, metav1.CreateOptions{})
}

// Delete removes an entry, and not a later one of the same name.
func (s *Store) Delete(ctx context.Context, e *Entry) error {
	err := s.Client.ConfigMaps(s.Namespace).Delete(ctx, e.object.Name, *metav1.NewPreconditionDeleteOptions(string(e.Owner.UID)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("remove cluster %q: %w", e.Owner.Name, err)
	}
	return nil
}

// List returns the manager's entries that can be read, and an error for the others.
func (s *Store) List(ctx context.Context) ([]*Entry, error) {
	list, err := s.Client.ConfigMaps(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: s.Selector()})
	if err != nil {
		return nil, fmt.Errorf("list clusters: %w", err)
	}
	var entries []*Entry
	var errs []error
	for i := range list.Items {
		e, err := Read(&list.Items[i])
		if errs = append(errs, err); err == nil {
			entries = append(entries, e)
		}
	}
	return entries, errors.Join(errs...)
}

// Selector selects the manager's ConfigMaps.
func (s *Store) Selector() string { return ManagerLabel + "=" + s.Manager }

// EnsureNamespace creates Paddock's own namespace unless it exists. The pods
// that prepare and wipe caches there mount a path of the host, which Pod
// Security allows only at the level "privileged".
func EnsureNamespace(ctx context.Context, client corev1client.CoreV1Interface, name string) error {
	_, err := client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"},
	}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create namespace %q: %w", name, err)
	}
	return nil
}
