package pcp

import (
	"bytes"
	"unicode/utf8"
)

// Enclose returns a copy of data that is a message, and otherwise the text of a message with data as its body.
func Enclose(data []byte) []byte {
	if _, err := Parse(data); err == nil {
		return bytes.Clone(data)
	}
	text, _ := Message{Body: data, Binary: !utf8.Valid(data)}.Marshal() // such a message is always valid
	return text
}
