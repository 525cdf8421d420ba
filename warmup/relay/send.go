package relay

// This file is the side that sends, which a holder and a copier have alike.

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"
)

// maxReaders bounds a sender's memory. Any more wait for their turn.
const maxReaders = 16

// frame goes before each block. One with no Length only says that the sender is alive.
type frame struct {
	Length uint32
	Digest digest
}

// sender answers GET /stream?offset=N&first=DIGEST, where the digest is that of the first block, if the reader has it.
type sender struct {
	*stream
	heartbeat time.Duration
	turns     chan struct{}
	// unreadable hears that the directory is no longer as the manifest says.
	unreadable func(error)
}

// startServer serves until the server is closed. The handler may have more routes.
func (s *sender) startServer(listener net.Listener, config *tls.Config, routes *http.ServeMux) *http.Server {
	s.turns = make(chan struct{}, maxReaders)
	routes.Handle("GET /stream", s)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(tls.NewListener(listener, config)) //nolint:errcheck // Its readers report a listener that has failed.
	return server
}

func (s *sender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	offset, err := strconv.ParseInt(r.FormValue("offset"), 10, 64)
	if err != nil || offset < 0 || offset%blockSize != 0 {
		http.Error(w, "the offset must be that of a block", http.StatusBadRequest)
		return
	}
	ticker := time.NewTicker(s.heartbeat)
	defer ticker.Stop()
	to := &reader{ResponseWriter: w, gone: r.Context().Done(), beats: ticker.C}
	for waiting := true; waiting; {
		select {
		case s.turns <- struct{}{}:
			waiting = false
		case <-to.beats:
			_ = to.send(frame{}, nil)
		case <-to.gone:
			return
		}
	}
	defer func() { <-s.turns }()
	// The reader learns of any failure from the stream's early end.
	_ = s.send(to, offset, r.FormValue("first"))
}

func (s *sender) send(to *reader, offset int64, first string) error {
	have, err := s.await(to, offset)
	if err != nil || offset > 0 && first != hex.EncodeToString(have.first[:]) {
		return err
	}
	bytes, closeFiles := s.from(have.head, offset)
	defer closeFiles()
	buffer := make([]byte, blockSize)
	for size := have.head.size(); offset < size; offset += blockSize {
		if _, err := s.await(to, offset); err != nil {
			return err
		}
		block := buffer[:min(blockSize, size-offset)]
		if _, err := io.ReadFull(bytes, block); err != nil {
			s.unreadable(err)
			return err
		}
		sum, err := s.digestOf(offset, block)
		if err != nil {
			return err
		}
		if err := to.send(frame{uint32(len(block)), sum}, block); err != nil {
			return err
		}
	}
	return nil
}

// await returns once the block at an offset is here.
func (s *sender) await(to *reader, offset int64) (extent, error) {
	for {
		have, grown := s.published()
		if have.held > offset {
			return have, nil
		}
		select {
		case <-grown:
		case <-to.beats:
			_ = to.send(frame{}, nil)
		case <-to.gone:
			return have, context.Canceled
		}
	}
}

// reader is the other end of a request. A write that fails also closes gone.
type reader struct {
	http.ResponseWriter
	gone  <-chan struct{}
	beats <-chan time.Time
}

func (r *reader) send(f frame, block []byte) error {
	if err := binary.Write(r, binary.BigEndian, f); err != nil {
		return err
	}
	if _, err := r.Write(block); err != nil {
		return err
	}
	return http.NewResponseController(r.ResponseWriter).Flush()
}
