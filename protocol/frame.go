// Package protocol defines Weft's frames and the messages they carry. It opens
// no sockets: encoders append to a slice and decoders read from one.
//
// One frame format serves TCP connections and the shared-memory rings. All
// integers are little-endian.
//
//	0        4      5       6        10
//	+--------+------+-------+--------+------------------+
//	| length | type | flags | stream | payload (length) |
//	+--------+------+-------+--------+------------------+
//
// The stream number ties the frames of one exchange together, so that many
// exchanges share a connection. The meaning of flags depends on the type.
package protocol

import (
	"encoding/binary"
	"fmt"
)

// HeaderSize is the number of bytes that precede a frame's payload.
const HeaderSize = 10

// Type says what a frame carries. Each service owns a range:
//
//	0x01-0x0f  connections: handshake and errors
//	0x10-0x2f  HTTP between the ICM and a worker
//	0x30-0x5f  leases and locks
//	0x60-0x6f  function calls
//	0x70-0x9f  the message server
//	0xa0-0xaf  daemons
//	0xb0-0xbf  sessions
type Type uint8

// Flags qualify a frame.
type Flags uint8

// Has reports whether any bit of mask is set.
func (f Flags) Has(mask Flags) bool { return f&mask != 0 }

// Header is a frame without its length and payload.
type Header struct {
	Type   Type
	Flags  Flags
	Stream uint32
}

// Frame is a decoded frame. Payload points into the buffer it was cut from.
type Frame struct {
	Header
	Payload []byte
}

// FrameTooLargeError reports a length above the reader's limit.
type FrameTooLargeError struct {
	Length uint32
	Limit  int
}

func (e *FrameTooLargeError) Error() string {
	return fmt.Sprintf("frame of %d bytes exceeds the limit of %d", e.Length, e.Limit)
}

// Put writes the header of a frame with a payload of the given length into the
// first HeaderSize bytes of dst.
func (h Header) Put(dst []byte, length int) {
	_ = dst[HeaderSize-1]
	binary.LittleEndian.PutUint32(dst, uint32(length))
	dst[4] = byte(h.Type)
	dst[5] = byte(h.Flags)
	binary.LittleEndian.PutUint32(dst[6:], h.Stream)
}

// AppendFrame appends a whole frame to dst.
func AppendFrame(dst []byte, h Header, payload []byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	h.Put(dst[start:], len(payload))
	return append(dst, payload...)
}

// CutHeader decodes the first HeaderSize bytes of buf, and returns the length of the payload.
func CutHeader(buf []byte) (header Header, length uint32) {
	return Header{Type: Type(buf[4]), Flags: Flags(buf[5]), Stream: binary.LittleEndian.Uint32(buf[6:])}, binary.LittleEndian.Uint32(buf)
}

// CutFrame decodes the frame at the start of buf and returns the number of
// bytes it occupies, or 0 if buf does not yet hold all of it. It reads the
// length once, so buf may be memory that another process can write.
func CutFrame(buf []byte, maxPayload int) (Frame, int, error) {
	if len(buf) < HeaderSize {
		return Frame{}, 0, nil
	}
	header, length := CutHeader(buf)
	if uint64(length) > uint64(maxPayload) {
		return Frame{}, 0, &FrameTooLargeError{Length: length, Limit: maxPayload}
	}
	size := HeaderSize + int(length)
	if len(buf) < size {
		return Frame{}, 0, nil
	}
	return Frame{Header: header, Payload: buf[HeaderSize:size:size]}, size, nil
}
