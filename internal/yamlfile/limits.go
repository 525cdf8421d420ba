package yamlfile

import (
	"errors"
	"fmt"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/paddock/paddock/internal/text"
)

// The limits leave room for bundles of CRDs, which are the largest and deepest manifests
// that people have. Kubernetes itself stores no object of over 1.5 MiB.
const (
	maxFileMiB        = 32
	maxDocuments      = 10_000
	maxFileValues     = 1_000_000
	maxDocumentValues = 200_000
	maxDepth          = 100
	// maxSettingsValues bounds what ReadOne returns, of which some uses take quadratic time.
	maxSettingsValues = 10_000
	maxAliasedBytes   = 4 << 20
)

var (
	errDocuments      = errors.New("the file has over 10,000 documents, which is the limit; split it")
	errFileValues     = errors.New("the file has over 1,000,000 values, counting those behind aliases, which is the limit; split it")
	errDocumentValues = errors.New("a document has over 200,000 values, counting those behind aliases, which is the limit; give the items of a List as documents")
	errMarks          = errors.New("a document has over 200,000 commas, colons, dashes and the like, which is the limit; give the items of a List as documents")
	errSettingsValues = errors.New("it has over 10,000 values, which is the limit for a file of settings; is it the right one?")
	errDepth          = errors.New("a document is nested over 100 levels deep, which is the limit; look for an alias within its own anchor")
	errAliasedBytes   = errors.New("the file's aliases stand for over 4 MiB of text, which is the limit; write the values out")
)

// budget is what a file has used of its limits.
type budget struct {
	documents, inFile, inDocument int
	bytesLeft                     int
}

func newBudget(content string) *budget { return &budget{bytesLeft: len(content) + maxAliasedBytes} }

// startDocument comes before a parser, which takes some 200 bytes for each value or comment and cannot
// be stopped. Each of those needs one of a few marks, so the marks bound what a parser will take.
func (b *budget) startDocument(source []byte) error {
	b.inDocument = 0
	b.documents++
	if b.documents > maxDocuments {
		return errDocuments
	}
	marks := 0
	for _, c := range source {
		if strings.IndexByte(",:-?[{#", c) >= 0 {
			marks++
		}
	}
	if marks > maxDocumentValues {
		return errMarks
	}
	return nil
}

func (b *budget) spendValue(depth int) error {
	b.inDocument++
	b.inFile++
	switch {
	case depth > maxDepth:
		return errDepth
	case b.inDocument > maxDocumentValues:
		return errDocumentValues
	case b.inFile > maxFileValues:
		return errFileValues
	case b.bytesLeft < 0:
		return errAliasedBytes
	}
	return nil
}

func (b *budget) spendJSON(value any, depth int) error {
	if err := b.spendValue(depth); err != nil {
		return err
	}
	children, _ := value.([]any)
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		children = append(children, key, field)
	}
	for _, child := range children {
		if err := b.spendJSON(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// spendYAML walks a node as if its aliases were expanded. On the way it refuses a key that is
// given twice, of which kubectl's parser would keep the last.
func (b *budget) spendYAML(node *yamlv3.Node, depth, linesBefore int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	b.bytesLeft -= len(node.Value)
	if err := b.spendValue(depth); err != nil {
		return err
	}
	lineOf := map[string]int{}
	for i, child := range node.Content {
		if isKey := node.Kind == yamlv3.MappingNode && i%2 == 0; isKey && child.Kind == yamlv3.ScalarNode {
			line := linesBefore + child.Line
			if first, seen := lineOf[child.Value]; seen {
				return fmt.Errorf("line %d: %q was already given on line %d; remove one, or put --- between two objects", line, text.Head(child.Value, 100), first)
			}
			lineOf[child.Value] = line
		}
		if err := b.spendYAML(child, depth+1, linesBefore); err != nil {
			return err
		}
	}
	return nil
}
