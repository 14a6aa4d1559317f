package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// escapeRoff also keeps groff from turning what users must type into its typographic relatives.
var escapeRoff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace

// manPage is the source of one. It has no date, so that it is the same in every build.
type manPage struct{ strings.Builder }

func newManPage(name string, section int, version, summary string) *manPage {
	p := new(manPage)
	fmt.Fprintf(p, ".TH \"%s\" %d \"\" \"Weft %s\" \"Weft Manual\"\n.nh\n.ad l\n", escapeRoff(strings.ToUpper(name)), section, escapeRoff(version))
	p.heading("NAME")
	p.text(name + " - " + summary)
	return p
}

func (p *manPage) heading(title string) { p.WriteString(".SH " + title + "\n") }
func (p *manPage) text(text string)     { p.WriteString(escapeRoff("\n" + text)[1:] + "\n") }

func (p *manPage) paragraph(text string) {
	p.WriteString(".PP\n")
	p.text(text)
}

func (p *manPage) verbatim(text string) {
	p.WriteString(".PP\n.nf\n")
	p.text(text)
	p.WriteString(".fi\n")
}

func (p *manPage) entry(term, text string) {
	p.WriteString(".TP\n\\fB" + escapeRoff(term) + "\\fR\n")
	p.text(text)
}

// CommandPages returns a man page for each command, by its file's name.
func CommandPages(root *cobra.Command, version string) map[string]string {
	pages := map[string]string{}
	for _, cmd := range listed(root) {
		pages[pageName(cmd)+".1"] = commandPage(cmd, version)
	}
	return pages
}

func commandPage(cmd *cobra.Command, version string) string {
	p := newManPage(pageName(cmd), 1, version, cmd.Short)
	p.heading("SYNOPSIS")
	p.text(usage(cmd))
	for i, paragraph := range paragraphs(cmd) {
		if i == 0 {
			p.heading("DESCRIPTION")
		}
		if paragraph.verbatim {
			p.verbatim(paragraph.text)
		} else {
			p.paragraph(paragraph.text)
		}
	}
	for i, sub := range subcommands(cmd) {
		if i == 0 {
			p.heading("COMMANDS")
		}
		p.entry(pageName(sub)+"(1)", sub.Short)
	}
	for i, f := range flags(cmd) {
		if i == 0 {
			p.heading("OPTIONS")
		}
		p.entry(f.form, f.meaning)
	}
	if cmd.HasExample() {
		p.heading("EXAMPLES")
		p.verbatim(examples(cmd))
	}
	p.heading("SEE ALSO")
	if cmd.HasParent() {
		p.text(pageName(cmd.Parent()) + "(1),")
	}
	p.text("weft.toml(5)")
	return p.String()
}

// ConfigPage returns weft.toml(5).
func ConfigPage(settings []Setting, version string) string {
	p := newManPage("weft.toml", 5, version, "the configuration of Weft")
	p.heading("DESCRIPTION")
	p.paragraph("weft up, weft central and weft instance read the TOML file that --config names, or else weft.toml in the working directory.")
	p.paragraph(valueRules)
	p.heading("KEYS")
	for _, s := range settings {
		description := s.Description
		if s.Value != "" {
			description += " Default: " + s.Value + "."
		}
		p.entry(s.Key, description)
	}
	p.heading("SEE ALSO")
	p.text("weft(1), weft-config(1)")
	return p.String()
}
