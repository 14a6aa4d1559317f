package bootstrap

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
)

const (
	// chunksAhead hides the round trips, and bounds the memory of a fetch.
	chunksAhead = 4
	// chunkTimeout allows for a slow link, and for a restart of central services.
	chunkTimeout = time.Minute
)

type chunk struct {
	content []byte
	err     error
}

// download streams a binary out of the database.
func download(ctx context.Context, central client.Callable, binary catalog.Binary) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) // the option is valid
	reader, writer := io.Pipe()
	coming := make(chan chan chunk, chunksAhead-1)
	go func() {
		defer close(coming)
		for index := 0; index < binary.Chunks() && ctx.Err() == nil; index++ {
			arrival := make(chan chunk, 1)
			coming <- arrival
			go func() {
				content, err := readChunk(ctx, central, decoder, catalog.ChunkAddress{Digest: binary.Digest, Index: index})
				arrival <- chunk{content, err}
			}()
		}
	}()
	go func() {
		defer cancel()
		for arrival := range coming {
			next := <-arrival
			if next.err == nil {
				_, next.err = writer.Write(next.content)
			}
			if next.err != nil {
				writer.CloseWithError(next.err) // the first error stays
				cancel()
			}
		}
		writer.CloseWithError(ctx.Err())
	}()
	return reader
}

func readChunk(ctx context.Context, central client.Callable, decoder *zstd.Decoder, address catalog.ChunkAddress) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
	defer cancel()
	input, _ := json.Marshal(address) // plain data
	frame, err := central.Call(ctx, catalog.ReadChunk, input)
	if err != nil {
		return nil, err
	}
	content, err := decoder.DecodeAll(frame, make([]byte, 0, catalog.ChunkSize))
	if err != nil {
		return nil, fmt.Errorf("its part %d is damaged in the database: %w", address.Index, err)
	}
	return content, nil
}
