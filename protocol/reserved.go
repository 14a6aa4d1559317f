package protocol

import "strings"

// ReservedPrefix begins the names of the system's own locks. MayLock is not enough to take one.
const ReservedPrefix = "weft."

// Reserved reports whether the key is well formed, and its name begins with ReservedPrefix.
func (k Key) Reserved() bool {
	if len(k) <= len(ReservedPrefix) {
		return false
	}
	name := k[1+k[0]>>7:] // its length takes one byte or two
	return strings.HasPrefix(string(name), ReservedPrefix) && k.Check() == nil && len(k.Name()) >= len(ReservedPrefix)
}
