// Package manual_test holds the manual to the product. Each Go block of a page is an excerpt of a test here, or of an
// example that one runs. The tests of cmd/weft and of package config check the commands and the configuration files.
package manual_test

import (
	"go/scanner"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/docpage"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

// A block without a language would escape the checks.
func TestEveryBlockNamesItsLanguage(t *testing.T) {
	known := []string{"go", "toml", "sh", "console", "text", "json", "yaml", "ini", "haproxy", "sql", "js"}
	for _, page := range docpage.All(t) {
		for _, block := range page.Blocks {
			if !slices.Contains(known, block.Language) {
				t.Errorf("%s: the language is %q, and not one of %v", block.Place, block.Language, known)
			}
		}
	}
}

func TestGoBlocksAreExcerptsOfCodeThatRuns(t *testing.T) {
	var sources []string
	for _, pattern := range []string{"*_test.go", "../../examples/hello/*.go", "../../examples/tickets/*.go"} {
		for _, file := range testenv.Must(filepath.Glob(pattern)) {
			sources = append(sources, tokens(string(testenv.Must(os.ReadFile(file)))))
		}
	}
	for _, block := range docpage.Blocks(t, "go") {
		if !slices.ContainsFunc(sources, func(source string) bool { return isExcerpt(block.Text, source) }) {
			t.Errorf("%s is no excerpt of a file in test/manual, examples/hello or examples/tickets:\n%s", block.Place, block.Text)
		}
	}
}

func TestWhatCountsAsAnExcerpt(t *testing.T) {
	source := tokens("a := one(1)\ncheck(a) // why\nb := two(a)\n")
	for block, want := range map[string]bool{
		"a := one(1) // other words\n\tcheck(a)\n": true,
		"a := one(1)\n...\nb := two(a)\n":          true,
		"a := one(1)\n\nb := two(a)\n":             true,
		"a := one(1)\nb := two(a)\n":               false,
		"b := two(a)\n\na := one(1)\n":             false,
		"a := one(2)\n":                            false,
		"heck(a)\n":                                false,
	} {
		if isExcerpt(block, source) != want {
			t.Errorf("%q: want %v", block, want)
		}
	}
}

var gap = regexp.MustCompile(`(?m)^\s*(\.\.\.)?\n`)

// isExcerpt reports whether a block's tokens are in the source, in order. Code may be left out at an empty line or a "...".
func isExcerpt(block, source string) (found bool) {
	for _, piece := range gap.Split(block, -1) {
		if _, source, found = strings.Cut(source, tokens(piece)); !found {
			break
		}
	}
	return found
}

// tokens returns Go code without its comments and layout.
func tokens(code string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), nil, 0)
	var all strings.Builder
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind != token.SEMICOLON {
			all.WriteString("<" + kind.String() + " " + text + ">")
		}
	}
	return all.String()
}

var (
	link        = regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	inlineCode  = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksResolve(t *testing.T) {
	pages := append(docpage.All(t), docpage.Read(t, "CHANGELOG.md"), docpage.Read(t, "BENCHMARKS.md"))
	anchors := map[string][]string{}
	for _, page := range pages {
		for _, title := range heading.FindAllStringSubmatch(page.Prose, -1) {
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchors[page.Path] = append(anchors[page.Path], anchor)
		}
	}
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(page.Prose, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target, anchor := page.Path, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page.Path), match[1])
			}
			if _, err := os.Stat(filepath.Join(docpage.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.Path, target)
			} else if anchor != "" && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s links to %s#%s, and there is no such heading", page.Path, target, anchor)
			}
		}
	}
}

func TestEachGuaranteeNamesATestThatExists(t *testing.T) {
	var tests strings.Builder
	for _, pattern := range []string{"../*/*_test.go", "../../server/internal/*/*_test.go"} {
		for _, file := range testenv.Must(filepath.Glob(pattern)) {
			tests.Write(testenv.Must(os.ReadFile(file)))
		}
	}
	for _, name := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(docpage.Read(t, "docs/guarantees.md").Prose, -1) {
		if !strings.Contains(tests.String(), "func "+name[1]+"(") {
			t.Errorf("there is no %s", name[1])
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index := docpage.Read(t, "docs/README.md")
	for _, page := range docpage.All(t) {
		if name := path.Base(page.Path); name != "README.md" && !strings.Contains(index.Prose, "]("+name+")") {
			t.Errorf("docs/README.md lacks %s", name)
		}
	}
}
