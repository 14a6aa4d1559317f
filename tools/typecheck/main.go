// Typecheck reports what would keep packages from compiling for $GOOS and $GOARCH.
// It takes seconds where a build takes a minute, as it generates no code and
// skips the function bodies of other modules.
//
//	GOARCH=arm64 typecheck ./...
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
)

// listed is a package as "go list" describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

func main() {
	if err := checkAll(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "for %s/%s:\n%v\n", build.Default.GOOS, build.Default.GOARCH, err)
		os.Exit(1)
	}
}

func checkAll(patterns []string) error {
	list := exec.Command("go", append([]string{"list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module"}, patterns...)...)
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return err
	}
	files, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// Each package is listed after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		if checked[p.ImportPath] == nil {
			if checked[p.ImportPath], err = check(p, files, checked); err != nil {
				return err
			}
		}
	}
	return nil
}

func check(p listed, files *token.FileSet, checked map[string]*types.Package) (*types.Package, error) {
	var syntax []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		syntax = append(syntax, file)
	}
	var problems []error
	config := types.Config{
		IgnoreFuncBodies: !p.Module.Main,
		Sizes:            types.SizesFor("gc", build.Default.GOARCH),
		Error:            func(err error) { problems = append(problems, err) },
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if vendored, ok := p.ImportMap[path]; ok {
				path = vendored
			}
			return checked[path], nil
		}),
	}
	result, _ := config.Check(p.ImportPath, files, syntax, nil) // problems has every error
	return result, errors.Join(problems...)
}
