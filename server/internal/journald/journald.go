// Package journald writes lines to systemd's journal.
//
// systemd connects a service's output to the journal by a stream, and names that in
// $JOURNAL_STREAM. A stream takes a priority for each line, but no fields. Those need the
// native protocol: a datagram to the socket that lies beside the stream's.
package journald

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/logline"
)

const (
	// EnvStream holds the device and inode of the stream.
	EnvStream = "JOURNAL_STREAM"

	nativeSocket = "socket"
	maxFieldName = 64
	// maxStreamLine is below journald's LineMax, where it would begin a line that has no priority of ours.
	maxStreamLine = 32 << 10
)

// Source is the process that wrote a line.
type Source struct {
	Process, App, Instance string
	PID                    int
}

// Journal is not safe for concurrent use.
type Journal struct {
	stream io.Writer
	native *net.UnixAddr // nil if the stream's other end has no name
	socket net.Conn      // nil until it is needed, and after a failure
	buffer []byte
}

// Open returns nil unless w is the journal's stream. The variable alone proves
// nothing: a shell that a service started inherits it, whatever its output is.
func Open(w io.Writer) *Journal {
	file, isFile := w.(*os.File)
	if !isFile {
		return nil
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return nil
	}
	var journal *Journal
	_ = raw.Control(func(fd uintptr) { // a closed file is no journal
		var status unix.Stat_t
		if unix.Fstat(int(fd), &status) != nil || os.Getenv(EnvStream) != fmt.Sprintf("%d:%d", status.Dev, status.Ino) {
			return
		}
		journal = &Journal{stream: w}
		peer, _ := unix.Getpeername(int(fd)) // nil if it has none
		if named, ok := peer.(*unix.SockaddrUnix); ok && filepath.IsAbs(named.Name) {
			journal.native = &net.UnixAddr{Net: "unixgram", Name: filepath.Join(filepath.Dir(named.Name), nativeSocket)}
		}
	})
	return journal
}

// Write makes one entry of a line, without the line's own time. It waits for a journal that is behind.
func (j *Journal) Write(from Source, line string) {
	record := logline.Parse(line)
	if j.buffer = appendEntry(j.buffer[:0], from, record); !j.send(j.buffer) {
		j.buffer = appendLines(j.buffer[:0], from, record)
		_, _ = j.stream.Write(j.buffer) // there is nowhere to say so
	}
}

func (j *Journal) send(entry []byte) bool {
	if j.socket == nil {
		if j.native == nil {
			return false
		}
		socket, err := net.DialUnix(j.native.Net, nil, j.native)
		if err != nil {
			return false
		}
		j.socket = socket
	}
	_, err := j.socket.Write(entry)
	if err != nil {
		j.socket.Close()
		j.socket = nil
	}
	return err == nil
}

// lineEnds escapes what would end a line of the stream.
var lineEnds = strings.NewReplacer("\x00", `\x00`, "\n", `\n`, "\r", `\r`)

func appendLines(dst []byte, from Source, record logline.Record) []byte {
	text := lineEnds.Replace(record.Summary)
	for first := true; first || text != ""; first = false {
		part := text[:min(len(text), maxStreamLine)]
		dst, text = fmt.Appendf(dst, "<%d>[%s] %s\n", logline.Priority(record.Level), from.Process, part), text[len(part):]
	}
	return dst
}

func appendEntry(dst []byte, from Source, record logline.Record) []byte {
	dst = appendField(dst, "MESSAGE", "["+from.Process+"] "+record.Summary)
	dst = appendField(dst, "PRIORITY", strconv.Itoa(logline.Priority(record.Level)))
	dst = appendField(dst, "SYSLOG_IDENTIFIER", "weft")
	dst = appendField(dst, "WEFT_PROCESS", from.Process)
	dst = appendField(dst, "WEFT_PID", strconv.Itoa(from.PID))
	if from.App != "" {
		dst = appendField(dst, "WEFT_APP", from.App)
	}
	if from.Instance != "" {
		dst = appendField(dst, "WEFT_INSTANCE", from.Instance)
	}
	for _, a := range record.Attributes {
		dst = appendField(dst, fieldName(a.Key), a.Value)
	}
	return dst
}

// fieldName has a prefix, so that no attribute can pose as one of the journal's fields or of ours.
func fieldName(key string) string {
	name := "ATTR_" + strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z':
			return r - 'a' + 'A'
		case 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
			return r
		}
		return '_'
	}, key)
	return name[:min(len(name), maxFieldName)]
}

func appendField(dst []byte, name, value string) []byte {
	if dst = append(dst, name...); strings.Contains(value, "\n") {
		dst = binary.LittleEndian.AppendUint64(append(dst, '\n'), uint64(len(value)))
	} else {
		dst = append(dst, '=')
	}
	return append(append(dst, value...), '\n')
}
