package icm

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/http1"
)

const (
	logBatchSize = 64 << 10
	// logBacklog is how many batches may wait for the disk. Beyond that, lines
	// are dropped and counted, so that a slow disk never stalls requests.
	logBacklog      = 256
	maxLoggedTarget = 4096
	// statusClientLeft is the status that nginx made customary.
	statusClientLeft = 499
)

// accessLog appends batches of lines to a file.
type accessLog struct {
	path         string
	full, unused chan []byte
	flushed      chan struct{}
}

func newAccessLog(path string) *accessLog {
	a := &accessLog{path: path, full: make(chan []byte, logBacklog), unused: make(chan []byte, 8), flushed: make(chan struct{})}
	go a.writeBatches()
	return a
}

// OpenAccessLog opens the file for appending.
func OpenAccessLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
}

func (a *accessLog) writeBatches() {
	failing := false
	for batch := range a.full {
		if batch == nil {
			close(a.flushed)
			return
		}
		// Opening for each batch lets the file be rotated without a signal.
		file, err := OpenAccessLog(a.path)
		if err == nil {
			_, err = file.Write(batch)
			file.Close()
		}
		if err != nil && !failing {
			slog.Error("access log lines are being lost", "error", err)
		}
		failing = err != nil
		select {
		case a.unused <- batch[:0]:
		default:
		}
	}
}

// wait returns when every batch so far is written, and ends the log.
func (a *accessLog) wait() {
	a.full <- nil
	<-a.flushed
}

// logEntry is what an exchange collects for its line.
type logEntry struct {
	start   time.Time
	request []byte // the JSON members known from the head
	status  int
	bytes   int64
}

func (e *logEntry) reset() logEntry { return logEntry{request: e.request[:0]} }

func (e *logEntry) begin(remote []byte, r *http1.Request) {
	e.start = time.Now()
	e.request = appendMember(e.request, "remote", remote)
	e.request = appendMember(e.request, "method", r.Method)
	e.request = appendMember(e.request, "host", r.Host)
	e.request = appendMember(e.request, "target", r.Target)
}

func (e *logEntry) sent(data *gather) {
	const statusAt = len("HTTP/1.1 ")
	if first := data.piece(0); e.bytes == 0 && len(first) >= statusAt+3 {
		for _, digit := range first[statusAt : statusAt+3] {
			e.status = e.status*10 + int(digit-'0')
		}
	}
	e.bytes += int64(data.size)
}

func (e *logEntry) hijacked() {
	if e.status == 0 {
		e.status = http.StatusSwitchingProtocols
	}
}

// appendMember writes bytes outside printable ASCII as \u00XX, so that the line
// is valid JSON and harmless in a terminal whatever the client sent.
func appendMember(line []byte, name string, value []byte) []byte {
	const hex = "0123456789abcdef"
	line = append(append(append(line, `,"`...), name...), `":"`...)
	for _, c := range value[:min(len(value), maxLoggedTarget)] {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			line = append(line, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			line = append(line, c)
		}
	}
	return append(line, '"')
}

// logRefusal logs a connection that was refused before it had a valid request.
func (l *loop) logRefusal(remote []byte, status, bytes int) {
	if l.icm.accessLog != nil {
		var request [96]byte
		l.logRequest(&logEntry{start: time.Now(), request: appendMember(request[:0], "remote", remote), status: status, bytes: int64(bytes)})
	}
}

func (l *loop) logRequest(e *logEntry) {
	if l.icm.accessLog == nil {
		return
	}
	status := e.status
	if status == 0 {
		status = statusClientLeft
	}
	b := e.start.UTC().AppendFormat(append(l.logLines, `{"time":"`...), time.RFC3339Nano)
	b = append(append(b, '"'), e.request...)
	b = strconv.AppendInt(append(b, `,"status":`...), int64(status), 10)
	b = strconv.AppendInt(append(b, `,"bytes":`...), e.bytes, 10)
	b = strconv.AppendInt(append(b, `,"duration_us":`...), time.Since(e.start).Microseconds(), 10)
	b = append(b, "}\n"...)
	if l.logLines = b; len(l.logLines) >= logBatchSize {
		l.flushLog()
	}
}

func (l *loop) flushLog() {
	if len(l.logLines) == 0 {
		return
	}
	log := l.icm.accessLog
	select {
	case log.full <- l.logLines:
	default:
		l.count(counters.LogLinesDropped, int64(bytes.Count(l.logLines, []byte{'\n'})))
		l.logLines = l.logLines[:0]
		return
	}
	select {
	case l.logLines = <-log.unused:
	default:
		l.logLines = nil
	}
}
