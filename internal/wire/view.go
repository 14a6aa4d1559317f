package wire

import (
	"strings"
	"unsafe"
)

// View is Text for reading, without the copy. The result changes when the input does.
func View[T ~string](c *Codec, v *T) {
	var length uint64
	Number(c, &length)
	taken := c.take(length)
	*v = T(unsafe.String(unsafe.SliceData(taken), len(taken)))
}

// CopyWithRoom copies a text to new memory of room bytes, for Overwrite.
func CopyWithRoom[T ~string](text T, room int) T {
	memory := make([]byte, room)
	return T(unsafe.String(unsafe.SliceData(memory), copy(memory, text)))
}

// Overwrite copies a text over one that CopyWithRoom made with this room, and
// that nobody will look at again.
func Overwrite[T ~string](old T, room int, text T) T {
	memory := unsafe.Slice(unsafe.StringData(string(old)), room)
	return T(unsafe.String(unsafe.SliceData(memory), copy(memory, text)))
}

// TextOf turns memory that nobody will change again into a text, without a copy.
func TextOf(memory []byte) string { return unsafe.String(unsafe.SliceData(memory), len(memory)) }

// BytesOf returns a text's own memory, for reading.
func BytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// Unzeroed is make([]byte, 0, room) for a caller that will append exactly so much, and spares clearing it first.
// What it leaves unfilled holds old contents of the heap.
func Unzeroed(room int) []byte {
	if room == 0 {
		return nil
	}
	var memory strings.Builder // the one way to such memory
	memory.Grow(room)
	memory.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(memory.String()), room)[:0]
}
