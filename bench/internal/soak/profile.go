package soak

import (
	"bytes"
	"compress/gzip"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// profileTotal adds up the last value of each sample of a Go profile: its goroutines, or the heap's bytes in use.
func profileTotal(packed []byte) (total uint64, err error) {
	const samplesOfProfile, valuesOfSample = 2, 2 // fields in pprof's profile.proto
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return 0, err
	}
	profile, err := io.ReadAll(unpacker)
	if err != nil {
		return 0, err
	}
	samples, err := fields(profile, samplesOfProfile)
	if err != nil {
		return 0, err
	}
	for _, sample := range samples {
		values, err := fields(sample, valuesOfSample)
		if err != nil {
			return 0, err
		}
		var last uint64
		for rest, length := bytes.Join(values, nil), 0; len(rest) > 0; rest = rest[length:] {
			if last, length = protowire.ConsumeVarint(rest); length < 0 {
				return 0, protowire.ParseError(length)
			}
		}
		total += last
	}
	return total, nil
}

// fields returns the content of each occurrence of a field.
func fields(message []byte, wanted protowire.Number) (found [][]byte, err error) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, protowire.ParseError(length)
		}
		if number == wanted {
			content := message[protowire.SizeTag(number):length]
			if kind == protowire.BytesType {
				content, _ = protowire.ConsumeBytes(content)
			}
			found = append(found, content)
		}
		message = message[length:]
	}
	return found, nil
}
