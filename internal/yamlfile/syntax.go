package yamlfile

import (
	"bytes"
	"fmt"
	"regexp"
)

// slips are what pasting leaves in a file, and the parser's messages do not name.
var slips = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile("^ *```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "is a // comment; remove it, or start it with #"},
	{regexp.MustCompile(`^ *\x{a0}|[:-]\x{a0}`), "has a no-break space; type a plain one"},
	{regexp.MustCompile(`^%(YAML|TAG) `), "is a directive, which kubectl does not read either; remove it"},
	{regexp.MustCompile(`^ *\t`), "is indented with a tab; use spaces"},
}

// explainSyntax adds the likely cause to a parser's error. The parser often
// stumbles a line or two after it, and names no line if it is the first.
func explainSyntax(text []byte, err error) error {
	at := 1
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &at)
	// JSON may be indented with tabs.
	candidates := slips
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		candidates = slips[:len(slips)-1]
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; number < at-2 || number > at+1 {
			continue
		}
		for _, slip := range candidates {
			if slip.pattern.Match(line) {
				return fmt.Errorf("%w\nline %d %s", err, number, slip.remedy)
			}
		}
	}
	return err
}
