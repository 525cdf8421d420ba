package manifest

import (
	"fmt"
	"io"

	"github.com/paddock/paddock/internal/yamlfile"
)

// readDocuments names the input in its error.
func readDocuments(name string, r io.Reader) ([]yamlfile.Document, error) {
	docs, err := yamlfile.Read(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return docs, nil
}

// visit calls read with each document that has a value, and adds to its error which one that was.
func visit(name string, docs []yamlfile.Document, read func(index int) error) error {
	var filled []int
	for i, doc := range docs {
		if doc.JSON != nil {
			filled = append(filled, i)
		}
	}
	for n, i := range filled {
		if err := read(i); err != nil && len(filled) > 1 {
			return fmt.Errorf("%s, document %d: %w", name, n+1, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
