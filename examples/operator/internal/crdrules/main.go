// Command crdrules rewrites, in the CRDs that it is given, the schema of each duration and quantity.
//
// The library's markers describe what plain Go types can decode, since embedders generate CRDs of
// their own from them, within a budget for CEL that is theirs. The operator's kinds also decode days
// and weeks. And a value that they refuse is told its right spelling, where a pattern would be printed.
//
// It also takes from a ClusterTemplate, whose Go type has a whole cluster's spec, the fields that a job decides.
package main

import (
	"log"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/jobs"
)

type schema = map[string]any

const (
	// The digits are so few that no sum overflows.
	durationRule = `self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')`

	// A size has a unit, unless it is plainly a count of bytes, as a Go client may write it.
	sizePattern = `^([0-9]*\.?[0-9]+([KMGTPE]i|[kMGTPE]|[eE]\+?[0-9]{1,2})|[0-9]{7,})$`
	leastBytes  = 1_000_000

	// controller-gen's pattern also admits exponents, such as 1e1.5, that no client can decode.
	quantityPattern = `^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$`

	// longestDuration is the longest text that the rule can match, and bounds its cost.
	longestDuration = 68
)

func main() {
	for _, path := range os.Args[1:] {
		if err := rewriteFile(path); err != nil {
			log.Fatal(err)
		}
	}
}

func rewriteFile(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var crd schema
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	rewrite("", crd)
	if strings.HasSuffix(path, "_clustertemplates.yaml") {
		trimTemplate(crd)
	}
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), text...), 0o644)
}

func trimTemplate(crd schema) {
	version := crd["spec"].(schema)["versions"].([]any)[0].(schema)
	spec := property(version["schema"].(schema)["openAPIV3Schema"].(schema), "spec")
	delete(spec, "required")
	for _, path := range append(jobs.DecidedByTheJob(), []string{"spark", "conf"}, []string{"spark", "standalone"}) {
		parent := property(spec, path[:len(path)-1]...)
		delete(parent["properties"].(schema), path[len(path)-1])
	}
}

func property(s schema, path ...string) schema {
	for _, name := range path {
		s = s["properties"].(schema)[name].(schema)
	}
	return s
}

// rewrite edits every schema at or below value, which stands under the key name.
func rewrite(name string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			rewrite(name, item)
		}
	case schema:
		pattern, _ := value["pattern"].(string)
		isDuration, isQuantity := strings.Contains(pattern, "(ms|s|m|h)"), strings.Contains(pattern, "[KMGTPE]i")
		switch {
		case isDuration:
			value["maxLength"] = longestDuration
			value["x-kubernetes-validations"] = []schema{{"rule": durationRule, "message": duration.Remedy}}
			// No rule runs on a value of the wrong type. Text passes this range, and no number does.
			setExamples(value, schema{"minimum": 1, "maximum": 0}, "90s", "15m", "12h", "7d", "1w", "1d12h")
		case isQuantity && name == "size":
			setExamples(value, schema{"pattern": sizePattern, "minimum": leastBytes}, "512Mi", "140Gi", "140G", "2Ti")
		case isQuantity:
			setExamples(value, schema{"pattern": quantityPattern}, "2", "500m", "512Mi", "4Gi", "4G")
		default:
			for key, child := range value {
				rewrite(key, child)
			}
			return
		}
		delete(value, "pattern")
	}
}

// setExamples has the API server answer with the examples when a value is not valid.
// Of alternatives that fail alike, it reports the first.
//
// A quantity can have no rule: Kubernetes 1.30 costs an int-or-string as 3 MB of text, whatever its
// maxLength, and refuses the CRD.
func setExamples(s, valid schema, examples ...string) {
	s["anyOf"] = []schema{{"enum": examples}, valid}
}
