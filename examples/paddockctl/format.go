package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"
)

// format is the value of --output.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "json|yaml" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("give json or yaml")
	}
	*f = format(value)
	return nil
}

// print writes one document for each value.
func (f *format) print(out io.Writer, values ...any) error {
	separator := ""
	for _, value := range values {
		data, err := json.MarshalIndent(value, "", "  ")
		data = append(data, '\n')
		if err == nil && *f == "yaml" {
			data, err = yaml.JSONToYAML(data)
			data, separator = append([]byte(separator), data...), "---\n"
		}
		if err == nil {
			_, err = out.Write(data)
		}
		if err != nil {
			return fmt.Errorf("print the result: %w", err)
		}
	}
	return nil
}
