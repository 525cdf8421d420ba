package main

import (
	"fmt"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// listing holds the exported declarations, and the module's other types that they mention.
type listing struct {
	importer types.Importer
	packages map[string]*types.Package
	// declarations are keyed by package path and then by name.
	declarations map[string]map[string]string
}

func newListing(importer types.Importer) *listing {
	return &listing{importer: importer, packages: map[string]*types.Package{}, declarations: map[string]map[string]string{}}
}

// Until a section is printed, a type's name is written «path».Name.
var mention = regexp.MustCompile(`«([^»]+)»\.(\w+)`)

func (l *listing) format(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string {
		l.packages[p.Path()] = p
		return "«" + p.Path() + "»"
	})
}

func (l *listing) addPackage(path string) error {
	pkg, err := l.importer.Import(path)
	if err != nil {
		return err
	}
	for _, name := range pkg.Scope().Names() {
		if obj := pkg.Scope().Lookup(name); obj.Exported() {
			l.add(obj)
		}
	}
	return nil
}

func (l *listing) add(obj types.Object) {
	path := obj.Pkg().Path()
	if l.declarations[path] == nil {
		l.packages[path], l.declarations[path] = obj.Pkg(), map[string]string{}
	}
	if l.declarations[path][obj.Name()] != "" {
		return
	}
	text := l.declare(obj)
	l.declarations[path][obj.Name()] = text
	for _, m := range mention.FindAllStringSubmatch(text, -1) {
		if strings.HasPrefix(m[1], module) {
			l.add(l.packages[m[1]].Scope().Lookup(m[2]))
		}
	}
}

func (l *listing) declare(obj types.Object) string {
	t := l.format(obj.Type())
	switch obj := obj.(type) {
	case *types.Const:
		if strings.HasPrefix(t, "untyped ") {
			return fmt.Sprintf("const %s = %s\n", obj.Name(), obj.Val().ExactString())
		}
		return fmt.Sprintf("const %s %s = %s\n", obj.Name(), t, obj.Val().ExactString())
	case *types.Func:
		return "func " + obj.Name() + strings.TrimPrefix(t, "func") + "\n"
	case *types.TypeName:
		if obj.IsAlias() {
			return fmt.Sprintf("type %s = %s\n", t, l.format(types.Unalias(obj.Type())))
		}
		return fmt.Sprintf("type %s %s\n", t, l.underlying(obj.Type().Underlying())) + l.methods(obj.Type())
	}
	return fmt.Sprintf("var %s %s\n", obj.Name(), t)
}

func (l *listing) underlying(t types.Type) string {
	var lines []string
	switch t := t.(type) {
	case *types.Struct:
		comparable := true
		for f := range t.Fields() {
			switch {
			case f.Embedded():
				lines = append(lines, l.format(f.Type()))
			case f.Exported():
				lines = append(lines, f.Name()+" "+l.format(f.Type()))
			default:
				comparable = comparable && types.Comparable(f.Type())
			}
		}
		if !comparable {
			lines = append(lines, "_ func()")
		}
		return block("struct", lines)
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			lines = append(lines, l.format(embedded))
		}
		for m := range t.ExplicitMethods() {
			lines = append(lines, m.Name()+strings.TrimPrefix(l.format(m.Type()), "func"))
		}
		return block("interface", lines)
	}
	return l.format(t)
}

func block(keyword string, lines []string) string {
	if len(lines) == 0 {
		return keyword + "{}"
	}
	return keyword + " {\n\t" + strings.Join(lines, "\n\t") + "\n}"
}

func (l *listing) methods(t types.Type) string {
	var lines []string
	if named, ok := t.(*types.Named); ok {
		for m := range named.Methods() {
			if m.Exported() {
				signature := strings.TrimPrefix(l.format(m.Type()), "func")
				lines = append(lines, fmt.Sprintf("func (%s) %s%s\n", l.format(m.Signature().Recv().Type()), m.Name(), signature))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (l *listing) String() string {
	var out strings.Builder
	for _, pkg := range slices.Sorted(maps.Keys(l.declarations)) {
		var body strings.Builder
		for _, name := range slices.Sorted(maps.Keys(l.declarations[pkg])) {
			body.WriteString(l.declarations[pkg][name])
		}
		imports := map[string]string{}
		text := mention.ReplaceAllStringFunc(body.String(), func(match string) string {
			m := mention.FindStringSubmatch(match)
			if m[1] == pkg {
				return m[2]
			}
			return l.importAs(imports, m[1]) + "." + m[2]
		})
		fmt.Fprintf(&out, "-- .%s --\npackage %s\n", strings.TrimPrefix(pkg, module), l.packages[pkg].Name())
		for _, name := range slices.Sorted(maps.Keys(imports)) {
			fmt.Fprintf(&out, "import %s %q\n", name, imports[name])
		}
		out.WriteString("\n" + text + "\n")
	}
	return out.String()
}

// importAs returns the name under which a section imports a package.
func (l *listing) importAs(imports map[string]string, pkg string) string {
	name := l.packages[pkg].Name()
	if name == "v1" {
		name = path.Base(path.Dir(pkg)) + name
	}
	for imports[name] != "" && imports[name] != pkg {
		name += "_"
	}
	imports[name] = pkg
	return name
}
