package bridge

import (
	"sync"

	"github.com/coder/websocket"

	"github.com/weft/weft/protocol"
)

const (
	// maxBacklog is how far a browser may fall behind. A topic's sockets share the memory of its messages.
	maxBacklog = 4 << 20
	// maxReason is what a close frame holds.
	maxReason = 123
)

// outbox is what waits to be written to one browser: messages, and after them the close.
type outbox struct {
	wake chan struct{}

	mutex    sync.Mutex
	messages [][]byte
	bytes    int
	closing  *websocket.CloseError
	// answering holds the close back while a message from the browser is on its way.
	answering bool
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

func (o *outbox) change(do func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	do()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) put(text []byte) {
	o.change(func() {
		if o.closing == nil {
			o.append(text)
		}
	})
}

func (o *outbox) append(text []byte) {
	if o.bytes >= maxBacklog {
		o.messages, o.closing = nil, &websocket.CloseError{Code: websocket.StatusTryAgainLater, Reason: "the client reads too slowly, and has missed messages"}
		return
	}
	o.messages, o.bytes = append(o.messages, text), o.bytes+len(text)
}

// end keeps the first reason that it is given.
func (o *outbox) end(code websocket.StatusCode, reason string) {
	o.change(func() {
		if o.closing == nil {
			o.closing = &websocket.CloseError{Code: code, Reason: protocol.Shorten(reason, maxReason)}
		}
	})
}

// answer calls ask unless the socket is closing, and puts its reply, if any, before the close.
func (o *outbox) answer(ask func() (reply []byte)) (asked bool) {
	o.mutex.Lock()
	asked = o.closing == nil
	o.answering = asked
	o.mutex.Unlock()
	if asked {
		reply := ask()
		o.change(func() {
			if o.answering = false; reply != nil {
				o.append(reply)
			}
		})
	}
	return asked
}

// take returns the next message, or else the close, or neither if the caller is to wait for wake.
func (o *outbox) take() ([]byte, *websocket.CloseError) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch {
	case len(o.messages) > 0:
		text := o.messages[0]
		o.messages[0] = nil
		o.messages, o.bytes = o.messages[1:], o.bytes-len(text)
		return text, nil
	case o.answering:
		return nil, nil
	}
	return nil, o.closing
}
