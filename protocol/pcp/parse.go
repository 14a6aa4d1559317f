package pcp

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// Parse reads a message. The result shares no memory with data.
// A colon in a value need not be escaped, and the two leading fields may come in either order.
func Parse(data []byte) (m Message, err error) {
	rest, binary, found := cutLeading(data)
	if !found {
		return Message{}, explainLeading(data)
	}
	body, isBare := bytes.CutPrefix(rest, []byte("\n"))
	if !isBare {
		var head []byte
		if head, body, found = bytes.Cut(rest, []byte("\n\n")); !found {
			return Message{}, malformed("no empty line ends its fields")
		}
		if m.Fields, err = parseFields(string(head)); err != nil {
			return Message{}, err
		}
	}
	if m.Binary = binary; !binary {
		m.Body = append(m.Body, body...)
	} else if m.Body, err = base64.StdEncoding.AppendDecode(nil, body); err != nil {
		return Message{}, malformed("the binary body is not Base64: %v", err)
	}
	if err := m.Check(); err != nil {
		return Message{}, err
	}
	return m, nil
}

const leadingFields = 2

func cutLeading(data []byte) (rest []byte, binary, found bool) {
	rest, actionFirst := bytes.CutPrefix(data, []byte(actionLine))
	if rest, found = bytes.CutPrefix(rest, []byte(textLine)); !found {
		rest, binary = bytes.CutPrefix(rest, []byte(binaryLine))
	}
	if found = found || binary; found && !actionFirst {
		rest, found = bytes.CutPrefix(rest, []byte(actionLine))
	}
	return rest, binary, found
}

func explainLeading(data []byte) error {
	lines := bytes.SplitN(data, []byte("\n"), leadingFields+1)
	for _, line := range lines[:min(len(lines)-1, leadingFields)] {
		switch name, value, _ := strings.Cut(string(line), ":"); {
		case strings.HasSuffix(value, "\r"):
			return malformed("its lines end with CRLF; end them with LF alone")
		case name == actionField && value != action:
			return malformed("%s is %.60q, not %s", actionField, value, action)
		case name == bodyTypeField && value != textBody && value != binaryBody:
			return malformed("%s is %.60q, not %s or %s", bodyTypeField, value, textBody, binaryBody)
		}
	}
	return malformed("it must begin with the fields %s and %s", actionField, bodyTypeField)
}

func parseFields(head string) ([]Field, error) {
	count := strings.Count(head, "\n") + 1
	if count > MaxFields {
		return nil, errTooManyFields
	}
	fields := make([]Field, 0, count)
	for line := range strings.SplitSeq(head, "\n") {
		number := leadingFields + len(fields) + 1
		name, value, found := cutAtColon(line)
		if !found {
			return nil, malformed("line %d, %.60q, has no colon", number, line)
		}
		name, nameOK := unescape(name)
		value, valueOK := unescape(value)
		if !nameOK || !valueOK {
			return nil, malformed(`line %d, %.60q, has a backslash that is not part of \\, \: or \n`, number, line)
		}
		fields = append(fields, Field{name, value})
	}
	return fields, nil
}

func cutAtColon(line string) (before, after string, found bool) {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case ':':
			return line[:i], line[i+1:], true
		}
	}
	return "", "", false
}

func unescape(text string) (string, bool) {
	plain, rest, found := strings.Cut(text, `\`)
	if !found {
		return text, true
	}
	var result strings.Builder
	result.Grow(len(text))
	for ; found; plain, rest, found = strings.Cut(rest[1:], `\`) {
		result.WriteString(plain)
		switch {
		case strings.HasPrefix(rest, "n"):
			result.WriteByte('\n')
		case strings.HasPrefix(rest, `\`) || strings.HasPrefix(rest, ":"):
			result.WriteByte(rest[0])
		default:
			return "", false
		}
	}
	result.WriteString(plain)
	return result.String(), true
}
