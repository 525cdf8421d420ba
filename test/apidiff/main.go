// Command apidiff prints the exported API of the module's public packages as Go
// declarations, one section for each package. The script beside it compares
// such a listing with the working tree. Run it at the root: it fails if the docs
// show a name that is not exported.
//
// Export data would serve as a baseline too, but it is large, holds the paths of
// the machine that wrote it, and shows a reviewer nothing.
package main

import (
	"context"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

const module = "github.com/paddock/paddock"

var private = regexp.MustCompile(`^/(examples|test)(/|$)|/internal(/|$)`)

// operatorAPI is the one part of the examples that others import.
const operatorAPI = "/examples/operator/api/"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	cmd := exec.CommandContext(context.Background(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", module+"/...")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("list the packages: %w", err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	l := newListing(importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }))
	for path, file := range exports {
		if dir, ours := strings.CutPrefix(path, module); ours && file != "" && (!private.MatchString(dir) || strings.HasPrefix(dir, operatorAPI)) {
			if err := l.addPackage(path); err != nil {
				return err
			}
		}
	}
	if err := l.checkDocs(os.DirFS(".")); err != nil {
		return err
	}
	_, err = io.WriteString(os.Stdout, l.String())
	return err
}
