package catalog

import (
	"encoding/binary"
	"errors"
)

// MaxFrameSize bounds the zstd frame of a chunk, with room for one that does not compress.
const MaxFrameSize = ChunkSize + ChunkSize/64

// AppendChunk begins the input of WriteChunk, which the chunk's zstd frame completes:
//
//	length of the ID (1 byte) | the upload's ID | index (4 bytes, big endian) | frame
func AppendChunk(dst []byte, upload string, index int) []byte {
	return binary.BigEndian.AppendUint32(append(append(dst, byte(len(upload))), upload...), uint32(index))
}

// ParseChunk reads the input of WriteChunk. The frame is a part of it.
func ParseChunk(input []byte) (upload string, index int, frame []byte, err error) {
	if len(input) == 0 || len(input) < 1+int(input[0])+4 {
		return "", 0, nil, errors.New("the chunk is too short for its header")
	}
	end := 1 + int(input[0])
	return string(input[1:end]), int(binary.BigEndian.Uint32(input[end:])), input[end+4:], nil
}
