package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/manual"
	"github.com/weft/weft/internal/testenv"
)

func TestReferenceIsCurrent(t *testing.T) {
	if string(testenv.Must(os.ReadFile("../../docs/cli.md"))) != manual.Markdown(rootCommand()) {
		t.Error("docs/cli.md differs from the commands; run make docs/cli.md")
	}
}

func TestManPagesCoverTheCommands(t *testing.T) {
	pages := manual.CommandPages(rootCommand(), "v1.2.3")
	for name, want := range map[string]string{
		"weft.1":            `\fBweft\-deploy(1)\fR`,
		"weft-up.1":         `\fB\-\-workers INT\fR`,
		"weft-config-set.1": "weft config set [flags] KEY VALUE...",
		"weft-completion.1": "bash|zsh|fish",
	} {
		if !strings.Contains(pages[name], want) {
			t.Errorf("%s lacks %s:\n%s", name, want, pages[name])
		}
	}
	if pages["weft-icm.1"] != "" {
		t.Error("a hidden command has a page")
	}
	requests := []string{".TH", ".nh", ".ad", ".SH", ".PP", ".TP", ".nf", ".fi"}
	for name, page := range pages {
		for line := range strings.Lines(page) {
			if strings.ContainsAny(line[:1], ".'") && !slices.Contains(requests, strings.Fields(line)[0]) {
				t.Errorf("%s has text that roff takes for a request: %s", name, line)
			}
		}
	}
}

func TestArgumentsAreCompletedByTheirPlace(t *testing.T) {
	const files, noFiles = ":0", ":4"
	for typed, want := range map[string]string{
		"debug icm ":            "cpu goroutines heap stacks " + noFiles,
		"debug icm cpu ":        noFiles,
		"log-level w":           "warn " + noFiles,
		"config set app.work":   "app.workers " + noFiles,
		"deploy ":               files,
		"restore ":              files,
		"lock orders -- ":       files,
		"rollback --dir /none ": noFiles,
	} {
		var output strings.Builder
		root := rootCommand()
		root.SetOut(&output)
		root.SetErr(new(strings.Builder))
		root.SetArgs(append([]string{"__complete"}, strings.Split(typed, " ")...))
		testenv.Check(t, root.Execute())
		if got := strings.Join(strings.Fields(output.String()), " "); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
