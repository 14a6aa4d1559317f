package catalog

import (
	"bytes"
	"testing"
)

func FuzzParseChunk(f *testing.F) {
	f.Add(append(AppendChunk(nil, "upload", 7), "frame"...))
	f.Add([]byte{200, 1, 2})
	f.Fuzz(func(t *testing.T, input []byte) {
		upload, index, frame, err := ParseChunk(input)
		if again := append(AppendChunk(nil, upload, index), frame...); err == nil && !bytes.Equal(again, input) {
			t.Errorf("%q was read as %q", input, again)
		}
	})
}
