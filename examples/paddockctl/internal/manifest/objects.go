package manifest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock/internal/yamlfile"
)

// object is a JSON object.
type object = map[string]any

// File is a manifest of any objects, which can be edited and printed again.
type File struct {
	docs []yamlfile.Document
	// roots has each document's object as it is now, or nil for one that has only comments.
	roots []object
	// Objects has the items of lists in place of the lists. Their maps are the file's, so an edit shows when it is printed.
	Objects []*unstructured.Unstructured
}

// ReadFile reads the same files as [Read], with objects of any kind and at least one.
func ReadFile(source string, r io.Reader) (*File, error) {
	docs, err := readDocuments(source, r)
	if err != nil {
		return nil, err
	}
	f := &File{docs: docs, roots: make([]object, len(docs))}
	err = visit(source, docs, func(i int) error {
		if kjson.UnmarshalCaseSensitivePreserveInts(docs[i].JSON, &f.roots[i]) != nil {
			return errNoObject
		}
		return f.add(f.roots[i])
	})
	if err == nil && len(f.Objects) == 0 {
		err = fmt.Errorf("%s holds no object", source)
	}
	return f, err
}

var errNoObject = errors.New(`this is no Kubernetes object; it needs an "apiVersion" and a "kind"`)

func (f *File) add(fields object) error {
	obj := &unstructured.Unstructured{Object: fields}
	if obj.GetAPIVersion() == "" || obj.GetKind() == "" {
		return errNoObject
	}
	itemKind, isList := strings.CutSuffix(obj.GetKind(), "List")
	if !isList || !obj.IsList() {
		f.Objects = append(f.Objects, obj)
		return nil
	}
	items, _ := fields["items"].([]any)
	for i, item := range items {
		fields, _ := item.(object)
		// The API server leaves out of each item what the list's own kind says.
		if fields != nil && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = obj.GetAPIVersion(), itemKind
		}
		if err := f.add(fields); err != nil {
			return fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	return nil
}

// ReadPodTemplate reads a file as Spark's podTemplateFile: one Pod, which need not say its kind.
func ReadPodTemplate(source string, r io.Reader) (*corev1.PodTemplateSpec, error) {
	docs, err := readDocuments(source, r)
	if err != nil {
		return nil, err
	}
	var template *corev1.PodTemplateSpec
	err = visit(source, docs, func(i int) error {
		var pod corev1.Pod
		if template != nil {
			return errors.New("a template has only one pod")
		}
		err := decodeStrictly(docs[i].JSON, &pod)
		template = &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
		return err
	})
	if err == nil && template == nil {
		err = fmt.Errorf("%s holds no pod", source)
	}
	return template, err
}
