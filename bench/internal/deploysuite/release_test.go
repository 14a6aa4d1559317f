package deploysuite

import (
	"bytes"
	"compress/flate"
	"math"
	"os"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestPaddingHasItsLengthAndIsNew(t *testing.T) {
	filler := make([]byte, 3*pieceLength+17)
	for _, length := range []int{1, pieceLength, 2*pieceLength + 1, len(filler) - 1, len(filler), 3*len(filler) + 5} {
		if first, second := padding(filler, length, 1), padding(filler, length, 2); len(first) != length || bytes.Equal(first, second) {
			t.Errorf("want %d new bytes, got %d", length, len(first))
		}
	}
}

func TestPaddingCompressesLikeItsFiller(t *testing.T) {
	ratio := func(content []byte) float64 {
		var packed bytes.Buffer
		w := testenv.Must(flate.NewWriter(&packed, flate.BestSpeed))
		testenv.Must(w.Write(content))
		testenv.Check(t, w.Close())
		return float64(packed.Len()) / float64(len(content))
	}
	filler := testenv.Must(os.ReadFile(testenv.Must(os.Executable())))
	if got, want := ratio(padding(filler, len(filler)/2, 0x5a)), ratio(filler); math.Abs(got-want) > 0.1 {
		t.Errorf("padding shrinks to %.2f of its size, and the binary to %.2f", got, want)
	}
}
