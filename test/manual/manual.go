// Package manual reads the README and the pages under docs, for the tests that hold them to the product.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

// Pages returns the text of each page of the repository, by its path.
func Pages(repository fs.FS) (map[string]string, error) {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "test/lab/*.md"} {
		names, err := fs.Glob(repository, pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			text, err := fs.ReadFile(repository, name)
			if err != nil {
				return nil, err
			}
			pages[name] = string(text)
		}
	}
	return pages, nil
}

// Example is some YAML that a page shows.
type Example struct {
	// File is the name that its first line gives it, as in "# kinds.yaml". With none it is a manifest for kubectl.
	File string
	Text string
}

var (
	yamlBlock  = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	fileName   = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	hereDoc    = regexp.MustCompile(`(?s)<<EOF\n(.*?\n)EOF\n`)
	assignment = regexp.MustCompile(`(?m)^(\w+)=(\S+)|^for (\w+) in (\S+)`)
)

// Examples returns a page's blocks of YAML, and the here-documents of its commands with the page's variables filled in.
func Examples(page string) (examples []Example) {
	for _, block := range yamlBlock.FindAllStringSubmatch(page, -1) {
		example := Example{Text: block[1]}
		if name := fileName.FindStringSubmatch(example.Text); name != nil {
			example.File = path.Base(name[1])
		}
		examples = append(examples, example)
	}
	variables := map[string]string{"LAB_REGISTRY": "registry.example.com"}
	for _, set := range assignment.FindAllStringSubmatch(page, -1) {
		variables[set[1]+set[3]] = set[2] + set[4]
	}
	for _, document := range hereDoc.FindAllStringSubmatch(page, -1) {
		examples = append(examples, Example{Text: os.Expand(document[1], func(name string) string { return variables[name] })})
	}
	return examples
}

// Documents returns each of the example's YAML documents.
func (e Example) Documents() []string { return strings.Split(e.Text, "\n---\n") }
