// Package pattern is the endless text that test bodies are cut from. Its period
// is a prime, so a piece that is lost, repeated or moved changes the checksum.
package pattern

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"strings"
)

var period = func() (text [65521]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return text
}()

type endless struct{ at int }

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, period[e.at:])
	e.at = (e.at + n) % len(period)
	return n, nil
}

// Reader returns the first size bytes.
func Reader(size int) io.Reader { return io.LimitReader(new(endless), int64(size)) }

// String returns the first size bytes.
func String(size int) string {
	text := make([]byte, size)
	_, _ = io.ReadFull(Reader(size), text) // never fails
	return string(text)
}

// Abridge replaces each long run of the pattern's letters in a text with its digest.
func Abridge(text string) string {
	const long = 1000
	var short strings.Builder
	for start := 0; start < len(text); {
		end := start
		for end < len(text) && 'a' <= text[end] && text[end] <= 'z' {
			end++
		}
		if end-start < long {
			end = min(end+1, len(text))
			short.WriteString(text[start:end])
		} else {
			digest, _ := Sum(strings.NewReader(text[start:end])) // never fails
			fmt.Fprint(&short, digest)
		}
		start = end
	}
	return short.String()
}

// Digest is the length and checksum of a body.
type Digest struct {
	Size int64
	Sum  uint32
}

// Sum reads r to its end.
func Sum(r io.Reader) (Digest, error) {
	hash := crc32.NewIEEE()
	size, err := io.Copy(hash, r)
	return Digest{size, hash.Sum32()}, err
}

// Of returns the digest of the first size bytes.
func Of(size int) Digest {
	digest, _ := Sum(Reader(size)) // never fails
	return digest
}
