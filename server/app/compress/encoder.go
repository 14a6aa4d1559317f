package compress

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// zstdWindow is also what a client must hold to decode. Browsers refuse more than 8 MiB (RFC 9659).
const zstdWindow = 256 << 10

type encoder interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// coding is a value of Content-Encoding.
type coding struct {
	name   string
	tagEnd string
	idle   sync.Pool
}

var (
	zstdCoding = &coding{name: "zstd", tagEnd: `~zstd"`, idle: sync.Pool{New: func() any {
		// With a concurrency of 1 it starts no goroutine, and so can be dropped at any point.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true)) // these are valid
		return e
	}}}
	gzipCoding = &coding{name: "gzip", tagEnd: `~gzip"`, idle: sync.Pool{New: func() any { return gzip.NewWriter(nil) }}}
)

// encoders bounds the memory of a handler's replies.
type encoders struct {
	limit int64
	inUse atomic.Int64
}

// take returns nil at the limit.
func (all *encoders) take(c *coding, to io.Writer, forStream bool) encoder {
	limit := all.limit
	if forStream {
		limit = (limit + 1) / 2
	}
	if all.inUse.Add(1) > limit {
		all.inUse.Add(-1)
		return nil
	}
	e := c.idle.Get().(encoder)
	e.Reset(to)
	return e
}

func (all *encoders) giveBack(c *coding, e encoder) {
	e.Reset(nil) // lets go of the reply
	c.idle.Put(e)
	all.inUse.Add(-1)
}
