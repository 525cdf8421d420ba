package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
)

// writeReasons makes a table of each group of constants, and one of the list in the package's comment.
func writeReasons(p *page) error {
	const source = "lifecycle/reason/reason.go"
	file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.ParseComments)
	if err != nil {
		return err
	}
	p.paragraph("# Reasons")
	p.paragraph("These appear in a cluster's `status.problems`, in a job's Events, and for a quarantined node in `paddockctl nodes`.")
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.CONST {
			continue
		}
		p.paragraph("## %s", strings.TrimSuffix(prose(group.Doc.Text()), "."))
		p.table("Reason", "Meaning and remedy")
		for _, spec := range group.Specs {
			constant := spec.(*ast.ValueSpec)
			name := constant.Names[0].Name
			meaning, found := strings.CutPrefix(prose(constant.Doc.Text()), name+" ")
			if !found {
				return fmt.Errorf("%s: give %s a comment that starts with its name", source, name)
			}
			if cause, found := strings.CutPrefix(meaning, "means that "); found {
				meaning = strings.ToUpper(cause[:1]) + cause[1:]
			} else {
				meaning = "This " + meaning
			}
			p.row(code(name), meaning)
		}
	}
	p.paragraph("## Reasons from the kubelet and the adapters")
	p.table("Reason", "Meaning and remedy")
	for _, item := range strings.Split(file.Doc.Text(), "\n  - ")[1:] {
		names, meaning, _ := strings.Cut(prose(item), ": ")
		p.row(code(strings.Split(names, ", ")...), meaning)
	}
	return nil
}
