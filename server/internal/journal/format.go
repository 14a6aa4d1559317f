package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A segment and a snapshot are both a header and then blocks. All integers are little-endian.
//
//	header   0  magic "WEFTJRNL"
//	         8  format version, 4 bytes
//	        12  boot ID of the machine, 16 bytes
//	        28  CRC-32C of the bytes above
//	        32  previous: where the segment before this one ends
//	        40  written: the end of the last whole block
//	        48  synced: a place up to which the file has reached the disk
//	        56  state: 0, stateContinued or stateClosed
//	block    0  length of the payload, 4 bytes, never 0
//	         4  CRC-32C of the payload, starting from the block's offset
//	         8  payload
//
// The fields from 32 on change in place, each by one aligned store. Once state
// is set, synced is the exact end of the blocks. Segments are NUMBER.log, and
// NUMBER.snapshot stands for all segments before NUMBER. What a payload holds is
// described in enqueue/record.go, and the format version covers that too.
const (
	magic         = "WEFTJRNL"
	formatVersion = 1

	checksumAt = 28
	previousAt = 32
	writtenAt  = 40
	syncedAt   = 48
	stateAt    = 56
	headerSize = 64

	blockHeaderSize = 8

	stateContinued = 0x44454e49544e4f43 // the next segment exists on disk
	stateClosed    = 0x2e2e4445534f4c43 // synced in whole, and nothing follows
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// BootID tells one run of a machine's kernel from every other.
type BootID [16]byte

type header struct {
	boot                             BootID
	previous, written, synced, state uint64
}

func (h header) encode() []byte {
	buf := append(order.AppendUint32([]byte(magic), formatVersion), h.boot[:]...)
	buf = order.AppendUint32(buf, crc32.Checksum(buf, castagnoli))
	for _, field := range []uint64{h.previous, h.written, h.synced, h.state} {
		buf = order.AppendUint64(buf, field)
	}
	return buf
}

func decodeHeader(path string, buf *[headerSize]byte) (header, error) {
	if string(buf[:len(magic)]) != magic || order.Uint32(buf[checksumAt:]) != crc32.Checksum(buf[:checksumAt], castagnoli) {
		return header{}, &DamageError{path, 0, "the header is not valid"}
	}
	if version := order.Uint32(buf[len(magic):]); version != formatVersion {
		return header{}, fmt.Errorf("%s has format version %d and this Weft reads version %d; run the Weft that wrote it", path, version, formatVersion)
	}
	h := header{BootID(buf[12:]), order.Uint64(buf[previousAt:]), order.Uint64(buf[writtenAt:]), order.Uint64(buf[syncedAt:]), order.Uint64(buf[stateAt:])}
	if h.state != 0 && h.state != stateContinued && h.state != stateClosed {
		return header{}, &DamageError{path, stateAt, "the header is not valid"}
	}
	return h, nil
}

func checksum(offset uint64, payload []byte) uint32 {
	return crc32.Update(uint32(offset), castagnoli, payload)
}

func putBlockHeader(dst []byte, offset uint64, payload []byte) {
	order.PutUint32(dst[4:], checksum(offset, payload))
	order.PutUint32(dst, uint32(len(payload)))
}

func appendBlock(dst []byte, offset uint64, payload []byte) []byte {
	var head [blockHeaderSize]byte
	putBlockHeader(head[:], offset, payload)
	return append(append(dst, head[:]...), payload...)
}

// DamageError reports a journal that has lost something it had acknowledged.
type DamageError struct {
	Path    string
	Offset  uint64
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the lock journal is damaged: %s, byte %d: %s; nothing was changed. To start without the locks it held, "+
		"stop every client or wait until the longest lease has run out, then move the journal directory away", e.Path, e.Offset, e.Problem)
}
