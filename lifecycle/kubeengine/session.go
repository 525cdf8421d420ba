package kubeengine

// This file has one run of the engine: a cache, the adapters and a lifecycle engine, built for one set of
// settings. When the settings change or the manager's Lease is lost, the next session takes its place.
// That is as safe as a restart of the program, and for the same reasons.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

type session struct {
	found    *findings
	resolved Resolved
	// opts are those of resolved.
	opts *Options
	// private says that the engine has a pool to itself: see [Options.Backends].
	private bool

	client *kube.Client
	engine *lifecycle.Engine
	fences fences
	// pool tells its pool apart from the others of the Kubernetes cluster.
	pool string
	// line is nil if the queue is the embedder's, or in memory.
	line *line
	// checks is nil unless it follows a publisher.
	checks *followedChecks
	turn   turn
	term   term
	// poolWoken is for the pool pass or, where there is none, for the scheduler.
	poolWoken signal

	observer *observer
	health   *health

	// life ends when the session is to stop. Each call on it holds calls for reading.
	life  context.Context
	end   context.CancelFunc
	calls sync.RWMutex
}

// optionsFor keeps to settings that have been withdrawn, since the engine's clusters were made under them.
func (e *Engine) optionsFor(found *findings) Options {
	if last := e.lastFollowed; last != nil && found.followed == nil && !e.opts.Publish {
		return follow(e.opts, selectorOf(last), &last.Settings)
	}
	return e.opts
}

// newSession makes no request.
func (e *Engine) newSession(found *findings) (*session, error) {
	s := &session{found: found, resolved: found.resolve(e.optionsFor(found)), observer: e.observer, health: &e.health}
	s.opts = &s.resolved.Options
	opts := s.opts
	var err error
	s.client, err = kube.New(e.config, kube.Options{Namespace: opts.Namespace, ExemptNamespaces: strings.Join(opts.ExemptNamespaces, ","), Log: opts.Log})
	if err != nil {
		return nil, err
	}
	b, err := ownBackends(s.client, opts)
	if err != nil {
		return nil, err
	}
	if s.private = b.Store != nil && isolatesItself(&b); s.private && e.opts.Queue == "" {
		s.found = &findings{}
	}
	ownQueue := b.Queue != nil
	s.pool = digest.Of(opts.Pool.String(), string(opts.Queue))
	if ownQueue || b.Store != nil {
		// No other manager can see these nodes or tickets, so none may schedule for them.
		s.pool = digest.Of(s.pool, opts.Lifecycle.Manager)
		if p := s.found.followed; p != nil {
			s.resolved.Refusal = cmp.Or(s.resolved.Refusal,
				fmt.Errorf("%s cannot be honoured with a Store or Queue of this program's own; give it a Pool that shares no node with that one", describe(p)))
		}
	}
	if !ownQueue {
		b.Queue, err = s.found.newQueue(s.client, opts)
		s.resolved.Refusal = cmp.Or(s.resolved.Refusal, s.found.ticketRefusal())
	}
	if err := errors.Join(err, addAdapters(s.client, opts, &b)); err != nil {
		return nil, err
	}
	if b.Reservations == nil && !ownQueue {
		if b.Reservations, err = s.found.newReservations(s.client); err != nil {
			return nil, err
		}
	}
	if s.fences, err = newFences(&b); err != nil {
		return nil, err
	}
	if !ownQueue && b.Queue != nil {
		s.line = &line{Backend: b.Queue, pool: s.pool}
		b.Queue = s.line
	}
	if b.Usage == nil && s.line != nil {
		if b.Usage, err = s.newUsage(); err != nil {
			return nil, err
		}
	}
	if b.Lease == nil && !s.private {
		b.Lease = &s.term
	}
	if s.engine, err = lifecycle.New(b, s.lifecycleOptions(&b)); err != nil {
		return nil, err
	}
	s.poolWoken = newSignal()
	s.engine.Notify(nil, s.poolWoken.send)
	s.engine.Notify(e.wakes.cluster, e.wakes.pool)
	s.turn.init(!s.takesTurns())
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// lifecycleOptions adds the pool's required checks and, if the engine may not claim, the refusal of every cluster.
func (s *session) lifecycleOptions(b *lifecycle.Backends) lifecycle.Options {
	opts := s.opts.Lifecycle
	if p := s.found.followed; p != nil && !s.opts.StandIn {
		var unhonoured error
		s.checks, unhonoured = followChecks(p, opts.Checks, b)
		opts.Checks, s.resolved.Refusal = s.checks, cmp.Or(s.resolved.Refusal, unhonoured)
	}
	refusal, admit := s.resolved.Refusal, opts.Admit
	if refusal == nil {
		return opts
	}
	opts.Admit = func(ctx context.Context, c lifecycle.Cluster) error {
		switch {
		case !c.Deleting && c.Spec.DesiredState != lifecycle.Released:
			return refusal
		case admit != nil:
			return admit(ctx, c)
		}
		return nil
	}
	return opts
}

// reconcile is one pass over a cluster.
func (s *session) reconcile(ctx context.Context, c lifecycle.Cluster) (lifecycle.Result, error) {
	if s.line != nil && !c.Spec.Paused && !c.Deleting && s.resolved.Refusal == nil {
		// A cluster that cannot be moved must still be kept and released.
		if err := s.line.adopt(ctx, c.Owner.UID); err != nil && ctx.Err() == nil {
			s.opts.Log.Error(err, "The next pass tries again", "cluster", c.Owner.String())
		}
	}
	return s.engine.Reconcile(ctx, s.checks.bind(c))
}

func (s *session) api() kubernetes.Interface { return kubecache.Of(s.client).Clientset() }

func (s *session) store() settings.Store { return settings.Store{Client: s.api().CoreV1()} }

// run returns when ctx ends, when the session is outdated, or with the error that has stopped its cache.
func (e *Engine) run(ctx context.Context, s *session) error {
	defer context.AfterFunc(ctx, s.end)()
	defer s.end()
	changed, republish := newSignal(), newSignal()
	if err := s.watchSettings(func() { changed.send(); republish.send() }); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		if s.client.WaitForSync(s.life) != nil {
			return
		}
		if !s.private {
			running.Go(func() { e.endWhenOutdated(s, changed) })
		}
		s.takeTurn(func(ctx context.Context) {
			e.wakes.all()
			s.lead(ctx, republish)
		})
	})
	err := s.client.Start(s.life)
	if err != nil {
		e.sessions.stop(err) // before the calls that wait are woken
	}
	s.end()
	return err
}

