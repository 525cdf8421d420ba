package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// qualifiedName matches "spark.Submit", but not the end of "cluster.spark.Conf".
var qualifiedName = regexp.MustCompile(`(?:^|[^\w.])(([a-z]\w*)\.[A-Z]\w*)`)

// checkDocs fails if one of the listed packages lacks a name that the README or a page under docs shows, or that
// shown.txt says one has shown. A new baseline can therefore accept any change but the loss of a documented name.
func (l *listing) checkDocs(repository fs.FS) error {
	packages, exported := sets.New[string](), sets.New[string]()
	for path, declarations := range l.declarations {
		pkg := l.packages[path].Name()
		packages.Insert(pkg)
		for name := range declarations {
			exported.Insert(pkg + "." + name)
		}
	}
	// The patterns are well-formed.
	pages, _ := fs.Glob(repository, "docs/*.md")
	reference, _ := fs.Glob(repository, "docs/reference/*.md")
	var errs []error
	for _, page := range slices.Concat(pages, reference, []string{"README.md", "test/apidiff/shown.txt"}) {
		text, err := fs.ReadFile(repository, page)
		errs = append(errs, err)
		for _, match := range qualifiedName.FindAllStringSubmatch(string(text), -1) {
			if name, pkg := match[1], match[2]; packages.Has(pkg) && !exported.Has(name) {
				errs = append(errs, fmt.Errorf("%s shows %s, which is not exported", page, name))
			}
		}
	}
	return errors.Join(errs...)
}
