package sessionhost

import "github.com/weft/weft/protocol"

// A session's values are a list of names and values, each a varint of its length and then its bytes,
// like the fields of a request. No value is empty. What is malformed reads as the end of the list.

// valueOf returns "" if there is no such value.
func valueOf(values, name string) string {
	for {
		found, value, rest, ok := protocol.CutHTTPField(values)
		if values = rest; !ok {
			return ""
		} else if found == name {
			return value
		}
	}
}

// withValue replaces a value, or with "" removes it.
func withValue(values, name, value string) string {
	const lengths = 8
	changed := make([]byte, 0, len(values)-len(valueOf(values, name))+len(name)+len(value)+lengths)
	if value != "" {
		changed = protocol.AppendHTTPField(changed, name, value)
	}
	for {
		other, kept, rest, ok := protocol.CutHTTPField(values)
		if values = rest; !ok {
			return string(changed)
		} else if other != name {
			changed = protocol.AppendHTTPField(changed, other, kept)
		}
	}
}
