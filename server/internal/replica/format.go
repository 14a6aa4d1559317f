package replica

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/server/internal/enqueue"
)

// Fields are coded as docs/protocol.md describes, and memberlink.Format is the version.
//
//	entry     kind, Raft's term as its leader saw it, index of the entry before it, a piece of an epoch
//	epoch     values, then changes of the lock table (enqueue/record.go)
//	values    their number, and each one's name and bytes
//	snapshot  zstd of parts, each after its length: a heading, and then changes of the lock table
//	heading   index, index of the last entry that took effect, number of the leadership, values
const (
	entryBegin     uint8 = 1 // of a leadership
	entryPiece     uint8 = 2
	entryLastPiece uint8 = 3

	maxPiece  = 256 << 10
	maxValues = 1 << 12
	maxPart   = 1 << 30
)

type entry struct {
	kind        uint8
	term, after uint64
	piece       []byte
}

func (e *entry) code(c *wire.Codec) {
	wire.Number(c, &e.kind)
	wire.Number(c, &e.term)
	wire.Number(c, &e.after)
}

func (e entry) encode() []byte {
	c := wire.Codec{Buf: make([]byte, 0, 1+2*binary.MaxVarintLen64+len(e.piece))}
	e.code(&c)
	return append(c.Buf, e.piece...)
}

func decodeEntry(data []byte) (e entry, err error) {
	c := wire.Codec{Buf: data, Reading: true}
	if e.code(&c); c.Err == nil && (e.kind < entryBegin || e.kind > entryLastPiece) {
		return e, fmt.Errorf("an entry is of the unknown kind %d; upgrade this member's weft binary", e.kind)
	}
	e.piece = c.Buf
	return e, c.Err
}

type value struct {
	name  string
	bytes []byte
}

func codeValues(c *wire.Codec, values *[]value) {
	wire.Each(c, values, maxValues, func(v *value, c *wire.Codec) {
		wire.Text(c, &v.name)
		wire.Bytes(c, &v.bytes)
	})
}

// heading is the replicated state apart from the lock table.
type heading struct {
	index      uint64
	last       uint64 // the index of the last entry that took effect
	leadership uint64
	values     map[string][]byte // replaced, never changed
}

func (h *heading) code(c *wire.Codec) {
	wire.Number(c, &h.index)
	wire.Number(c, &h.last)
	wire.Number(c, &h.leadership)
	var values []value
	for _, name := range slices.Sorted(maps.Keys(h.values)) {
		values = append(values, value{name, h.values[name]})
	}
	if codeValues(c, &values); c.Reading {
		h.put(values)
	}
}

func (h *heading) put(values []value) {
	next := make(map[string][]byte, len(h.values))
	maps.Copy(next, h.values)
	for _, v := range values {
		if next[v.name] = v.bytes; len(v.bytes) == 0 {
			delete(next, v.name)
		}
	}
	h.values = next
}

// writeSnapshot calls pause between parts, and returns their size before compression.
func writeSnapshot(to io.Writer, h heading, table *enqueue.Table, pause func() error) (size uint64, err error) {
	packer, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return 0, err
	}
	write := func(part []byte) error {
		size += uint64(len(part))
		_, err := packer.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
		return errors.Join(err, pause())
	}
	var c wire.Codec
	h.code(&c)
	if err = write(c.Buf); err == nil {
		err = table.Snapshot(write)
	}
	return size, errors.Join(err, packer.Close())
}

func readSnapshot(from io.Reader, table *enqueue.Table) (h heading, size uint64, err error) {
	unpacker, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		return h, 0, err
	}
	defer unpacker.Close()
	for parts := bufio.NewReader(unpacker); ; {
		length, err := binary.ReadUvarint(parts)
		if errors.Is(err, io.EOF) && size > 0 {
			return h, size, nil
		}
		var part []byte
		if err == nil {
			part, err = io.ReadAll(io.LimitReader(parts, int64(min(length, maxPart))))
		}
		switch {
		case err != nil:
		case length == 0 || uint64(len(part)) != length:
			err = io.ErrUnexpectedEOF
		case size == 0:
			c := wire.Codec{Buf: part, Reading: true}
			h.code(&c)
			err = c.Finish()
		default:
			err = table.Apply(part)
		}
		if err != nil {
			return h, 0, err
		}
		size += length
	}
}
