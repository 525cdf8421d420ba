package relay

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrUnreachable says that a copier never got an answer from the holder.
var ErrUnreachable = errors.New("cannot reach the holder")

// Copy fills a directory from the holder at an address such as "10.0.0.1:7070". After an error the directory is
// partial. progress, which may be nil, hears how many bytes of how many are written.
func Copy(ctx context.Context, t Transfer, holder string, progress func(done, total int64)) error {
	defer t.Listener.Close()
	config, err := tlsFor(t.Key)
	if err != nil {
		return err
	}
	s, err := openStream(t.Dir)
	if err != nil {
		return err
	}
	defer s.close()
	if s.digests, err = temporaryFile(); err != nil {
		return err
	}
	// If this copy cannot be read back, those behind it turn to another source.
	out := &sender{stream: s, heartbeat: t.heartbeat(), unreadable: func(error) {}}
	server := out.startServer(t.Listener, config, http.NewServeMux())
	defer server.Close()

	peers := newPeers(&t, config, holder)
	ahead, err := peers.join(ctx)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, holder, err)
	}
	in := &receiver{stream: s, progress: progress, sources: newSources(ctx, peers, append(ahead, holder))}
	err = in.receive()
	in.sources.close()

	// Those just behind need a moment more. One that is far behind must not keep this machine from its work.
	ctx, cancel := context.WithTimeout(ctx, t.patience()/4)
	defer cancel()
	peers.leave(ctx)
	if err == nil {
		_ = server.Shutdown(ctx)
	}
	return err
}

// receiver reads a stream from its sources, and publishes each block once that is written.
type receiver struct {
	*stream
	sources  *sources
	progress func(done, total int64)
	// got covers the last block that came, of which unread is yet to be written.
	got    extent
	unread []byte
}

func (r *receiver) receive() error {
	if err := r.nextBlock(); err != nil {
		return err
	}
	h := &r.got.head
	if err := binary.Read(bytes.NewReader(r.unread), binary.BigEndian, h); err != nil {
		return fmt.Errorf("read the stream's head: %w", err)
	}
	if _, err := io.CopyN(r.front, r, headSize+h.Manifest); err != nil {
		return err
	}
	if err := unpack(r.root, r.manifest(*h), r); err != nil {
		return err
	}
	if written := r.got.held - int64(len(r.unread)); written != h.size() {
		return fmt.Errorf("the manifest accounts for %d bytes of the stream's %d", written, h.size())
	}
	r.publishWritten()
	return nil
}

// Read relies on its caller to have written all that it was given before.
func (r *receiver) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.got.held >= r.got.head.size() {
			return 0, io.ErrUnexpectedEOF
		}
		r.publishWritten()
		if err := r.nextBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *receiver) publishWritten() {
	r.publish(r.got)
	if r.progress != nil {
		r.progress(r.got.held, r.got.head.size())
	}
}

func (r *receiver) nextBlock() error {
	block, sum, err := r.sources.next()
	if err != nil {
		return err
	}
	if r.got.held == 0 {
		r.got.first = sum
	}
	_, err = r.digests.WriteAt(sum[:], r.got.held/blockSize*sha256.Size)
	r.got.held += int64(len(block))
	r.unread = block
	return err
}
