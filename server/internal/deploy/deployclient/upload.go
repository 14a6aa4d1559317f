package deployclient

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
)

// chunksInFlight keeps the network and the database busy while the next chunk is compressed.
const chunksInFlight = 4

func (c Client) upload(ctx context.Context, app string, binary *executable.File) error {
	size := binary.Binary.Size
	id, err := call[string](ctx, c, catalog.BeginUpload, catalog.Upload{App: app, Digest: binary.Binary.Digest, Size: size})
	if err != nil {
		return err
	}
	// One core compresses, at a level that is quicker than a gigabit link.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(catalog.ChunkSize))
	if err != nil {
		return err
	}
	defer encoder.Close()
	arrived := c.meter(size)
	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var senders sync.WaitGroup
	for range chunksInFlight {
		senders.Go(func() {
			buffer := make([]byte, catalog.ChunkSize)
			var input []byte
			for index := next.Add(1) - 1; index < int64(binary.Binary.Chunks()) && sending.Err() == nil; index = next.Add(1) - 1 {
				offset := index * catalog.ChunkSize
				chunk := buffer[:min(catalog.ChunkSize, size-offset)]
				_, err := io.ReadFull(io.NewSectionReader(binary, offset, size), chunk)
				if err == nil {
					input = encoder.EncodeAll(chunk, catalog.AppendChunk(input[:0], id, int(index)))
					_, err = c.Central.Call(sending, catalog.WriteChunk, input)
				}
				if err != nil {
					fail(plain(err))
					return
				}
				arrived(len(chunk))
			}
		})
	}
	senders.Wait()
	if err := cmp.Or(binary.Unchanged(), context.Cause(sending)); err != nil {
		return err
	}
	_, err = call[catalog.Binary](ctx, c, catalog.EndUpload, id)
	return err
}

// meter returns a function that adds to the bytes that Uploaded is told of.
func (c Client) meter(size int64) (add func(int)) {
	var mutex sync.Mutex
	var sent int64
	add = func(bytes int) {
		mutex.Lock()
		defer mutex.Unlock()
		if sent += int64(bytes); c.Uploaded != nil {
			c.Uploaded(sent, size)
		}
	}
	add(0)
	return add
}
