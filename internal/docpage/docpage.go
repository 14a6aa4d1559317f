// Package docpage reads the README and the pages of docs/, for the tests that hold them to the product.
package docpage

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

// Page is a Markdown file.
type Page struct {
	Path   string // from the root of the checkout
	Prose  string // all that is outside the blocks
	Blocks []Block
}

// Block is a fenced block.
type Block struct {
	Place    string // "PATH:LINE"
	Language string
	Text     string
}

// Root returns the directory of the checkout.
func Root() string {
	for dir := testenv.Must(os.Getwd()); dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "docs", "README.md")); err == nil {
			return dir
		}
	}
	panic("the test runs outside the checkout")
}

// All returns the README and every page of docs/.
func All(tb testing.TB) []Page {
	tb.Helper()
	pages := []Page{Read(tb, "README.md")}
	for _, path := range testenv.Must(fs.Glob(os.DirFS(Root()), "docs/*.md")) {
		pages = append(pages, Read(tb, path))
	}
	return pages
}

// Blocks returns those of all pages that are in one of the languages. There must be some.
func Blocks(tb testing.TB, languages ...string) (blocks []Block) {
	tb.Helper()
	for _, page := range All(tb) {
		for _, block := range page.Blocks {
			if slices.Contains(languages, block.Language) {
				blocks = append(blocks, block)
			}
		}
	}
	if len(blocks) == 0 {
		tb.Fatalf("the manual has no block in %v", languages)
	}
	return blocks
}

// Read returns the page at a path from the root of the checkout.
func Read(tb testing.TB, path string) Page {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), path))
	testenv.Check(tb, err)
	page := Page{Path: path}
	var prose strings.Builder
	var open *Block
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		switch language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case fence && open == nil:
			open = &Block{Place: fmt.Sprintf("%s:%d", path, i+1), Language: language}
		case fence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += line
		default:
			prose.WriteString(line)
		}
	}
	if open != nil {
		tb.Fatalf("%s: the block has no end", open.Place)
	}
	page.Prose = prose.String()
	return page
}

// Step is what a reader types, and the lines that the page shows as its output.
type Step struct {
	Script string
	Output []string
}

// Steps returns the whole of an "sh" block as one step, and each "$ " line of a "console" block with what follows it.
func (b Block) Steps() (steps []Step) {
	if b.Language == "sh" {
		return []Step{{Script: b.Text}}
	}
	if b.Language != "console" {
		return nil
	}
	for line := range strings.Lines(strings.ReplaceAll(b.Text, "\\\n", "")) {
		if script, typed := strings.CutPrefix(line, "$ "); typed {
			steps = append(steps, Step{Script: script})
		} else if len(steps) > 0 {
			last := &steps[len(steps)-1]
			last.Output = append(last.Output, strings.TrimSuffix(line, "\n"))
		}
	}
	return steps
}
