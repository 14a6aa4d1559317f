package bridge

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/coder/websocket"
)

func TestBacklogIsBounded(t *testing.T) {
	o, quarter := newOutbox(), make([]byte, maxBacklog/4)
	for range 3 { // what was taken no longer counts
		for range 4 {
			o.put(quarter)
		}
		for range 4 {
			if text, _ := o.take(); text == nil {
				t.Fatal("a message within the limit is missing")
			}
		}
	}
	for range 6 {
		o.put(quarter)
	}
	if text, closing := o.take(); text != nil || closing.Code != websocket.StatusTryAgainLater {
		t.Errorf("past the limit: %d bytes, %v", len(text), closing)
	}
}

func TestReplyUnderWayComesBeforeTheClose(t *testing.T) {
	o := newOutbox()
	o.answer(func() []byte {
		o.end(websocket.StatusGoingAway, strings.Repeat("é", maxReason))
		if _, closing := o.take(); closing != nil {
			t.Error("the close did not wait")
		}
		return []byte("reply")
	})
	reply, _ := o.take()
	_, closing := o.take()
	if string(reply) != "reply" || len(closing.Reason) > maxReason || !utf8.ValidString(closing.Reason) || o.answer(nil) {
		t.Errorf("got %q, %v", reply, closing)
	}
}
