package bridge

import (
	"context"
	"errors"
	"log"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
)

const (
	// patience bounds the writing of a message to a browser, and the delivery of one from it.
	patience = 30 * time.Second
	// pingInterval keeps proxies from closing a quiet socket.
	pingInterval = 25 * time.Second
	// silenceLimit ends the socket of a browser that sends nothing after a ping. It allows for a slow delivery, during which nothing is read.
	silenceLimit = 2 * patience
)

// socket is one browser's connection.
type socket struct {
	Route
	client *client.Client
	feed   *feed
	out    *outbox
	heard  atomic.Pointer[time.Time]

	life context.Context // its end cuts the connection, without a close frame
	cut  context.CancelFunc
	left chan struct{}
}

func newSocket(route Route) *socket {
	s := &socket{Route: route, out: newOutbox(), left: make(chan struct{})}
	s.life, s.cut = context.WithCancel(context.Background())
	return s
}

// serve returns when the connection has ended. ctx names the user.
func (s *socket) serve(ctx context.Context, conn *websocket.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(s.life, cancel)
	read := make(chan struct{})
	go func() {
		defer close(read)
		s.read(ctx, conn)
	}()
	s.write(conn)
	s.cut()
	_ = conn.CloseNow() // fails if it is closed
	<-read
}

func (s *socket) write(conn *websocket.Conn) {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for {
		switch text, closing := s.out.take(); {
		case closing != nil:
			_ = conn.Close(closing.Code, closing.Reason) // fails if the browser has left
			return
		case text != nil:
			ctx, cancel := context.WithTimeout(s.life, patience)
			err := conn.Write(ctx, websocket.MessageText, text)
			if cancel(); err != nil {
				return
			}
			continue
		}
		select {
		case <-s.out.wake:
		case <-pings.C:
			go s.ping(conn)
		case <-s.life.Done():
			return
		}
	}
}

func (s *socket) ping(conn *websocket.Conn) {
	ctx, cancel := context.WithTimeout(s.life, silenceLimit)
	defer cancel()
	if sent := time.Now(); conn.Ping(ctx) == nil {
		s.heard.Store(new(time.Now()))
	} else if heard := s.heard.Load(); heard == nil || heard.Before(sent) {
		s.cut()
	}
}

// read delivers one message after another, which keeps their order and holds a fast browser back.
func (s *socket) read(ctx context.Context, conn *websocket.Conn) {
	for open := true; open; {
		kind, text, err := conn.Read(ctx)
		if errors.Is(err, websocket.ErrMessageTooBig) {
			s.out.end(websocket.StatusMessageTooBig, "the message is too large")
			return
		} else if err != nil {
			s.cut()
			return
		}
		open = s.out.answer(func() []byte { return s.deliver(ctx, kind, text) })
		s.heard.Store(new(time.Now()))
	}
}

// deliver returns the daemon's reply, if the route asks for one.
func (s *socket) deliver(ctx context.Context, kind websocket.MessageType, text []byte) (reply []byte) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch message, err := pcp.Parse(text); {
	case s.Publish == "" && s.Daemon == "":
		s.out.end(websocket.StatusPolicyViolation, "this socket takes no messages")
	case kind != websocket.MessageText:
		s.out.end(websocket.StatusUnsupportedData, "send PCP in text frames")
	case err != nil:
		s.out.end(websocket.StatusInvalidFramePayloadData, err.Error())
	default:
		if reply, err = s.forward(ctx, message); err != nil && s.life.Err() == nil {
			s.out.end(s.explain(err))
		}
	}
	return reply
}

func (s *socket) forward(ctx context.Context, message pcp.Message) (reply []byte, err error) {
	switch {
	case s.Ask:
		if message, err = s.client.Daemons().Daemon(s.Daemon).Ask(ctx, message); err != nil {
			return nil, err
		}
		return message.Marshal()
	case s.Daemon != "":
		_, err = s.client.Daemons().Daemon(s.Daemon).Send(ctx, message)
		return nil, err
	}
	text, err := message.Marshal()
	if err == nil {
		_, err = s.client.Send(ctx, client.ToTopic(s.Publish), text)
	}
	return nil, err
}

// explain keeps the text of an error, which may hold internals, from the browser.
func (s *socket) explain(err error) (websocket.StatusCode, string) {
	switch {
	case errors.Is(err, client.ErrDaemonUnknown), errors.Is(err, client.ErrDaemonStopping):
		return websocket.StatusPolicyViolation, "the daemon has stopped"
	case errors.Is(err, client.ErrDaemonTooLarge):
		return websocket.StatusMessageTooBig, "the message is too large"
	case errors.Is(err, client.ErrMailboxFull):
		return websocket.StatusTryAgainLater, "the daemon's mailbox is full"
	case errors.Is(err, client.ErrDaemonFailed):
		return websocket.StatusInternalError, "the daemon has failed on the message"
	}
	log.Printf("weft: the bridge cannot deliver to %q: %q", s.Daemon+s.Publish, err)
	if errors.Is(err, client.ErrMayHaveRun) {
		return websocket.StatusTryAgainLater, "no answer came; the message may have been delivered"
	}
	return websocket.StatusTryAgainLater, "the message could not be delivered"
}
