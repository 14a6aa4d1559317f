package protocol

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

func TestReadersPassLargeBuffersOnWithoutMixingFrames(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	sizes := []int{1 << 20, 5, readerSize - HeaderSize, readerSize, MaxPayload, 200_003, 0, 8 * readerSize}
	var readers [2]*Reader
	var payloads [2][][]byte
	for i := range readers {
		var frames []io.Reader // each read ends with its frame, so the buffer is given up in between
		for n := range sizes {
			payload := make([]byte, sizes[(n+i)%len(sizes)])
			_, _ = random.Read(payload)
			payloads[i], frames = append(payloads[i], payload), append(frames, bytes.NewReader(AppendFrame(nil, Header{Type: TypeLock}, payload)))
		}
		readers[i] = NewReader(io.MultiReader(frames...))
		readers[i].limit = MaxPayload
	}
	for n := range sizes {
		first, firstErr := readers[0].Read()
		second, secondErr := readers[1].Read()
		if err := errors.Join(firstErr, secondErr); err != nil || !bytes.Equal(first.Payload, payloads[0][n]) || !bytes.Equal(second.Payload, payloads[1][n]) {
			t.Fatalf("frame %d differs: %v", n, err)
		}
	}
}
