// Package yamlfile reads a user's file of YAML or JSON with kubectl's own libraries, so that it means
// the same to both. It adds what those lack: limits, and the refusal of anything that they would drop.
package yamlfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/text"
)

// Document is one part of a file.
type Document struct {
	// JSON is its value, or nil if it has nothing but comments.
	JSON json.RawMessage
	// Source is its text. It is nil in a file of JSON.
	Source []byte
	// Values counts its keys, values and items, with aliases written out.
	Values int
}

// lineEnds also drops the byte order mark that each of several files brings along when cat joins them.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// Read returns the documents of a file of YAML, or the values of a run of JSON as jq prints it.
func Read(r io.Reader) ([]Document, error) {
	content, err := text.Read(r, maxFileMiB)
	if err != nil {
		return nil, err
	}
	content = lineEnds.Replace(content)
	if err := checkEncoding(content); err != nil {
		return nil, err
	}
	if docs, err := readJSON(content); !errors.Is(err, errNotJSON) {
		return docs, err
	}
	return readYAML(content)
}

// ReadOne returns the JSON form of a file of settings, which must have exactly one document with a value.
func ReadOne(path string) (json.RawMessage, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	docs, err := Read(file)
	if err != nil {
		return nil, err
	}
	var values []json.RawMessage
	for _, doc := range docs {
		if doc.Values > maxSettingsValues {
			return nil, errSettingsValues
		}
		if doc.JSON != nil {
			values = append(values, doc.JSON)
		}
	}
	switch len(values) {
	case 0:
		return nil, errors.New("it is empty")
	case 1:
		return values[0], nil
	default:
		return nil, fmt.Errorf("it holds %d documents, and must hold one", len(values))
	}
}

func checkEncoding(content string) error {
	number := 0
	for line := range strings.Lines(content) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return nil
}

var errNotJSON = errors.New("not JSON")

func readJSON(content string) (docs []Document, err error) {
	left := newBudget(content)
	for decoder := json.NewDecoder(strings.NewReader(content)); ; {
		var source json.RawMessage
		if err := decoder.Decode(&source); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, errNotJSON
		}
		if err := left.startDocument(source); err != nil {
			return nil, err
		}
		var value any
		duplicates, err := kjson.UnmarshalStrict(source, &value, kjson.DisallowDuplicateFields)
		if err := errors.Join(append(duplicates, err, left.spendJSON(value, 0))...); err != nil {
			return nil, err
		}
		// Written again, 3.0 is 3, as it is in YAML.
		data, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		docs = append(docs, Document{JSON: unlessNull(data), Values: left.inDocument})
	}
}

func readYAML(content string) (docs []Document, err error) {
	left, linesBefore := newBudget(content), 0
	for reader := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(content))); ; {
		source, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s; put each --- on a line of its own", text.Head(err.Error(), 100))
		}
		if err := checkYAML(source, linesBefore, left); err != nil {
			return nil, err
		}
		data, err := yaml.YAMLToJSON(source)
		if err != nil {
			return nil, fmt.Errorf("the document that starts on line %d: %s", linesBefore+1, text.Head(err.Error(), 200))
		}
		docs = append(docs, Document{JSON: unlessNull(data), Source: source, Values: left.inDocument})
		const separator = 1
		linesBefore += bytes.Count(source, []byte("\n")) + separator
	}
}

// checkYAML judges a document as nodes. Those leave aliases unexpanded, so their cost is known before it is paid.
func checkYAML(source []byte, linesBefore int, left *budget) error {
	if err := left.startDocument(source); err != nil {
		return err
	}
	node, err := parse(source)
	if err != nil {
		// Parsed again where it stands in the file, the error has the line that the user sees.
		inPlace := append(bytes.Repeat([]byte("\n"), linesBefore), source...)
		_, err = parse(inPlace)
		return explainSyntax(inPlace, err)
	}
	return left.spendYAML(node, 0, linesBefore)
}

// parse returns an empty node for a document that has nothing but comments.
func parse(source []byte) (*yamlv3.Node, error) {
	var node yamlv3.Node
	decoder := yamlv3.NewDecoder(bytes.NewReader(source))
	err := decoder.Decode(&node)
	if err == nil {
		// kubectl's parser stops after one value, and would drop what follows it.
		if err = decoder.Decode(&node); err == nil {
			return nil, fmt.Errorf("yaml: line %d: a second document starts here; put --- on a line of its own before it", node.Line)
		}
	}
	if errors.Is(err, io.EOF) {
		return &node, nil
	}
	return nil, err
}

func unlessNull(data []byte) json.RawMessage {
	if string(data) == "null" {
		return nil
	}
	return data
}
