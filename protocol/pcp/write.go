package pcp

import "encoding/base64"

// Marshal returns the message's text.
func (m Message) Marshal() ([]byte, error) {
	size := len(actionLine+binaryLine+"\n") + len(m.Body) // enough, unless there are escapes or Base64
	for _, f := range m.Fields {
		size += len(f.Name) + len(":\n") + len(f.Value)
	}
	text, err := m.Append(make([]byte, 0, size))
	if err != nil {
		return nil, err
	}
	return text, nil
}

// Append appends the message's text to dst. With an error, it returns dst as it was.
func (m Message) Append(dst []byte) ([]byte, error) {
	if err := m.Check(); err != nil {
		return dst, err
	}
	if m.Binary {
		dst = append(dst, actionLine+binaryLine...)
	} else {
		dst = append(dst, actionLine+textLine...)
	}
	for _, f := range m.Fields {
		dst = append(appendEscaped(dst, f.Name), ':')
		dst = append(appendEscaped(dst, f.Value), '\n')
	}
	if dst = append(dst, '\n'); m.Binary {
		return base64.StdEncoding.AppendEncode(dst, m.Body), nil
	}
	return append(dst, m.Body...), nil
}

func appendEscaped(dst []byte, text string) []byte {
	copied := 0
	for i := range len(text) {
		switch c := text[i]; c {
		case '\n':
			c = 'n'
			fallthrough
		case '\\', ':':
			dst, copied = append(append(dst, text[copied:i]...), '\\', c), i+1
		}
	}
	return append(dst, text[copied:]...)
}
