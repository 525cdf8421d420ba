package ticketstore

// This file keeps tickets in ConfigMaps, one in each.

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/internal/kubecache"
)

const (
	namePrefix = "paddock-ticket-"
	dataKey    = "ticket.json"
	// versionPrefix starts the Version of a ticket that is in a ConfigMap, so that Put knows where to write.
	versionPrefix = "configmap/"
)

// configMaps is the [format] of ConfigMaps.
type configMaps struct{ namespace string }

func (c configMaps) key(owner types.UID) kubecache.Key {
	return kubecache.Key{Namespace: c.namespace, Name: namePrefix + Name(owner)}
}

func (c configMaps) write(ctx context.Context, view *kubecache.View[*entry], t *queue.Ticket) (*entry, error) {
	m, err := c.encode(t)
	switch {
	case err != nil:
		return nil, err
	case t.Version == "":
		return view.Create(ctx, m)
	}
	return view.Update(ctx, m)
}

func (c configMaps) encode(t *queue.Ticket) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(t)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.namespace, Name: c.key(t.Owner.UID).Name,
			Labels:          map[string]string{Label: Name(t.Owner.UID)},
			ResourceVersion: strings.TrimPrefix(t.Version, versionPrefix),
		},
		Data: map[string]string{dataKey: string(data)},
	}, err
}

func (c configMaps) decode(m *corev1.ConfigMap) *entry {
	e := &entry{holder: Holder{m.Namespace, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: m.Name, UID: m.UID}}}
	err := unmarshal(m.Data[dataKey], &e.ticket)
	if err == nil && m.Name != c.key(e.ticket.Owner.UID).Name {
		err = errMisnamed
	}
	if err != nil {
		e.fault = unreadable("ConfigMap", m.Namespace+"/"+m.Name, err)
	}
	e.ticket.Version = versionPrefix + m.ResourceVersion
	return e
}

// unmarshal judges each value before it parses it, since no schema has, and some quantities take for ever to parse.
func unmarshal(data string, t *queue.Ticket) error {
	var fields map[string]any
	if err := json.Unmarshal([]byte(data), &fields); err != nil {
		return err
	}
	return decode.Into(fields, t, nil).Faults().ToAggregate()
}
