package bridge

import (
	"context"
	"errors"
	"sync"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
)

var errMissed = errors.New("messages were missed")

// feed is the one subscription that a topic's sockets share. It never waits for any of them, so no browser can slow a publisher.
type feed struct {
	opened chan struct{}
	err    error // why it did not open
	cancel context.CancelFunc

	mutex    sync.Mutex
	outboxes map[*outbox]struct{}
	ended    bool
}

func startFeed(c *client.Client, topic string, first *outbox) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{opened: make(chan struct{}), cancel: cancel, outboxes: map[*outbox]struct{}{first: {}}}
	go func() {
		subscription, err := c.Subscribe(ctx, topic)
		f.err = err
		if close(f.opened); err == nil {
			_ = subscription.Each(ctx, f.spread) // whatever ends it leaves a gap
			subscription.Close()
		}
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.ended = true
		for o := range f.outboxes {
			o.end(websocket.StatusTryAgainLater, "messages of the topic were missed; connect again")
		}
	}()
	return f
}

func (f *feed) spread(m *client.Message) error {
	if m.Missed {
		return errMissed
	}
	if m.WantsReply() {
		_ = m.Decline() // if this fails, so has the request
	}
	text := pcp.Enclose(m.Data)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for o := range f.outboxes {
		o.put(text)
	}
	return nil
}

// add reports false if the feed has ended.
func (f *feed) add(o *outbox) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !f.ended {
		f.outboxes[o] = struct{}{}
	}
	return !f.ended
}

// remove ends the feed with its last outbox.
func (f *feed) remove(o *outbox) (wasLast bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if delete(f.outboxes, o); len(f.outboxes) == 0 {
		f.cancel()
	}
	return len(f.outboxes) == 0
}
