package manual

import (
	"regexp"
	"slices"
	"strings"
)

const (
	valueRules = `A relative path starts at the file's directory. A duration is quoted and has a unit, as "500ms" or "1h30m", ` +
		`and so is a size, as "512MiB". NAME stands for a name of your choice. What weft config set has stored overrides the file.`
	commentWidth = 100
)

var (
	link    = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)
	keyCell = regexp.MustCompile("^`([a-zA-Z_.]+)`$")
	// literalCell is a default that can be written as it stands.
	literalCell = regexp.MustCompile("^(?:`([^`]+)`|(\\d+))$")
)

// Setting is a row of docs/configuration.md.
type Setting struct {
	Key         string
	Value       string // the default in TOML, or empty if only the description can say it
	Description string
}

// Settings reads the tables whose first two columns are Key and Default.
func Settings(page string) (all []Setting) {
	var headings []string
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, "|") {
			headings = nil
			continue
		}
		cells := strings.Split(strings.Trim(strings.TrimSpace(line), "|"), "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if len(cells) > 2 && cells[0] == "Key" && cells[1] == "Default" {
			headings = cells
		} else if key := keyCell.FindStringSubmatch(cells[0]); key != nil && len(cells) == len(headings) {
			all = append(all, setting(key[1], headings, cells))
		}
	}
	return all
}

func setting(key string, headings, cells []string) Setting {
	s := Setting{Key: key}
	// A bare number may be in a notation of its own, as a file's mode is.
	if literal := literalCell.FindStringSubmatch(cells[1]); literal != nil && (literal[1] != "" || !strings.HasSuffix(key, ".mode")) {
		s.Value, cells[1] = literal[1]+literal[2], ""
	}
	var meaning, bounds []string
	for i := 1; i < len(cells); i++ {
		text := strings.ReplaceAll(link.ReplaceAllString(cells[i], "$1"), "`", "")
		switch {
		case text == "":
		case headings[i] == "Meaning":
			meaning = append(meaning, text+".")
		case headings[i] == "Range" || headings[i] == "Default":
			bounds = append(bounds, headings[i]+": "+text+".")
		default:
			meaning = append(meaning, headings[i]+": "+text+".")
		}
	}
	s.Description = strings.Join(append(meaning, bounds...), " ")
	return s
}

// CommentedConfig returns a weft.toml that shows every key and sets none.
func CommentedConfig(settings []Setting) string {
	var file strings.Builder
	file.WriteString(comment("The configuration of Weft. Each key is shown with its default, where that is a plain value; "+
		"remove the # before a key to set it, and before its heading too if that has one.") + "#\n" + comment(valueRules) + "#\n" +
		comment("The systemd units set dir through $WEFT_DIR. After a change, run systemctl reload, which names the keys that need a restart."))
	var tables []string
	bodies := map[string]string{}
	for _, s := range settings {
		table, name := "", s.Key
		if dot := strings.LastIndexByte(s.Key, '.'); dot >= 0 {
			table, name = s.Key[:dot], s.Key[dot+1:]
		}
		text := "\n" + comment(s.Description) + strings.TrimSpace("#"+name+" = "+s.Value) + "\n"
		if slices.ContainsFunc(settings, func(other Setting) bool { return strings.HasPrefix(other.Key, s.Key+".") }) {
			// A table has a row of its own only if there is a list of them.
			table, text = s.Key, "\n"+comment(s.Description)+"#[["+s.Key+"]]\n"
		} else if bodies[table] == "" && table != "" {
			text = "\n" + tableHeading(table) + "\n" + text
		}
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
		bodies[table] += text
	}
	slices.Sort(tables) // which puts the keys outside any table first, and each table before those in it
	for _, table := range tables {
		file.WriteString(bodies[table])
	}
	return file.String()
}

func tableHeading(table string) string {
	if strings.Contains(table, "NAME") {
		return "#[" + table + "]"
	}
	return "[" + table + "]"
}

func comment(text string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < commentWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, "# "+word)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
