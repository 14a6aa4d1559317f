package protocol

import (
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/weft/weft/internal/wire"
)

const (
	// MaxPayload bounds a frame to or from central services, before and after compression.
	MaxPayload = 4 << 20
	// FlagCompressed marks a payload that is one S2 block.
	FlagCompressed Flags = 0x80

	compressFrom = 4096
	readerSize   = 16 << 10
)

func beginFrame(dst []byte) wire.Codec {
	return wire.Codec{Buf: append(dst, make([]byte, HeaderSize)...)}
}

// endFrame completes the frame that begins at buf[start].
func endFrame(buf []byte, start int, h Header) []byte {
	body := start + HeaderSize
	if payload := buf[body:]; len(payload) >= compressFrom {
		if packed := s2.Encode(nil, payload); len(packed) < len(payload) {
			buf = append(buf[:body], packed...)
			h.Flags |= FlagCompressed
		}
	}
	h.Put(buf[start:], len(buf)-body)
	return buf
}

// Reader cuts a byte stream into frames and decompresses them.
type Reader struct {
	source     io.Reader
	limit      int
	buf, small []byte
	start, end int
}

// NewReader returns a Reader. Until a handshake on it succeeds, it accepts only small frames.
func NewReader(source io.Reader) *Reader {
	small := make([]byte, readerSize)
	return &Reader{source: source, limit: maxHandshakePayload, buf: small, small: small}
}

// Next returns the next frame that has been read in whole, if there is one.
// Its payload is valid until the next Fill.
func (r *Reader) Next() (frame Frame, ok bool, err error) {
	frame, size, err := CutFrame(r.buf[r.start:r.end], r.limit)
	if size == 0 {
		return Frame{}, false, err
	}
	r.start += size
	if frame.Flags != 0 {
		frame.Payload, err = r.decompress(frame)
		frame.Flags = 0
	}
	return frame, err == nil, err
}

// HasFrame reports whether Next would return a frame or an error.
func (r *Reader) HasFrame() bool {
	_, size, err := CutFrame(r.buf[r.start:r.end], r.limit)
	return size != 0 || err != nil
}

// KeysAhead returns, as a hint, the first key of each request for locks that has
// been read and that Next has not yet returned. The keys are not checked, and
// are as many as fit in room.
func (r *Reader) KeysAhead(room [][]byte) [][]byte {
	keys := room[:0]
	for rest := r.buf[r.start:r.end]; len(keys) < len(room); {
		frame, size, _ := CutFrame(rest, r.limit) // Next reports an error
		if rest = rest[size:]; size == 0 {
			break
		}
		if frame.Type != TypeLock && frame.Type != TypeTryLock || frame.Flags != 0 {
			continue
		}
		c, length := wire.Codec{Buf: frame.Payload, Reading: true}, uint64(0)
		for range 4 { // seq, owner, the number of locks, and the key's length
			wire.Number(&c, &length)
		}
		if length <= uint64(len(c.Buf)) {
			keys = append(keys, c.Buf[:length])
		}
	}
	return keys
}

func (r *Reader) decompress(frame Frame) ([]byte, error) {
	if frame.Flags != FlagCompressed {
		if !frame.Type.Known() {
			return frame.Payload, nil // its flags are as unknown
		}
		return nil, fmt.Errorf("unknown frame flags %#02x", uint8(frame.Flags))
	}
	length, err := s2.DecodedLen(frame.Payload)
	if err != nil {
		return nil, err
	}
	if length > r.limit {
		return nil, &FrameTooLargeError{Length: uint32(length), Limit: r.limit}
	}
	return s2.Decode(nil, frame.Payload)
}

// Fill reads from the source once. Call it when Next has no frame.
func (r *Reader) Fill() error {
	rest := r.buf[r.start:r.end]
	switch {
	case len(rest) == len(r.buf):
		r.enlarge()
	case len(rest) == 0 && len(r.buf) > readerSize:
		largeBuffers.Put(new(r.buf))
		r.buf = r.small
	case r.start == 0:
		rest = nil // already in place
	}
	r.start, r.end = 0, r.end-r.start
	copy(r.buf, rest)
	n, err := r.source.Read(r.buf[r.end:])
	if r.end += n; n > 0 {
		return nil
	}
	return err
}

// largeBuffers pass from one large frame to the next, so that an idle connection holds none.
var largeBuffers sync.Pool

// enlarge replaces the buffer, which the start of one frame fills. New memory grows with what has arrived, not with what is announced.
func (r *Reader) enlarge() {
	const growth = 8
	_, length := CutHeader(r.buf)
	size := min(growth*len(r.buf), HeaderSize+min(int(length), r.limit)+readerSize)
	if spare, found := largeBuffers.Get().(*[]byte); found && len(*spare) >= size {
		r.buf = *spare
	} else {
		r.buf = make([]byte, size)
	}
}

// Read waits for the next frame.
func (r *Reader) Read() (Frame, error) {
	for {
		if frame, ok, err := r.Next(); ok || err != nil {
			return frame, err
		}
		if err := r.Fill(); err != nil {
			return Frame{}, err
		}
	}
}