// lead does the work that no call asks for. It returns once ctx has ended, and the session and all calls on it with that.
func (s *session) lead(ctx context.Context, republish signal) {
	var running sync.WaitGroup
	if !s.opts.ReadOnly {
		running.Go(func() { s.takeOver(ctx) })
		running.Go(func() { s.campaign(ctx) })
		running.Go(func() { s.watchPublisher(ctx) })
		if s.opts.Publish && !s.private {
			running.Go(func() { s.publish(ctx, republish) })
		}
		if !s.opts.ManualPool {
			running.Go(func() { s.tendPool(ctx) })
		}
	}
	<-ctx.Done()
	s.end()
	running.Wait()
	s.calls.Lock()
	defer s.calls.Unlock()
	s.observer.standDown()
}

// sessions hands the current one to each call. It is safe for concurrent use.
type sessions struct {
	mu sync.Mutex
	// current is nil before the first, and may have ended.
	current *session
	// delay is why there is no next one yet, and stopped why there will be none.
	delay, stopped error
	// changed is closed, and replaced, when current or stopped is set.
	changed chan struct{}
}

var errStopped = errors.New("the engine was stopped")

func (l *sessions) update(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *sessions) begin(s *session) { l.update(func() { l.current, l.delay = s, nil }) }

func (l *sessions) postpone(why error) { l.update(func() { l.delay = why }) }

func (l *sessions) stop(why error) { l.update(func() { l.stopped = cmp.Or(l.stopped, why) }) }

// latest returns nil before the first.
func (l *sessions) latest() *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// await returns a session that has not ended.
func (l *sessions) await(ctx context.Context) (*session, error) {
	for {
		l.mu.Lock()
		s, delay, stopped, changed := l.current, l.delay, l.stopped, l.changed
		l.mu.Unlock()
		switch {
		case stopped != nil:
			return nil, stopped
		case s != nil && s.life.Err() == nil:
			return s, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), delay)
		}
	}
}

// use calls fn with a context that ends with the session. If that cuts it short, it is called again on the next.
func (l *sessions) use(ctx context.Context, fn func(context.Context, *session) error) error {
	for {
		s, err := l.await(ctx)
		if err != nil {
			return err
		}
		if err := s.call(ctx, fn); err == nil || s.life.Err() == nil || ctx.Err() != nil {
			return err
		}
	}
}

func (s *session) call(ctx context.Context, fn func(context.Context, *session) error) error {
	s.calls.RLock()
	defer s.calls.RUnlock()
	if err := s.life.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	return fn(ctx, s)
}

// health says why calls would fail, wait, or see an outdated cache.
func (l *sessions) health() error {
	l.mu.Lock()
	s, err := l.current, cmp.Or(l.stopped, l.delay)
	l.mu.Unlock()
	if err != nil || s == nil {
		return err
	}
	return kubecache.Of(s.client).Health(watchTolerance)
}
