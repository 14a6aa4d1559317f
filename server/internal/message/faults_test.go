package message_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/store"
)

// muted is a connection whose writes vanish once it is told, as in a partition.
type muted struct {
	net.Conn
	silent atomic.Bool
}

func (m *muted) Write(p []byte) (int, error) {
	if m.silent.Load() {
		return len(p), nil
	}
	return m.Conn.Write(p)
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	s := start(t)
	var latest atomic.Pointer[muted]
	p := s.dial(client.WithTTL(3*time.Second), client.WithDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
		m := &muted{Conn: socket}
		latest.Store(m)
		return m, err
	}))
	topic := testenv.Must(p.Subscribe(s.ctx, "t"))
	latest.Load().silent.Store(true)
	fails(t, errOf(p.Send(s.ctx, client.ToTopic("t"), []byte("lost"))), "lost", client.ErrMayHaveRun)
	testenv.Must(p.Send(s.ctx, client.ToTopic("t"), []byte("after")))
	s.receive(topic, "(missed)")
	s.receive(topic, "after")
}

// exchange writes a frame and reads the next.
func exchange(t *testing.T, socket net.Conn, reader *protocol.Reader, frame []byte) protocol.Frame {
	t.Helper()
	check(t, socket.SetDeadline(time.Now().Add(testenv.Patience)))
	testenv.Must(socket.Write(frame))
	return testenv.Must(reader.Read())
}

func TestMalformedFramesEndOnlyTheirConnection(t *testing.T) {
	s := start(t)
	bystander := s.dial()
	topic := testenv.Must(bystander.Subscribe(s.ctx, "t"))
	greet := func(file string) (net.Conn, *protocol.Reader) {
		socket := testenv.Must(net.Dial("tcp", s.Addr()))
		t.Cleanup(func() { socket.Close() })
		reader := protocol.NewReader(socket)
		check(t, protocol.Greet(reader, socket, testenv.Must(client.TokenFile(filepath.Join(s.options.Dir, file))()), protocol.Nonce{}))
		return socket, reader
	}
	replyTo := func(socket net.Conn, reader *protocol.Reader, frame []byte) (reply protocol.Reply) {
		check(t, reply.Decode(exchange(t, socket, reader, frame)))
		return reply
	}
	socket, reader := greet(credentials.ClientFile)
	lease := replyTo(socket, reader, (&protocol.Request{Type: protocol.TypeOpenLease, TTL: testenv.Patience}).Append(nil)).Lease
	open := (&protocol.MessageFrame{Type: protocol.TypeOpenMessages, Lease: lease}).Append(nil)
	fails(t, replyTo(socket, reader, open).Err, "connection of their own")
	socket, reader = greet(credentials.AdminFile)
	fails(t, replyTo(socket, reader, open).Err, "with this token", client.ErrForbidden)
	socket, reader = greet(credentials.ClientFile)
	fails(t, replyTo(socket, reader, (&protocol.MessageFrame{Type: protocol.TypeOpenMessages}).Append(nil)).Err, "ended", client.ErrLeaseEnded)

	oversized := make([]byte, protocol.HeaderSize)
	protocol.Header{Type: protocol.TypeSend}.Put(oversized, protocol.MaxMessageFrame+1)
	for part, frame := range map[string][]byte{
		"exceeds the limit":  oversized,
		"unknown frame type": protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeLock}, nil),
		"cannot send":        (&protocol.MessageFrame{Type: protocol.TypeMissed}).Append(nil),
		"stream 0":           (&protocol.MessageFrame{Type: protocol.TypeSubscribe, Name: "t"}).Append(nil),
		"do not match":       (&protocol.MessageFrame{Type: protocol.TypeSend, To: client.ToTopic("t"), Count: 2, Body: []byte{0}}).Append(nil),
	} {
		socket, reader := greet(credentials.ClientFile)
		equal(t, exchange(t, socket, reader, open).Type, protocol.TypeOpened)
		fails(t, replyTo(socket, reader, frame).Err, part, client.ErrInvalid)
	}
	testenv.Must(bystander.Send(s.ctx, client.ToTopic("t"), []byte("well")))
	s.receive(topic, "well")
}

// failingStore cannot write members while it is full.
type failingStore struct {
	*store.Store
	full atomic.Bool
}

func (f *failingStore) ChangeMembers(ctx context.Context, records map[string][]byte) error {
	if f.full.Load() {
		return errors.New("the disk is full")
	}
	return f.Store.ChangeMembers(ctx, records)
}

func TestMembersJoinWhileTheDatabaseFailsAndAreSavedLater(t *testing.T) {
	t.Parallel()
	database := &failingStore{Store: testenv.Must(store.Open(t.Context(), store.Location{Dir: t.TempDir()}))}
	defer database.Close()
	check(t, database.ChangeMembers(t.Context(), map[string][]byte{"damaged": {1, 2, 3}}))
	database.full.Store(true)
	server := testenv.Must(message.Open(t.Context(), message.Options{Storage: database, Lives: func(protocol.LeaseID) bool { return true },
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}))
	defer server.Close()
	near, far := net.Pipe()
	served := background(func() ([]byte, error) {
		return nil, server.ServeConnection(far, far, message.Peer{Scopes: protocol.TokenScopes{protocol.MayCall}})
	})
	defer func() { near.Close(); <-served }()
	reader := protocol.NewReader(near)
	equal(t, testenv.Must(reader.Read()).Type, protocol.TypeOpened)
	join := protocol.MessageFrame{Type: protocol.TypeJoin, Stream: 1, Member: &client.Member{Kind: protocol.KindClient, Name: "m"}}
	equal(t, exchange(t, near, reader, join.Append(nil)).Type, protocol.TypeAccepted)
	equal(t, names(server.Members()), "[m]")
	database.full.Store(false)
	testenv.Eventually(t, "the list to be saved", func() bool {
		saved := testenv.Must(database.Members(t.Context()))
		return len(saved) == 1 && saved["m"] != nil
	})
}
