//go:build linux

package shm

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// The timings of an ICM are written by it and read by its controller, which may be of another release:
//
//	bulletin   one note, by the first event loop
//	rows       TimingRows for each event loop, one for each application that it has served
//
// Every word has one writer, and nobody waits for anybody. Pages take memory only once they are used.
const (
	// TimingRows is one more than a system has applications.
	TimingRows = 257
	// TimingColumns makes a line of a row one cache line.
	TimingColumns = 8
	// TimingBuckets is the length of a histogram.
	TimingBuckets = 109
	// TimingOutcomes is how many ways to end are counted.
	TimingOutcomes = 16
	// TimingNotes is how many notes a row has.
	TimingNotes = 32
	// NoteSize is the most bytes in a note of a row.
	NoteSize = 640 - 16
	// BulletinSize is the most bytes in the bulletin.
	BulletinSize = 1<<20 - 16
)

// Tally is a number that one thread raises, which spares it the cost of an atomic addition.
type Tally struct{ value uint64 }

// Add is for the one writer.
func (t *Tally) Add(n uint64) { t.value += n }

// Load is for anybody.
func (t *Tally) Load() uint64 { return atomic.LoadUint64(&t.value) }

// seal tells a whole note from one that is being written, or whose writer was paused or killed halfway.
type seal struct{ sum, length atomic.Uint64 }

func (s *seal) write(room, text []byte) {
	n := copy(room, text)
	s.length.Store(uint64(n))
	s.sum.Store(xxhash.Sum64(text[:n]))
}

func (s *seal) read(room []byte) ([]byte, bool) {
	sum := s.sum.Load()
	text := bytes.Clone(room[:min(s.length.Load(), uint64(len(room)))])
	return text, xxhash.Sum64(text) == sum
}

// Note is a few bytes that are replaced as a whole.
type Note struct {
	seal seal
	room [NoteSize]byte
}

// Write cuts text to NoteSize.
func (n *Note) Write(text []byte) { n.seal.write(n.room[:], text) }

// Read returns a copy, or false if the note is unused or half written.
func (n *Note) Read() ([]byte, bool) { return n.seal.read(n.room[:]) }

// Bulletin is a Note of up to BulletinSize bytes.
type Bulletin struct {
	seal seal
	room [BulletinSize]byte
}

// Write cuts text to BulletinSize.
func (b *Bulletin) Write(text []byte) { b.seal.write(b.room[:], text) }

// Read returns a copy, or false if the bulletin is unused or half written.
func (b *Bulletin) Read() ([]byte, bool) { return b.seal.read(b.room[:]) }

// TimingRow is what one event loop has measured of one application.
type TimingRow struct {
	// Name is written once, and puts the row in use. A loop uses its rows in order.
	Name Note
	// Buckets has a histogram in each column, so that short times share cache lines.
	Buckets  [TimingBuckets][TimingColumns]Tally
	Sums     [TimingColumns]Tally
	Outcomes [TimingOutcomes]Tally
	// Noted rises after each write to Notes.
	Noted atomic.Uint64
	_     [lineSize - 8]byte
	Notes [TimingNotes]Note
}

const (
	bulletinSize    = int(unsafe.Sizeof(Bulletin{}))
	loopTimingsSize = TimingRows * int(unsafe.Sizeof(TimingRow{}))
)

// Timings is a mapping of an ICM's timings.
type Timings struct {
	Bulletin *Bulletin
	Loops    [][TimingRows]TimingRow
	memory   []byte
}

// CreateTimings returns the descriptor of empty timings.
func CreateTimings(loops int) (int, error) {
	return createMemory("weft-timings", bulletinSize+loops*loopTimingsSize)
}

// OpenTimings maps timings. The caller keeps the descriptor and may close it at once.
func OpenTimings(fd int) (*Timings, error) {
	size, err := memorySize(fd)
	if err != nil {
		return nil, err
	}
	if size <= bulletinSize || (size-bulletinSize)%loopTimingsSize != 0 {
		return nil, fmt.Errorf("%d bytes of shared memory are not the timings of an ICM", size)
	}
	memory, err := mapMemory(fd, 0, size, 1)
	if err != nil {
		return nil, err
	}
	loops := view[[TimingRows]TimingRow](memory[bulletinSize:], (size-bulletinSize)/loopTimingsSize)
	return &Timings{Bulletin: &view[Bulletin](memory, 1)[0], Loops: loops, memory: memory}, nil
}

// Close unmaps the timings.
func (t *Timings) Close() {
	unmapMemory(t.memory)
	*t = Timings{}
}
