package text

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a file that a user gave. A byte order mark says whether it is UTF-16,
// and is dropped. A file of over limitMiB is refused without being read to its end.
func Read(r io.Reader, limitMiB int) (string, error) {
	limit := limitMiB << 20
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err != nil {
		return "", err
	}
	if len(data) > limit {
		return "", fmt.Errorf("the file is over %d MiB, which is the limit; is it the right one?", limitMiB)
	}
	return string(data), nil
}
