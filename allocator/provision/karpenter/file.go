package karpenter

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock/internal/yamlfile"
)

// ReadTemplate reads one NodeClaim from a file of YAML or JSON, for [Options.Template]. It refuses
// unknown fields, values of the wrong type, and a NodeClaim that belongs to a NodePool.
func ReadTemplate(path string) (*unstructured.Unstructured, error) {
	claim, err := readObject(path)
	if err == nil {
		_, err = newTemplate(claim)
	}
	if err != nil {
		return nil, fmt.Errorf("NodeClaim template %s: %w", path, err)
	}
	return claim, nil
}

func readObject(path string) (*unstructured.Unstructured, error) {
	doc, err := yamlfile.ReadOne(path)
	if err != nil {
		return nil, err
	}
	var claim unstructured.Unstructured
	if kjson.UnmarshalCaseSensitivePreserveInts(doc, &claim.Object) != nil {
		return nil, errors.New("it is not one object; write a NodeClaim in it")
	}
	return &claim, nil
}
