package relay

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
)

// blockSize is also what each copier of a line lags behind the one before it.
const blockSize = 1 << 20

type digest = [sha256.Size]byte

// head starts a stream. With the manifest's digest in it, the first block tells one stream from another.
type head struct {
	Manifest, Contents int64
	ManifestDigest     digest
}

var headSize = int64(binary.Size(head{}))

// stream is as much of one as this machine has.
type stream struct {
	root *os.Root
	// front has the head and the manifest.
	front *os.File
	// digests has the holder's for each block. It is nil on the holder, which works them out as it sends.
	digests *os.File

	mu sync.Mutex
	extent
	// grown is closed, and replaced, when the extent changes.
	grown chan struct{}
}

// extent is what can be read of a stream.
type extent struct {
	// held counts its bytes. The rest is set once there are any.
	held int64
	head head
	// first is the digest of the first block.
	first digest
}

func (h head) size() int64 { return headSize + h.Manifest + h.Contents }

func openStream(dir string) (*stream, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	front, err := temporaryFile()
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &stream{root: root, front: front, grown: make(chan struct{})}, nil
}

// temporaryFile returns one that has no name, and so goes with the process.
func temporaryFile() (*os.File, error) {
	f, err := os.CreateTemp("", "relay")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

func (s *stream) close() { _, _, _ = s.root.Close(), s.front.Close(), s.digests.Close() }

func (s *stream) publish(e extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.grown)
	s.extent, s.grown = e, make(chan struct{})
}

// published also returns a channel that is closed when there is more.
func (s *stream) published() (extent, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.extent, s.grown
}

func (s *stream) manifest(h head) *io.SectionReader {
	return io.NewSectionReader(s.front, headSize, h.Manifest)
}

// from returns the bytes from an offset on, and a function that closes their files. The caller reads only what is published.
func (s *stream) from(h head, offset int64) (io.Reader, func()) {
	frontSize := headSize + h.Manifest
	inFront := min(offset, frontSize)
	files := &contents{tree: tree{root: s.root}, manifest: fromStart(s.manifest(h)), skip: offset - inFront}
	return io.MultiReader(io.NewSectionReader(s.front, inFront, frontSize-inFront), files), files.close
}

// digestOf returns the holder's digest of the block at an offset.
func (s *stream) digestOf(offset int64, block []byte) (d digest, err error) {
	if s.digests == nil {
		return sha256.Sum256(block), nil
	}
	_, err = s.digests.ReadAt(d[:], offset/blockSize*sha256.Size)
	return d, err
}

// index makes the stream of a directory that is complete, and does not yet publish it.
func (s *stream) index() (extent, Measure, error) {
	hash := sha256.New()
	written := io.NewOffsetWriter(s.front, headSize)
	manifest := bufio.NewWriter(io.MultiWriter(written, hash))
	x := indexer{manifest: manifest, linked: map[uint64]*linkedFile{}}
	if err := errors.Join(x.add(s.root, ".", "."), manifest.Flush()); err != nil {
		return extent{}, Measure{}, err
	}
	size, _ := written.Seek(0, io.SeekCurrent)
	h := head{Manifest: size, Contents: x.contents, ManifestDigest: digest(hash.Sum(nil))}
	if err := binary.Write(s.front, binary.BigEndian, h); err != nil {
		return extent{}, Measure{}, err
	}
	all, closeFiles := s.from(h, 0)
	defer closeFiles()
	hash.Reset()
	_, err := io.CopyN(hash, all, min(h.size(), blockSize))
	return extent{held: h.size(), head: h, first: digest(hash.Sum(nil))}, x.measure, err
}
