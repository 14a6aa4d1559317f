// Package backup writes a system's database and credentials to a file, and restores them from one.
//
// A backup is "WEFT-BAK", the version of its format in two bytes, and records. Numbers are big-endian.
//
//	+------+----------+---------+
//	| kind | length   | content |
//	| 1    | 4        | length  |
//	+------+----------+---------+
//
//	H  header  JSON; the first record
//	T  table   JSON: the name and the columns of the rows that follow
//	R  row     for each column: 0 for NULL; 1 and eight bytes for an integer;
//	           2 for text or 3 for bytes, a length in four bytes, and that many bytes
//	E  end     the SHA-256 of everything before this content; the last record
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/weft/weft/server/internal/store"
)

const (
	magic         = "WEFT-BAK"
	formatVersion = 1

	// maxRecord is far above the largest row, a part of a release or a daemon's state.
	maxRecord  = 64 << 20
	bufferSize = 1 << 20
)

const (
	kindHeader = 'H'
	kindTable  = 'T'
	kindRow    = 'R'
	kindEnd    = 'E'

	valueNull    = 0
	valueInteger = 1
	valueText    = 2
	valueBytes   = 3
)

// Header describes a backup.
type Header struct {
	store.Origin
	Created time.Time         `json:"created"`
	Token   uint64            `json:"token,string"` // no higher fencing token was known then
	Files   map[string][]byte `json:"files"`        // credentials, by their names in the state directory
}

// Summary is what a complete backup holds.
type Summary struct {
	Header
	Rows, Bytes int64
}

// encoder is a store.Sink.
type encoder struct {
	out *bufio.Writer // it keeps its first error
	sum hash.Hash
	row []byte
}

func newEncoder(to io.Writer, header Header) (*encoder, error) {
	e := &encoder{out: bufio.NewWriterSize(to, bufferSize), sum: sha256.New()}
	_ = e.write(binary.BigEndian.AppendUint16([]byte(magic), formatVersion)) // it fits the buffer
	return e, e.jsonRecord(kindHeader, header)
}

func (e *encoder) write(data []byte) error {
	e.sum.Write(data)
	_, err := e.out.Write(data)
	return err
}

func (e *encoder) head(kind byte, length int) {
	_ = e.write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(length))) // the content fails too
}

func (e *encoder) record(kind byte, content []byte) error {
	if len(content) > maxRecord {
		return fmt.Errorf("a row has %d bytes; a backup holds rows of up to %d", len(content), maxRecord)
	}
	e.head(kind, len(content))
	return e.write(content)
}

func (e *encoder) jsonRecord(kind byte, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return e.record(kind, content)
}

func (e *encoder) Table(table store.Table) error { return e.jsonRecord(kindTable, table) }

func (e *encoder) Row(values []any) error {
	row := e.row[:0]
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			row = append(row, valueNull)
		case int64:
			row = binary.BigEndian.AppendUint64(append(row, valueInteger), uint64(value))
		case string:
			row = append(binary.BigEndian.AppendUint32(append(row, valueText), uint32(len(value))), value...)
		case []byte:
			row = append(binary.BigEndian.AppendUint32(append(row, valueBytes), uint32(len(value))), value...)
		default:
			return fmt.Errorf("a backup cannot hold a value of type %T", value)
		}
	}
	e.row = row
	return e.record(kindRow, row)
}

func (e *encoder) end() error {
	e.head(kindEnd, sha256.Size)
	_ = e.write(e.sum.Sum(nil)) // Flush fails too
	return e.out.Flush()
}

var (
	errNoBackup  = errors.New("it is not a Weft backup")
	errTruncated = errors.New("it is truncated")
	errDamaged   = errors.New("it is damaged")
)

type decoder struct {
	in      io.Reader
	sum     hash.Hash
	content bytes.Buffer
	summary Summary
}

// read returns bytes that are valid until the next call. A false length costs no memory.
func (d *decoder) read(length int64) ([]byte, error) {
	d.content.Reset()
	n, err := io.CopyN(&d.content, d.in, length)
	if d.summary.Bytes += n; errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w after %d bytes", errTruncated, d.summary.Bytes)
	}
	d.sum.Write(d.content.Bytes())
	return d.content.Bytes(), err
}

func (d *decoder) damage(what string) error {
	return fmt.Errorf("%w: %s, at or before byte %d", errDamaged, what, d.summary.Bytes)
}

// decode reads a backup to its end, and passes its tables to sink, if there is one.
// Only a nil error says that they were right.
func decode(from io.Reader, sink store.Sink) (Summary, error) {
	d := &decoder{in: bufio.NewReader(from), sum: sha256.New()}
	start, err := d.read(int64(len(magic) + 2))
	if !bytes.HasPrefix([]byte(magic), start[:min(len(start), len(magic))]) {
		return Summary{}, errNoBackup
	}
	if err != nil {
		return Summary{}, err
	}
	if version := binary.BigEndian.Uint16(start[len(magic):]); version != formatVersion {
		return Summary{}, fmt.Errorf("it has format version %d, and this release reads version %d; use the release that made it", version, formatVersion)
	}
	err = d.records(sink)
	return d.summary, err
}

func (d *decoder) records(sink store.Sink) error {
	var values []any
	for first := true; ; first = false {
		head, err := d.read(5)
		if err != nil {
			return err
		}
		kind, length := head[0], binary.BigEndian.Uint32(head[1:])
		if length > maxRecord || first != (kind == kindHeader) {
			return d.damage("a record is out of place or too long")
		}
		if kind == kindEnd {
			return d.end(length)
		}
		content, err := d.read(int64(length))
		if err != nil {
			return err
		}
		var table store.Table
		switch {
		case kind == kindHeader && json.Unmarshal(content, &d.summary.Header) == nil:
		case kind == kindTable && json.Unmarshal(content, &table) == nil:
			if values = make([]any, len(table.Columns)); sink != nil {
				err = sink.Table(table)
			}
		case kind == kindRow && len(values) > 0 && decodeRow(content, values):
			if d.summary.Rows++; sink != nil {
				err = sink.Row(values)
			}
		default:
			return d.damage("a record is malformed")
		}
		if err != nil {
			return err
		}
	}
}

func (d *decoder) end(length uint32) error {
	want := d.sum.Sum(nil)
	got, err := d.read(int64(length))
	if err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	if _, err = io.ReadFull(d.in, make([]byte, 1)); err == nil {
		return fmt.Errorf("%w: there is more after its end", errDamaged)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// decodeRow reports whether a row has exactly as many values as wanted. Bytes point into it.
func decodeRow(row []byte, values []any) bool {
	for i := range values {
		if len(row) == 0 {
			return false
		}
		kind := row[0]
		switch row = row[1:]; {
		case kind == valueNull:
			values[i] = nil
		case kind == valueInteger && len(row) >= 8:
			values[i], row = int64(binary.BigEndian.Uint64(row)), row[8:]
		case (kind == valueText || kind == valueBytes) && len(row) >= 4 && int(binary.BigEndian.Uint32(row)) <= len(row)-4:
			end := 4 + int(binary.BigEndian.Uint32(row))
			if values[i] = row[4:end]; kind == valueText {
				values[i] = string(row[4:end])
			}
			row = row[end:]
		default:
			return false
		}
	}
	return len(row) == 0
}
