package kubeisolation

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// listeners holds the functions given to a [paddock.Notifier].
type listeners struct {
	mu  sync.RWMutex
	fns []func(paddock.Event)
}

func (l *listeners) add(fn func(paddock.Event)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fns = append(l.fns, fn)
}

func (l *listeners) send(event paddock.Event) {
	l.mu.RLock()
	fns := l.fns
	l.mu.RUnlock()
	for _, fn := range fns {
		fn(event)
	}
}

func (l *listeners) wake(owner types.UID) {
	if owner != "" {
		l.send(paddock.Event{Owner: owner})
	}
}
