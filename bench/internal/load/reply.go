package load

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// maxHead bounds the head of a reply.
const maxHead = 16 << 10

var (
	lineEnd       = []byte("\r\n")
	headEnd       = []byte("\r\n\r\n")
	statusOK      = []byte("HTTP/1.1 200 ")
	statusRefused = []byte("HTTP/1.1 503 ")
	contentLength = []byte("content-length:")
	closing       = []byte("connection: close")

	errLongHead  = errors.New("a reply's head is too long")
	errNoLength  = errors.New("a reply has no Content-Length")
	errWrongBody = errors.New("a reply has the wrong body")
	errSurplus   = errors.New("bytes after the end of a reply")
)

// replyParser checks one reply after another: status 200 and the expected body, or a refusal where one may come.
type replyParser struct {
	partial  []byte // a head that spans reads
	bodyLeft int    // 0 while in the head
	// refusal marks a 503, and last one after which the server closes the connection.
	refusal, last bool
}

// feed takes the next bytes from the socket and reports whether they complete the reply.
func (p *replyParser) feed(data []byte, want *Workload) (done bool, err error) {
	if p.bodyLeft > 0 {
		return p.takeBody(data, want.Body)
	}
	if len(p.partial) > 0 {
		data = append(p.partial, data...)
	}
	end := bytes.Index(data[:min(len(data), maxHead)], headEnd)
	if end < 0 {
		if len(data) >= maxHead {
			return false, errLongHead
		}
		p.partial = append(p.partial[:0], data...)
		return false, nil
	}
	if p.bodyLeft, err = p.checkHead(data[:end], want); err != nil {
		return false, err
	}
	p.partial = p.partial[:0]
	return p.takeBody(data[end+len(headEnd):], want.Body)
}

// takeBody counts the next bytes of the body, and compares them if one is wanted.
func (p *replyParser) takeBody(data []byte, want string) (done bool, err error) {
	if len(data) > p.bodyLeft {
		return false, errSurplus
	}
	if want != "" && !p.refusal && string(data) != want[len(want)-p.bodyLeft:][:len(data)] {
		return false, errWrongBody
	}
	p.bodyLeft -= len(data)
	return p.bodyLeft == 0, nil
}

func (p *replyParser) checkHead(head []byte, want *Workload) (length int, err error) {
	line, rest, _ := bytes.Cut(head, lineEnd)
	p.refusal, p.last = want.GiveUp > 0 && bytes.HasPrefix(line, statusRefused), false
	if !p.refusal && !bytes.HasPrefix(line, statusOK) {
		return 0, fmt.Errorf("status line %.60q", line)
	}
	// Only a refusal is read on past its length.
	for length = -1; len(rest) > 0 && (length < 0 || p.refusal); {
		line, rest, _ = bytes.Cut(rest, lineEnd)
		p.last = p.last || p.refusal && bytes.EqualFold(line, closing)
		if len(line) < len(contentLength) || !bytes.EqualFold(line[:len(contentLength)], contentLength) {
			continue
		}
		value := bytes.TrimSpace(line[len(contentLength):])
		if length, err = strconv.Atoi(string(value)); err != nil || !p.refusal && length != want.ReplyLength {
			return 0, fmt.Errorf("a Content-Length of %.20q, not %d", value, want.ReplyLength)
		}
	}
	if length < 0 {
		return 0, errNoLength
	}
	return length, nil
}
