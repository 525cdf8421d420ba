package relay

// This file gets a copier its blocks, from the nearest source that works well.

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// A source is left for one that is this many times as fast.
const muchFaster = 4

// sources reads a stream block by block. It only ever moves up the line.
type sources struct {
	peers *peers
	// addresses has the nearest first, and the holder last.
	addresses []string
	buffer    []byte
	// body, if set, comes from the source at bodyFrom, which has delivered something since if useful.
	body     io.ReadCloser
	bodyFrom int
	useful   bool

	ctx      context.Context
	cancel   context.CancelFunc
	watching sync.WaitGroup

	mu      sync.Mutex
	at      place
	current int
	// hangUp ends the request to the current source.
	hangUp context.CancelFunc
}

func newSources(ctx context.Context, p *peers, addresses []string) *sources {
	s := &sources{peers: p, addresses: addresses, buffer: make([]byte, blockSize), hangUp: func() {}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.watching.Go(s.watchPace)
	return s
}

func (s *sources) close() {
	s.cancel()
	s.closeBody()
	s.watching.Wait()
}

func (s *sources) closeBody() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}

func (s *sources) state() (place, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at, s.current
}

// turnTo gives up the sources before that one.
func (s *sources) turnTo(source int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if source > s.current {
		s.current = source
		s.hangUp()
	}
}

// next returns a block that matches its digest. It is valid until the next call.
func (s *sources) next() ([]byte, digest, error) {
	for {
		block, sum, err := s.read()
		if err == nil {
			s.advance(sum)
			return block, sum, nil
		}
		s.closeBody()
		switch isHolder := s.bodyFrom == len(s.addresses)-1; {
		case s.ctx.Err() != nil:
			return nil, sum, s.ctx.Err()
		case !isHolder:
			s.turnTo(s.bodyFrom + 1)
		case !s.useful: // With nobody else to ask, a connection that broke is worth another.
			return nil, sum, fmt.Errorf("read from the holder at %s: %w", s.addresses[s.bodyFrom], err)
		}
	}
}

func (s *sources) advance(sum digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at.offset == 0 {
		s.at.first = sum
	}
	s.at.offset += blockSize
	s.useful = true
}

func (s *sources) read() (_ []byte, _ digest, err error) {
	if s.body == nil {
		ctx, hangUp := context.WithCancel(s.ctx)
		s.mu.Lock()
		s.hangUp()
		at := s.at
		s.hangUp, s.bodyFrom, s.useful = hangUp, s.current, false
		s.mu.Unlock()
		if s.body, err = s.peers.openStream(ctx, s.addresses[s.bodyFrom], at); err != nil {
			return nil, digest{}, err
		}
	}
	return readBlock(s.body, s.buffer)
}

func readBlock(body io.Reader, buffer []byte) ([]byte, digest, error) {
	var f frame
	for f.Length == 0 {
		if err := binary.Read(body, binary.BigEndian, &f); err != nil {
			return nil, digest{}, err
		}
	}
	if f.Length > blockSize {
		return nil, digest{}, fmt.Errorf("a block of %d bytes is too large", f.Length)
	}
	block := buffer[:f.Length]
	if _, err := io.ReadFull(body, block); err != nil {
		return nil, digest{}, err
	}
	if sha256.Sum256(block) != f.Digest {
		return nil, digest{}, errors.New("a block differs from its digest")
	}
	return block, f.Digest, nil
}

// watchPace gets past a source that crawls. Only a trial can tell that from a line that is slow
// as a whole, so now and then one of those further up is asked for a little, each in turn.
func (s *sources) watchPace() {
	const trialsInPeriod = 10
	period := s.peers.patience() / 2
	for turn := 0; ; turn++ {
		before, _ := s.state()
		select {
		case <-time.After(period):
		case <-s.ctx.Done():
			return
		}
		at, current := s.state()
		further := len(s.addresses) - 1 - current
		if further == 0 {
			return
		}
		rival := current + 1 + turn%further
		// Even in a line at full speed, each is a block ahead of the next.
		lead := int64(rival-current+1) * blockSize
		enough := muchFaster*(at.offset-before.offset)/trialsInPeriod + lead
		if s.delivers(rival, at, enough, period/trialsInPeriod) {
			s.turnTo(rival)
		}
	}
}

// delivers reports whether a source sends so many bytes in time, or all that remain.
func (s *sources) delivers(source int, at place, enough int64, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(s.ctx, within)
	defer cancel()
	body, err := s.peers.openStream(ctx, s.addresses[source], at)
	if err != nil {
		return false
	}
	defer body.Close()
	n, err := io.CopyN(io.Discard, body, enough)
	return err == nil || errors.Is(err, io.EOF) && n > 0
}
