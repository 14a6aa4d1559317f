package pcp

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// Parse reads a message. The result shares no memory with data.
// A colon in a value need not be escaped, and the two leading fields may come in either order.
func Parse(data []byte) (Message, error) {
	head, body, found := bytes.Cut(data, []byte("\n\n"))
	if first, _, _ := bytes.Cut(data, []byte("\n")); bytes.HasSuffix(first, []byte("\r")) {
		return Message{}, malformed("its lines end with CRLF; end them with LF alone")
	}
	if !found {
		return Message{}, malformed("no empty line ends its fields")
	}
	fields, err := parseFields(string(head))
	if err != nil {
		return Message{}, err
	}
	var m Message
	if m.Binary, err = parseLeading(Message{Fields: fields[:min(len(fields), leadingFields)]}); err != nil {
		return Message{}, err
	}
	if len(fields) > leadingFields {
		m.Fields = fields[leadingFields:]
	}
	if !m.Binary {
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

func parseLeading(leading Message) (binary bool, err error) {
	given, hasAction := leading.Lookup(actionField)
	bodyType, hasBodyType := leading.Lookup(bodyTypeField)
	switch {
	case !hasAction || !hasBodyType:
		return false, malformed("it must begin with the fields %s and %s", actionField, bodyTypeField)
	case given != action:
		return false, malformed("%s is %.60q, not %s", actionField, given, action)
	case bodyType != textBody && bodyType != binaryBody:
		return false, malformed("%s is %.60q, not %s or %s", bodyTypeField, bodyType, textBody, binaryBody)
	}
	return bodyType == binaryBody, nil
}

func parseFields(head string) ([]Field, error) {
	count := strings.Count(head, "\n") + 1
	if count > leadingFields+MaxFields {
		return nil, errTooManyFields
	}
	fields := make([]Field, 0, count)
	for line := range strings.SplitSeq(head, "\n") {
		name, value, found := cutAtColon(line)
		if !found {
			return nil, malformed("line %d, %.60q, has no colon", len(fields)+1, line)
		}
		name, nameOK := unescape(name)
		value, valueOK := unescape(value)
		if !nameOK || !valueOK {
			return nil, malformed(`line %d, %.60q, has a backslash that is not part of \\, \: or \n`, len(fields)+1, line)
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
