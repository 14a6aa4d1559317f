package sqlstore

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// The column data holds what no query looks at. Numbers are varints.
//
//	format | issued | digest (32) | former (8) | stamp | values, to the end
//
// The format says how the values are stored.
const (
	formatPlain uint8 = 1
	formatZstd  uint8 = 2

	// compressFrom is the size below which a frame's overhead eats most of the gain.
	compressFrom = 256
)

// The options are valid, so making these cannot fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(protocol.MaxSessionValues))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*protocol.MaxSessionValues))
		return decoder
	})
)

func codeHead(c *wire.Codec, format *uint8, s *protocol.Session) {
	wire.Number(c, format)
	wire.Number(c, &s.Issued)
	wire.Fixed(c, s.Digest[:])
	wire.Fixed(c, s.Former[:])
	wire.Number(c, &s.Stamp)
}

func encode(s *protocol.Session) []byte {
	const longestHead = 80
	format, c := formatPlain, wire.Codec{Buf: make([]byte, 0, longestHead+len(s.Values))}
	codeHead(&c, &format, s)
	if len(s.Values) >= compressFrom {
		if packed := compressor().EncodeAll([]byte(s.Values), c.Buf); len(packed) < len(c.Buf)+len(s.Values) {
			packed[0] = formatZstd
			return packed
		}
	}
	return append(c.Buf, s.Values...)
}

// decode fills in what is not in a column.
func decode(data []byte, s *protocol.Session) (err error) {
	var format uint8
	c := wire.Codec{Buf: data, Reading: true}
	codeHead(&c, &format, s)
	values := c.Buf
	switch {
	case c.Err != nil:
		return c.Err
	case format == formatZstd:
		values, err = decompressor().DecodeAll(values, nil)
	case format != formatPlain:
		return fmt.Errorf("its format, %d, is unknown", format)
	}
	if err == nil && len(values) > protocol.MaxSessionValues {
		return errors.New("its values are too large")
	}
	s.Values = string(values)
	return err
}
