package settings

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

const (
	// Index is the Namespace whose annotations point to the publications.
	Index = metav1.NamespacePublic
	// pointerPrefix and a manager's name make up an annotation, whose value is NAMESPACE/CONFIGMAP/UID.
	// The UID is the namespace's, so that a later one of that name is not trusted.
	pointerPrefix = "settings.paddock.dev/"
	dataKey       = "settings.yaml"
)

// Store reads and writes publications, without a cache. It reads by listing, which takes no further right.
type Store struct{ Client corev1client.CoreV1Interface }

// ByName returns the field selector for one object.
func ByName(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// Namespace returns nil for one that does not exist or is being deleted.
func (s Store) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	list, err := s.Client.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: ByName(name)})
	if err != nil {
		return nil, err
	}
	return first(list.Items, func(n *corev1.Namespace) bool { return n.Name == name && n.DeletionTimestamp == nil }), nil
}

func (s Store) configMap(ctx context.Context, key types.NamespacedName) (*corev1.ConfigMap, error) {
	list, err := s.Client.ConfigMaps(key.Namespace).List(ctx, metav1.ListOptions{FieldSelector: ByName(key.Name)})
	if err != nil {
		return nil, err
	}
	return first(list.Items, func(m *corev1.ConfigMap) bool { return m.Name == key.Name }), nil
}

func first[T any](items []T, matches func(*T) bool) *T {
	for i := range items {
		if matches(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// List returns the publications, the oldest first, and by manager the ConfigMaps that are or would be one.
func (s Store) List(ctx context.Context) (found []Publication, places map[string]types.NamespacedName, err error) {
	index, err := s.Namespace(ctx, Index)
	if index == nil {
		return nil, nil, err
	}
	places = map[string]types.NamespacedName{}
	for key, pointer := range index.Annotations {
		manager, isPointer := strings.CutPrefix(key, pointerPrefix)
		parts := strings.Split(pointer, "/")
		if !isPointer || len(parts) != 3 {
			continue
		}
		place := types.NamespacedName{Namespace: parts[0], Name: parts[1]}
		namespace, err := s.Namespace(ctx, place.Namespace)
		if err != nil {
			return nil, nil, err
		}
		if namespace == nil || string(namespace.UID) != parts[2] {
			continue
		}
		stored, err := s.configMap(ctx, place)
		if err != nil {
			return nil, nil, err
		}
		places[manager] = place
		if stored != nil {
			found = append(found, read(manager, stored))
		}
	}
	slices.SortFunc(found, func(a, b Publication) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Manager, b.Manager))
	})
	return found, places, nil
}

func read(manager string, stored *corev1.ConfigMap) Publication {
	p := Publication{Manager: manager, ConfigMap: types.NamespacedName{Namespace: stored.Namespace, Name: stored.Name}, Created: stored.CreationTimestamp.Time}
	text := []byte(stored.Data[dataKey])
	if err := yaml.UnmarshalStrict(text, &p.Settings); err != nil {
		p.Fault = err.Error()
		_ = yaml.Unmarshal(text, &p.Settings) // What it can read tells which pool this is, and how to release there.
	} else if p.Pool == "" {
		p.Fault = "they name no pool"
	}
	return p
}

// Publish stores a manager's settings, in place of any that it has elsewhere. It writes only what differs.
func (s Store) Publish(ctx context.Context, manager string, place types.NamespacedName, settings *Settings) error {
	namespace, err := s.Namespace(ctx, place.Namespace)
	if err != nil {
		return err
	}
	if namespace == nil {
		return fmt.Errorf("namespace %q does not exist; create it", place.Namespace)
	}
	if err := s.put(ctx, place, settings); err != nil {
		return err
	}
	return s.point(ctx, manager, place.String()+"/"+string(namespace.UID))
}

func (s Store) put(ctx context.Context, place types.NamespacedName, settings *Settings) error {
	text, err := yaml.Marshal(settings)
	if err != nil {
		return err
	}
	data := map[string]string{dataKey: string(text)}
	configMaps := s.Client.ConfigMaps(place.Namespace)
	stored, err := s.configMap(ctx, place)
	switch {
	case err != nil:
	case stored == nil:
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: place.Name}, Data: data}, metav1.CreateOptions{})
	case stored.Data[dataKey] != data[dataKey]:
		stored.Data = data
		_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	return err
}

// point sets a manager's pointer, or with an empty one removes it.
func (s Store) point(ctx context.Context, manager, pointer string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		index, err := s.Namespace(ctx, Index)
		switch {
		case err != nil:
			return err
		case index == nil:
			return fmt.Errorf("there is no namespace %s", Index)
		case index.Annotations[pointerPrefix+manager] == pointer:
			return nil
		case pointer == "":
			delete(index.Annotations, pointerPrefix+manager)
		default:
			metav1.SetMetaDataAnnotation(&index.ObjectMeta, pointerPrefix+manager, pointer)
		}
		_, err = s.Client.Namespaces().Update(ctx, index, metav1.UpdateOptions{})
		return err
	})
}

// Withdraw removes what a manager has published, if anything.
func (s Store) Withdraw(ctx context.Context, manager string) error {
	found, _, err := s.List(ctx)
	if err != nil {
		return err
	}
	if own := first(found, func(p *Publication) bool { return p.Manager == manager }); own != nil {
		err := s.Client.ConfigMaps(own.ConfigMap.Namespace).Delete(ctx, own.ConfigMap.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return s.point(ctx, manager, "")
}
