package manifest

import (
	"bytes"
	"encoding/json"

	"sigs.k8s.io/kustomize/kyaml/comments"
	"sigs.k8s.io/kustomize/kyaml/order"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/yamlfile"
)

// maxCommented is the most values of an edited document that keeps its comments and its order.
// kyaml's time grows with the square of a mapping's size, and nobody writes so much by hand.
const maxCommented = 10_000

// Documents returns the value of each document, as it is now.
func (f *File) Documents() (values []any) {
	for _, root := range f.roots {
		if root != nil {
			values = append(values, root)
		}
	}
	return values
}

// YAML returns the file as it is now. A document that was not edited is as it was
// written, and one that was keeps its comments and the order of its keys.
func (f *File) YAML() ([]byte, error) {
	parts := make([][]byte, len(f.docs))
	for i, doc := range f.docs {
		var err error
		if parts[i], err = printDocument(doc, f.roots[i]); err != nil {
			return nil, err
		}
	}
	return bytes.Join(parts, []byte("---\n")), nil
}

func printDocument(doc yamlfile.Document, now object) ([]byte, error) {
	if now == nil {
		return doc.Source, nil
	}
	value, err := json.Marshal(now)
	if err != nil {
		return nil, err
	}
	if doc.Source != nil && bytes.Equal(value, doc.JSON) {
		return doc.Source, nil
	}
	// kubectl's encoder quotes all that kubectl would take for something else.
	plain, err := yaml.JSONToYAML(value)
	if err != nil || doc.Source == nil || doc.Values > maxCommented {
		return plain, err
	}
	// A comment can end up where it changes the meaning, and the values matter more.
	if commented, err := likeOriginal(plain, doc.Source); err == nil && means(commented, value) {
		return commented, nil
	}
	return plain, nil
}

// likeOriginal gives a text the comments and the order of the one that it was made from.
func likeOriginal(text, original []byte) ([]byte, error) {
	from, err := kyaml.Parse(string(original))
	if err != nil {
		return nil, err
	}
	to, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, err
	}
	if err := comments.CopyComments(from, to); err != nil {
		return nil, err
	}
	if err := order.SyncOrder(from, to); err != nil {
		return nil, err
	}
	// The comments above and below the whole object belong to its document, which SyncOrder drops.
	document := from.Document()
	document.Content = []*kyaml.Node{to.YNode()}
	indent := kyaml.SequenceIndentStyle(kyaml.DeriveSeqIndentStyle(string(original)))
	return kyaml.MarshalWithOptions(document, &kyaml.EncoderOptions{SeqIndent: indent})
}

// means reports whether kubectl reads the text as this JSON.
func means(text, value []byte) bool {
	read, err := yaml.YAMLToJSON(text)
	return err == nil && bytes.Equal(read, value)
}
