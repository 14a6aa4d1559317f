package load

import (
	"strings"
	"testing"
)

const goodReply = "HTTP/1.1 200 OK\r\nDate: today\r\ncontent-LENGTH:  5\r\n\r\nhello"

// parse feeds a reply in two parts, from a buffer that is overwritten in between.
func parse(p *replyParser, reply string, cut int) (done bool, err error) {
	for _, part := range []string{reply[:cut], reply[cut:]} {
		if part == "" || err != nil {
			continue
		}
		if done {
			return false, errSurplus
		}
		buffer := []byte(part)
		done, err = p.feed(buffer, &Workload{ReplyLength: 5, Body: "hello"})
		clear(buffer)
	}
	return done, err
}

func TestRepliesCutAnywhere(t *testing.T) {
	var p replyParser
	for cut := range len(goodReply) {
		if done, err := parse(&p, goodReply, cut); !done || err != nil {
			t.Fatalf("cut at %d: %v, %v", cut, done, err)
		}
	}
}

func TestWrongReplies(t *testing.T) {
	for reply, want := range map[string]string{
		strings.Replace(goodReply, "200 OK", "502 Bad Gateway", 1):   "502 Bad Gateway",
		strings.Replace(goodReply, " 5", " 4", 1):                    "not 5",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n": errNoLength.Error(),
		strings.Replace(goodReply, "hello", "jello", 1):              errWrongBody.Error(),
		goodReply + "H":              errSurplus.Error(),
		strings.Repeat("x", maxHead): errLongHead.Error(),
	} {
		if done, err := parse(new(replyParser), reply, 10); done || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, %v; want %q", reply, done, err, want)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(goodReply, uint(17))
	f.Fuzz(func(t *testing.T, reply string, cut uint) {
		whole, wholeErr := parse(new(replyParser), reply, 0)
		parts, partsErr := parse(new(replyParser), reply, int(cut%uint(len(reply)+1)))
		if whole != parts || (wholeErr == nil) != (partsErr == nil) {
			t.Errorf("whole: %v, %v; in parts: %v, %v", whole, wholeErr, parts, partsErr)
		}
	})
}
