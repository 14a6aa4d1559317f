package protocol

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// Key is a lock's name followed by its fields, encoded: each is a varint of
// its length plus one and then its bytes, or a single zero for a wildcard.
type Key string

// NewKey returns the key with the given name and values.
func NewKey(name string, fields ...string) Key {
	var scratch [96]byte
	buf := appendField(scratch[:0], name)
	for _, field := range fields {
		buf = appendField(buf, field)
	}
	return Key(buf)
}

// NewPattern is NewKey where a nil field is a wildcard.
func NewPattern(name string, fields []*string) Key {
	buf := appendField(nil, name)
	for _, field := range fields {
		if field == nil {
			buf = append(buf, 0)
		} else {
			buf = appendField(buf, *field)
		}
	}
	return Key(buf)
}

func appendField(dst []byte, value string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// Cut splits off the first field of a key that is not empty and passed Check.
func (k Key) Cut() (value string, wild bool, rest Key) {
	length, start := int(k[0]), 1
	if length == 0 {
		return "", true, k[1:]
	}
	if length >= 0x80 {
		length, start = length&0x7f|int(k[1])<<7, 2
	}
	end := start + length - 1
	return string(k[start:end]), false, k[end:]
}

// Check reports why the key cannot name a lock.
func (k Key) Check() error {
	if len(k) > MaxKeyBytes {
		return Exceeded("key_bytes", "a key of %d bytes exceeds the limit of %d", len(k), MaxKeyBytes)
	}
	if len(k) == 0 || k[0] <= 1 {
		return Errorf(CodeInvalid, "a lock needs a name")
	}
	fields := -1
	for rest := k; rest != ""; fields++ {
		length, size := binary.Uvarint([]byte(rest[:min(2, len(rest))]))
		// Equal keys must have equal bytes, so a padded length is refused.
		if size != (bits.Len64(length|1)+6)/7 || int(length)-1 > len(rest)-size {
			return Errorf(CodeInvalid, "a key is not properly encoded")
		}
		_, _, rest = rest.Cut()
	}
	if fields > MaxKeyFields {
		return Exceeded("key_fields", "a key of %d fields exceeds the limit of %d", fields, MaxKeyFields)
	}
	return nil
}

// Overlaps reports whether some key is covered by both k and other.
func (k Key) Overlaps(other Key) bool {
	for k != "" && other != "" {
		a, aWild, aRest := k.Cut()
		b, bWild, bRest := other.Cut()
		if !aWild && !bWild && a != b {
			return false
		}
		k, other = aRest, bRest
	}
	return true
}

// Name returns the lock's name.
func (k Key) Name() string {
	if k == "" {
		return ""
	}
	name, _, _ := k.Cut()
	return name
}

// Fields returns the fields after the name, with nil for a wildcard.
func (k Key) Fields() []*string {
	fields := []*string{}
	for first := true; k != ""; first = false {
		value, wild, rest := k.Cut()
		if k = rest; wild {
			fields = append(fields, nil)
		} else if !first {
			fields = append(fields, &value)
		}
	}
	return fields
}

// String gives the key with its text quoted, such as "orders" "42" *.
func (k Key) String() string {
	text := strconv.AppendQuote(make([]byte, 0, 64), k.Name())
	for first := true; k != ""; first = false {
		value, wild, rest := k.Cut()
		if k = rest; wild {
			text = append(text, " *"...)
		} else if !first {
			text = strconv.AppendQuote(append(text, ' '), value)
		}
	}
	return string(text)
}
