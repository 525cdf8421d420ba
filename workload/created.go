package workload

// This file reaches the objects that a workflow's steps create, whose manifests it holds as text.

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/yamlfile"
)

// EditCreated calls edit with each object that the workload's own steps create, of whatever kind, and keeps what that
// changes. What a workflow fills in as it runs is shown as text, such as "{{inputs.parameters.size}}", and is written
// back as it was, with or without quotes. After an error, the workload may be partly edited.
func (w *Workload) EditCreated(edit func(*unstructured.Unstructured) error) error {
	if w.Kind.steps == "" {
		return nil
	}
	for _, step := range withInline(w.root().all(w.Kind.steps)) {
		resource := step.get("resource")
		if !slices.Contains([]string{"create", "apply", "replace"}, resource.text("action")) || resource.text("manifest") == "" {
			continue
		}
		edited, err := editManifest(resource.text("manifest"), edit)
		if err != nil {
			return fmt.Errorf("%s: %w", resource.get("manifest").at, err)
		}
		resource.fields()["manifest"] = edited
	}
	return nil
}

var (
	variable = regexp.MustCompile(`{{.*?}}`)
	standIn  = regexp.MustCompile(`__variable_[0-9]+__`)
)

// variables has a manifest's, by the plain words that stand in for them. With a variable in it, a manifest may not be YAML.
type variables map[string]string

func (v variables) hide(text string) string {
	return variable.ReplaceAllStringFunc(text, func(found string) string {
		word := fmt.Sprintf("__variable_%d__", len(v))
		v[word] = found
		return word
	})
}

// show brings the variables back, each as spell writes it.
func (v variables) show(text string, spell func(string) string) string {
	return standIn.ReplaceAllStringFunc(text, func(word string) string {
		if found, ours := v[word]; ours {
			return spell(found)
		}
		return word
	})
}

func verbatim(text string) string { return text }

func withinJSON(text string) string {
	quoted, _ := json.Marshal(text) // Any string can be written.
	return string(quoted[1 : len(quoted)-1])
}

func editManifest(text string, edit func(*unstructured.Unstructured) error) (string, error) {
	hidden := variables{}
	documents, err := yamlfile.Read(strings.NewReader(hidden.hide(text)))
	if err != nil && strings.Contains(text, "containers") {
		return "", fmt.Errorf("it has pods, and cannot be read until the workflow runs: %w", err)
	}
	var parts [][]byte
	changed := false
	for _, document := range documents {
		part, edited, err := hidden.editDocument(document, edit)
		if err != nil {
			return "", err
		}
		parts, changed = append(parts, part), changed || edited
	}
	if !changed {
		return text, nil
	}
	return hidden.show(string(bytes.Join(parts, []byte("---\n"))), verbatim), nil
}

// editDocument returns a document's text, with its variables still hidden.
func (v variables) editDocument(document yamlfile.Document, edit func(*unstructured.Unstructured) error) (text []byte, changed bool, err error) {
	if text = document.Source; text == nil {
		text = slices.Concat(document.JSON, []byte("\n"))
	}
	// What is no object may be one variable, which stands for a whole manifest.
	var value any
	_ = json.Unmarshal([]byte(v.show(string(document.JSON), withinJSON)), &value)
	fields, isObject := value.(object)
	if !isObject {
		return text, false, nil
	}
	before := &unstructured.Unstructured{Object: fields}
	after := before.DeepCopy()
	if err := edit(after); err != nil || reflect.DeepEqual(before, after) {
		return text, false, err
	}
	root, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, false, err
	}
	if err := errors.Join(root.DeAnchor(), v.rewrite(root.YNode(), before.Object, after.Object)); err != nil {
		return nil, false, err
	}
	text, err = kyaml.Marshal(root.Document())
	return text, true, err
}

// rewrite makes a node that means before mean after. It leaves all that is the same as it was written.
func (v variables) rewrite(node *kyaml.Node, before, after any) error {
	was, now := location{value: before}, location{value: after}
	oldList, _ := before.([]any)
	newList, _ := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
		return nil
	case node.Kind == kyaml.MappingNode && now.fields() != nil:
		return v.rewriteFields(node, was.fields(), now.fields())
	case node.Kind == kyaml.SequenceNode && len(newList) >= len(oldList) && newList != nil:
		var errs []error
		for i, item := range newList {
			if i < len(oldList) {
				errs = append(errs, v.rewrite(node.Content[i], oldList[i], item))
				continue
			}
			node.Content = append(node.Content, &kyaml.Node{})
			errs = append(errs, write(node.Content[i], item))
		}
		return errors.Join(errs...)
	}
	return write(node, after)
}

func (v variables) rewriteFields(node *kyaml.Node, before, after object) error {
	var errs []error
	var content []*kyaml.Node
	added := maps.Clone(after)
	for pair := range slices.Chunk(node.Content, 2) {
		name := v.show(pair[0].Value, verbatim)
		if value, stays := after[name]; stays {
			errs, content = append(errs, v.rewrite(pair[1], before[name], value)), append(content, pair...)
			delete(added, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		key, value := &kyaml.Node{}, &kyaml.Node{}
		errs, content = append(errs, write(key, name), write(value, added[name])), append(content, key, value)
	}
	node.Content = content
	return errors.Join(errs...)
}

// write replaces a node. kubectl's encoder quotes all that kubectl would take for something else.
func write(node *kyaml.Node, value any) error {
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	parsed, err := kyaml.Parse(string(text))
	if err == nil {
		*node = *parsed.YNode()
	}
	return err
}
