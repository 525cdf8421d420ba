package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"k8s.io/apimachinery/pkg/util/sets"
)

// qualifiedName matches "spark.Submit", but not the end of "cluster.spark.Conf".
var qualifiedName = regexp.MustCompile(`(?:^|[^\w.])(([a-z]\w*)\.[A-Z]\w*)`)

// checkDocs fails if the README or a page under docs names something that one of the listed packages
// lacks. A new baseline can therefore accept any change but the loss of a documented name.
func (l *listing) checkDocs(repository fs.FS) error {
	packages, exported := sets.New[string](), sets.New[string]()
	for path, declarations := range l.declarations {
		pkg := l.packages[path].Name()
		packages.Insert(pkg)
		for name := range declarations {
			exported.Insert(pkg + "." + name)
		}
	}
	pages, err := fs.Glob(repository, "docs/*.md")
	errs := []error{err}
	for _, page := range append(pages, "README.md") {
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
