package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
)

// kind is what an entry is.
type kind uint8

const (
	directory kind = iota
	file
	symlink
	// hardLink is a further name of a file that came before.
	hardLink
)

// entry is one name in a manifest. A directory comes before all that is in it.
type entry struct {
	attributes
	// path is relative to the root, which is itself ".". target is a link's.
	path, target string
}

// attributes are the part of an entry that has a fixed size.
type attributes struct {
	Kind     kind
	Mode     fs.FileMode
	UID, GID uint32
	// Size is how many bytes of the contents are this entry's.
	Size int64
	// Modified is in nanoseconds since 1970. Python, for one, compiles a module again if it differs.
	Modified int64
}

// record is how an entry starts. Its path and target follow.
type record struct {
	Attributes               attributes
	PathLength, TargetLength uint16
}

func (e *entry) writeTo(w io.Writer) error {
	if max(len(e.path), len(e.target)) > math.MaxUint16 {
		return fmt.Errorf("the path %.200q... is longer than %d bytes", e.path, math.MaxUint16)
	}
	if err := binary.Write(w, binary.BigEndian, record{e.attributes, uint16(len(e.path)), uint16(len(e.target))}); err != nil {
		return err
	}
	_, err := io.WriteString(w, e.path+e.target)
	return err
}

// readEntry returns [io.EOF] at the manifest's end.
func readEntry(manifest io.Reader) (entry, error) {
	var r record
	if err := binary.Read(manifest, binary.BigEndian, &r); err != nil {
		return entry{}, err
	}
	names := make([]byte, int(r.PathLength)+int(r.TargetLength))
	if _, err := io.ReadFull(manifest, names); err != nil {
		return entry{}, io.ErrUnexpectedEOF
	}
	e := entry{r.Attributes, string(names[:r.PathLength]), string(names[r.PathLength:])}
	if e.Kind > hardLink || e.Size < 0 || e.Size > 0 && e.Kind != file {
		return entry{}, fmt.Errorf("the manifest's entry for %.200q is malformed", e.path)
	}
	return e, nil
}

// fromStart returns a reader of its own for a manifest.
func fromStart(manifest *io.SectionReader) io.Reader {
	return bufio.NewReader(io.NewSectionReader(manifest, 0, manifest.Size()))
}

// entries yields those of a manifest, and ends after the first error.
func entries(manifest *io.SectionReader) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for r := fromStart(manifest); ; {
			e, err := readEntry(r)
			if errors.Is(err, io.EOF) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}
