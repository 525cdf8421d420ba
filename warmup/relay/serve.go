package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// ErrDamaged says that the holder's directory is not as it should be.
var ErrDamaged = errors.New("the directory is damaged")

// Transfer is what the holder and each copier need alike.
type Transfer struct {
	// Dir is the directory to copy, or the empty one to copy into.
	Dir string
	// Key is the transfer's secret, such as crypto/rand.Text returns.
	Key string
	// Listener is where copiers reach this machine. It is closed at the end.
	Listener net.Listener
	// Patience is how long another machine may be silent. It is the same on all, and 10 seconds by default.
	Patience time.Duration
}

func (t *Transfer) patience() time.Duration { return cmp.Or(t.Patience, 10*time.Second) }

func (t *Transfer) heartbeat() time.Duration { return t.patience() / 10 }

// Serve offers a directory until the context ends. It fails with [ErrDamaged] if that
// differs from the measure, which may be nil, or if a file goes missing meanwhile.
func Serve(ctx context.Context, t Transfer, want *Measure) error {
	defer t.Listener.Close()
	config, err := tlsFor(t.Key)
	if err != nil {
		return err
	}
	s, err := openStream(t.Dir)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	defer s.close()

	damage := make(chan error, 1)
	out := &sender{stream: s, heartbeat: t.heartbeat(), unreadable: func(err error) {
		select {
		case damage <- err:
		default:
		}
	}}
	routes := http.NewServeMux()
	routes.Handle("/line", &line{})
	defer out.startServer(t.Listener, config, routes).Close()

	whole, have, err := s.index()
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	case want != nil && have != *want:
		return fmt.Errorf("%w: it has %d files of %d bytes, and was filled with %d of %d", ErrDamaged, have.Files, have.Bytes, want.Files, want.Bytes)
	}
	s.publish(whole)
	select {
	case err := <-damage:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	case <-ctx.Done():
		return nil
	}
}

// sourcesEach is how many of those ahead a copier is told of. If all of them fail it, it reads from the holder.
const sourcesEach = 4

// line has the addresses of the copiers, in the order of their arrival. POST /line?port=N
// joins it, and is answered with those just ahead, the nearest first. DELETE leaves it.
type line struct {
	mu      sync.Mutex
	copiers []string
}

func (l *line) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	address := net.JoinHostPort(host, r.FormValue("port"))
	l.mu.Lock()
	l.copiers = slices.DeleteFunc(l.copiers, func(other string) bool { return other == address })
	ahead := slices.Clone(l.copiers[max(len(l.copiers)-sourcesEach, 0):])
	if r.Method == http.MethodPost {
		l.copiers = append(l.copiers, address)
	}
	l.mu.Unlock()
	slices.Reverse(ahead)
	_ = json.NewEncoder(w).Encode(ahead)
}
