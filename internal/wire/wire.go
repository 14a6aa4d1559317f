// Package wire encodes the fields of messages and change records. A format is
// one function that names its fields in order, and that function both writes
// and reads it, so the two cannot drift apart.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// ErrShort reports input that ends inside a field.
var ErrShort = errors.New("the message ends inside a field")

// Codec writes fields to the end of Buf, or reads them from its start. After
// the first error it reads nothing more.
type Codec struct {
	Buf     []byte
	Reading bool
	Err     error
}

// Fail records a problem with the input, unless there is an earlier one.
func (c *Codec) Fail(err error) {
	if c.Err == nil {
		c.Err = err
	}
	c.Buf = nil
}

// Finish returns the first error, or an error if input is left over.
func (c *Codec) Finish() error {
	if c.Err == nil && len(c.Buf) > 0 {
		return fmt.Errorf("%d bytes follow the last field", len(c.Buf))
	}
	return c.Err
}

func (c *Codec) take(n uint64) []byte {
	if n > uint64(len(c.Buf)) {
		c.Fail(ErrShort)
		return nil
	}
	taken := c.Buf[:n]
	c.Buf = c.Buf[n:]
	return taken
}

// Number codes a number that is not negative as a varint.
func Number[T ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](c *Codec, v *T) {
	if !c.Reading {
		// Unlike binary.AppendUvarint, this checks for room once and stores no pointer.
		end := len(c.Buf)
		if cap(c.Buf)-end < binary.MaxVarintLen64 {
			c.Buf = slices.Grow(c.Buf, binary.MaxVarintLen64)
		}
		c.Buf = c.Buf[:end+binary.PutUvarint(c.Buf[end:end+binary.MaxVarintLen64], uint64(*v))]
		return
	}
	if len(c.Buf) > 0 && c.Buf[0] < 0x80 {
		*v = T(c.Buf[0])
		c.Buf = c.Buf[1:]
		return
	}
	n, size := binary.Uvarint(c.Buf)
	switch {
	case size == 0:
		c.Fail(ErrShort)
	case size < 0 || uint64(T(n)) != n || T(n) < 0:
		c.Fail(errors.New("a number is out of range"))
	default:
		*v = T(n)
		c.Buf = c.Buf[size:]
	}
}

// Bool codes 0 or 1.
func Bool(c *Codec, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	Number(c, &n)
	if c.Reading {
		if *v = n == 1; n > 1 {
			c.Fail(fmt.Errorf("%d is not a boolean", n))
		}
	}
}

// Text codes a length and that many bytes. Reading copies them.
func Text[T ~string](c *Codec, v *T) {
	length := uint64(len(*v))
	Number(c, &length)
	if c.Reading {
		*v = T(c.take(length))
	} else {
		c.Buf = append(c.Buf, *v...)
	}
}

// TextLike is Text that shares the memory of an earlier text, if it reads the same again.
func TextLike[T ~string](c *Codec, v *T, earlier T) {
	if !c.Reading {
		Text(c, v)
		return
	}
	var length uint64
	Number(c, &length)
	if taken := c.take(length); string(taken) == string(earlier) {
		*v = earlier
	} else {
		*v = T(taken)
	}
}

// Fixed codes exactly len(v) bytes.
func Fixed(c *Codec, v []byte) {
	if c.Reading {
		copy(v, c.take(uint64(len(v))))
	} else {
		c.Buf = append(c.Buf, v...)
	}
}

// List codes the length of a list; the caller then codes each element. Reading
// clears and reuses the list's memory.
func List[T any](c *Codec, v *[]T, limit int) {
	length := len(*v)
	Number(c, &length)
	if !c.Reading {
		return
	}
	if length > limit {
		c.Fail(fmt.Errorf("a list of %d exceeds the limit of %d", length, limit))
	} else if length > len(c.Buf) {
		c.Fail(ErrShort)
	}
	if c.Err != nil {
		length = 0
	}
	if *v = (*v)[:0]; length > 0 {
		*v = append(*v, make([]T, length)...)
	}
}
