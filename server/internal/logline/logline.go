// Package logline finds the level and the attributes in a line that a process wrote.
// It knows the formats of log/slog and log, and systemd's "<N>" prefix.
package logline

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"strconv"
	"strings"
	"time"
)

// maxAttributes is how many of a line are split out. The others stay in its Summary.
const maxAttributes = 64

// Attribute is a key with its value, unquoted.
type Attribute struct{ Key, Value string }

// Record is a line, taken apart.
type Record struct {
	Level slog.Level // INFO unless the line says otherwise
	// Summary is the line without its time and level.
	Summary    string
	Attributes []Attribute
}

// Parse never fails: a line of no known form is its own summary.
func Parse(line string) Record {
	for _, parse := range [...]func(string) (Record, bool){parseText, parseJSON, parsePriority} {
		if record, ok := parse(line); ok {
			return record
		}
	}
	return parsePlain(line)
}

// parseText reads slog.TextHandler's lines.
func parseText(line string) (r Record, ok bool) {
	if !strings.HasPrefix(line, slog.TimeKey+"=") && !strings.HasPrefix(line, slog.LevelKey+"=") {
		return r, false
	}
	var message string
	var others []string
	var levelled, told bool
	for rest := line; rest != ""; {
		a, after, wellFormed := cutAttribute(rest)
		switch {
		case !wellFormed:
			return Record{}, false
		case a.Key == slog.TimeKey && !levelled:
		case a.Key == slog.LevelKey && !levelled:
			if levelled = r.Level.UnmarshalText([]byte(a.Value)) == nil; !levelled {
				return Record{}, false
			}
		case a.Key == slog.MessageKey && !told:
			message, told = a.Value, true
		default:
			others = append(others, strings.TrimSuffix(rest[:len(rest)-len(after)], " "))
			r.add(a)
		}
		rest = after
	}
	r.Summary = summarize(message, others)
	return r, levelled && told
}

func (r *Record) add(a Attribute) {
	if len(r.Attributes) < maxAttributes {
		r.Attributes = append(r.Attributes, a)
	}
}

// summarize keeps a message in quotes if it could pass for several lines.
func summarize(message string, attributes []string) string {
	if strings.ContainsFunc(message, func(r rune) bool { return !strconv.IsPrint(r) }) {
		message = strconv.Quote(message)
	}
	return strings.Join(append([]string{message}, attributes...), " ")
}

func cutAttribute(text string) (a Attribute, rest string, ok bool) {
	if a.Key, rest = cutWord(text, "= "); !strings.HasPrefix(rest, "=") {
		return a, "", false
	}
	a.Value, rest = cutWord(rest[1:], " ")
	after, spaced := strings.CutPrefix(rest, " ")
	return a, after, spaced || rest == ""
}

func cutWord(text, ends string) (word, rest string) {
	if strings.HasPrefix(text, `"`) {
		quoted, _ := strconv.QuotedPrefix(text) // with a broken quote the rest is all, which ends no word
		word, _ = strconv.Unquote(quoted)
		return word, text[len(quoted):]
	}
	if end := strings.IndexAny(text, ends); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// parseJSON reads slog.JSONHandler's lines, and those of other loggers with the same keys.
func parseJSON(line string) (r Record, ok bool) {
	if !strings.HasPrefix(line, `{"`) || !json.Valid([]byte(line)) {
		return r, false
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	_, _ = decoder.Token() // it is valid, so nothing below fails
	var message string
	var others []string
	var levelled bool
	for decoder.More() {
		token, _ := decoder.Token()
		var raw json.RawMessage
		_ = decoder.Decode(&raw)
		key, _ := token.(string)
		a := Attribute{key, string(raw)}
		if raw[0] == '"' {
			_ = json.Unmarshal(raw, &a.Value)
		}
		switch {
		case key == slog.TimeKey:
		case key == slog.LevelKey && !levelled:
			levelled = r.Level.UnmarshalText([]byte(a.Value)) == nil
		case key == slog.MessageKey && !ok:
			message, ok = a.Value, true
		default:
			others = append(others, strings.Trim(strconv.Quote(key), `"`)+"="+string(raw))
			r.add(a)
		}
	}
	r.Summary = summarize(message, others)
	return r, ok && levelled
}

// The syslog priorities from 0 to 7 as levels, with the gaps that slog leaves for them.
var priorityLevels = [...]slog.Level{20, 16, 12, slog.LevelError, slog.LevelWarn, 2, slog.LevelInfo, slog.LevelDebug}

// Priority returns the syslog priority of a level.
func Priority(level slog.Level) int {
	for priority, least := range priorityLevels {
		if level >= least {
			return priority
		}
	}
	return len(priorityLevels) - 1
}

func parsePriority(line string) (Record, bool) {
	if len(line) < len("<0>") || line[0] != '<' || line[1] < '0' || line[1] > '7' || line[2] != '>' {
		return Record{}, false
	}
	return Record{Level: priorityLevels[line[1]-'0'], Summary: line[len("<0>"):]}, true
}

// parsePlain reads the lines of package log, through which slog's default handler writes too.
func parsePlain(line string) Record {
	const stamp = "2006/01/02 15:04:05"
	r := Record{Summary: line}
	if len(line) > len(stamp) && line[len("2006")] == '/' {
		fraction, rest, _ := strings.Cut(line[len(stamp):], " ")
		if _, err := time.Parse(stamp, line[:len(stamp)+len(fraction)]); err == nil {
			r.Summary = rest
			word, message, _ := strings.Cut(rest, " ")
			if word == strings.ToUpper(word) && r.Level.UnmarshalText([]byte(word)) == nil {
				r.Summary = cmp.Or(message, rest)
				r.addTrailing(message)
				return r
			}
		}
	}
	for _, sign := range [...]string{"panic: ", "fatal error: ", "http: panic serving ", "weft: panic "} {
		if strings.HasPrefix(r.Summary, sign) {
			r.Level = slog.LevelError
		}
	}
	return r
}

// addTrailing adds the attributes after a message that is not quoted. They begin at its first word with an "=".
func (r *Record) addTrailing(text string) {
	before, _, found := strings.Cut(text, "=")
	if !found {
		return
	}
	for rest := text[strings.LastIndexByte(before, ' ')+1:]; rest != ""; {
		a, after, ok := cutAttribute(rest)
		if !ok {
			r.Attributes = nil
			return
		}
		r.add(a)
		rest = after
	}
}
