package service

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// registration remembers what an engine registered. Left in the registry, that
// would make the next Open fail, as after a lost election or a failed Open.
type registration struct {
	prometheus.Registerer
	collectors []prometheus.Collector
	// once keeps a second Close from unregistering a later service's equal collectors.
	once sync.Once
}

func (r *registration) Register(c prometheus.Collector) error {
	err := r.Registerer.Register(c)
	if err == nil {
		r.collectors = append(r.collectors, c)
	}
	return err
}

func (r *registration) undo() {
	r.once.Do(func() {
		for _, c := range r.collectors {
			r.Unregister(c)
		}
	})
}
