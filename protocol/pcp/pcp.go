// Package pcp reads and writes messages of the Push Channel Protocol, which
// daemons and their WebSocket bridge exchange.
//
//	pcp-action:MESSAGE
//	pcp-body-type:text
//	add:5
//
//	the body
//
// A message is UTF-8. Each field is a line that ends with LF, and an empty line
// ends the fields. In names and values, a backslash, a colon and LF are written
// \\, \: and \n. A binary body is written in Base64.
package pcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Subprotocol is the WebSocket subprotocol that carries one message in each text frame.
const Subprotocol = "v10.pcp.sap.com"

// MaxFields bounds the fields of one message.
const MaxFields = 4096

const (
	reservedPrefix = "pcp-"
	actionField    = "pcp-action"
	bodyTypeField  = "pcp-body-type"
	action         = "MESSAGE"
	textBody       = "text"
	binaryBody     = "binary"

	actionLine = actionField + ":" + action + "\n"
	textLine   = bodyTypeField + ":" + textBody + "\n"
	binaryLine = bodyTypeField + ":" + binaryBody + "\n"
)

// ErrMalformed matches every error of this package.
var ErrMalformed = errors.New("malformed PCP message")

// Field is a name and its value. Names are case-sensitive, and those that begin with "pcp-" are reserved.
type Field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Message is fields in their order, each name once, and a body. The zero value is an empty message.
type Message struct {
	Fields []Field `json:"fields"`
	Body   []byte  `json:"body"`
	// Binary allows any bytes in Body, which must otherwise be UTF-8.
	Binary bool `json:"binary"`
}

func (m Message) index(name string) int {
	return slices.IndexFunc(m.Fields, func(f Field) bool { return f.Name == name })
}

// Get returns the value of a field, or "" if there is none.
func (m Message) Get(name string) string {
	value, _ := m.Lookup(name)
	return value
}

// Lookup is Get that tells a missing field from an empty one.
func (m Message) Lookup(name string) (value string, found bool) {
	if i := m.index(name); i >= 0 {
		return m.Fields[i].Value, true
	}
	return "", false
}

// Set replaces a field's value, or adds the field at the end.
func (m *Message) Set(name, value string) {
	if i := m.index(name); i >= 0 {
		m.Fields[i].Value = value
	} else {
		m.Fields = append(m.Fields, Field{name, value})
	}
}

// With returns a copy of the message in which a field is set.
//
//	pcp.Message{}.With("add", "5")
func (m Message) With(name, value string) Message {
	m.Fields = append(make([]Field, 0, len(m.Fields)+1), m.Fields...)
	m.Set(name, value)
	return m
}

// Delete removes a field, if it is there.
func (m *Message) Delete(name string) {
	if i := m.index(name); i >= 0 {
		m.Fields = slices.Delete(m.Fields, i, i+1)
	}
}

// Clone returns a copy that shares no memory which could change.
func (m Message) Clone() Message {
	return Message{Fields: slices.Clone(m.Fields), Body: slices.Clone(m.Body), Binary: m.Binary}
}

// Check returns why the message cannot be written, or nil.
func (m Message) Check() error {
	if len(m.Fields) > MaxFields {
		return errTooManyFields
	}
	for _, f := range m.Fields {
		switch {
		case f.Name == "":
			return malformed("a field has no name")
		case len(f.Name) >= len(reservedPrefix) && strings.EqualFold(f.Name[:len(reservedPrefix)], reservedPrefix):
			return malformed("the field %.60q begins with %s, which is reserved", f.Name, reservedPrefix)
		case !utf8.ValidString(f.Name) || !utf8.ValidString(f.Value):
			return malformed("the field %.60q is not UTF-8; put bytes into a binary body", f.Name)
		}
	}
	if name, found := m.repeatedName(); found {
		return malformed("the field %.60q is there twice", name)
	}
	if !m.Binary && !utf8.Valid(m.Body) {
		return malformed("the text body is not UTF-8; send it as a binary one")
	}
	return nil
}

func (m Message) repeatedName() (string, bool) {
	if len(m.Fields) < 2 {
		return "", false
	}
	names := make([]string, 0, 16)
	for _, f := range m.Fields {
		names = append(names, f.Name)
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return names[i], true
		}
	}
	return "", false
}

var errTooManyFields = malformed("it has more than %d fields", MaxFields)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}
