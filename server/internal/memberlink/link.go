package memberlink

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A connection between members is the preamble and then TLS, in which both sides prove that they have the
// cluster's key. The caller sends a Hello and gets an Answer, each as 2 bytes of length and JSON.
// As a frame the preamble would be far too long, so no client sends it.
const preamble = "WEFT"

// Timeout bounds the opening of a connection.
const Timeout = 10 * time.Second

// Purpose says what follows the Answer.
type Purpose string

// The purposes. Nothing follows the last two.
const (
	Raft    Purpose = "raft"
	Client  Purpose = "client" // a client's connection, passed on to the leader
	Admin   Purpose = "admin"  // the same for the admin port
	Enrol   Purpose = "enrol"
	Enquire Purpose = "enquire"
)

// Hello opens a connection.
type Hello struct {
	Format  int     `json:"format"`
	Purpose Purpose `json:"purpose"`
	From    Member  `json:"from"`
	To      string  `json:"to,omitzero"` // an ID, or empty for whoever is there
	// Local and Remote are the ends of a TCP connection that is passed on.
	Local  string `json:"local,omitzero"`
	Remote string `json:"remote,omitzero"`
}

// Answer accepts a Hello, unless it has a Refusal.
type Answer struct {
	Refusal string `json:"refusal,omitzero"`
	Version string `json:"version,omitzero"` // of its weft binary
	Leader  Member `json:"leader,omitzero"`
	// Unwanted is the leader's word that the caller is no member, and why.
	Unwanted string `json:"unwanted,omitzero"`
}

// ErrOtherCluster is the error of a peer that lacks the key.
var ErrOtherCluster = errors.New("it is a member of another cluster")

// Link opens and accepts the connections of one member.
type Link struct {
	Self Member
	tls  *tls.Config
}

// New returns the link of a member.
func New(identity Identity) (*Link, error) {
	seed := identity.Derive("mutual TLS")
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &Link{Self: identity.Self, tls: &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, //nolint:gosec // the key is pinned below
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
				return ErrOtherCluster
			}
			return nil
		},
	}}, nil
}

// Conn is a connection between members.
type Conn struct{ *tls.Conn }

// Close does not wait for a peer that reads nothing, as that of TLS would.
func (c Conn) Close() error { return c.NetConn().Close() }

// Dial opens a connection. A refusal is an error.
func (l *Link) Dial(ctx context.Context, to Member, hello Hello) (_ Conn, answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return Conn{}, answer, err
	}
	conn, keep := Conn{tls.Client(socket, l.tls)}, context.AfterFunc(ctx, func() { socket.Close() })
	hello.Format, hello.From, hello.To = Format, l.Self, to.ID
	if _, err = io.WriteString(socket, preamble); err == nil {
		err = send(conn, hello)
	}
	if err == nil {
		err = receive(conn, &answer)
	}
	if !keep() {
		err = ctx.Err()
	} else if answer.Refusal != "" {
		err = errors.New(answer.Refusal)
	}
	if err != nil {
		socket.Close()
		return Conn{}, answer, fmt.Errorf("%s: %w", to.Address, err)
	}
	return conn, answer, nil
}

// Ask is Dial for a purpose with nothing after the Answer.
func (l *Link) Ask(ctx context.Context, to Member, purpose Purpose) (Answer, error) {
	conn, answer, err := l.Dial(ctx, to, Hello{Purpose: purpose})
	if err == nil {
		conn.Close()
	}
	return answer, err
}

// IsMember waits for a new connection's first bytes, and leaves them unread.
func IsMember(socket net.Conn) (is bool, err error) {
	file, ok := socket.(syscall.Conn)
	if !ok {
		return false, nil
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return false, err
	}
	if err := socket.SetReadDeadline(time.Now().Add(Timeout)); err != nil {
		return false, err
	}
	var first [len(preamble)]byte
	var n int
	var peekErr error
	err = raw.Read(func(fd uintptr) bool {
		if n, _, peekErr = unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK); peekErr != nil {
			return !errors.Is(peekErr, unix.EAGAIN)
		}
		return n == 0 || n == len(first) || !strings.HasPrefix(preamble, string(first[:n]))
	})
	if err == nil && n == 0 {
		err = io.EOF
	}
	return string(first[:]) == preamble, errors.Join(err, peekErr, socket.SetReadDeadline(time.Time{}))
}

// Accept reads the Hello on a connection that IsMember. Unless it fails, the caller must Reply.
func (l *Link) Accept(socket net.Conn) (conn Conn, hello Hello, err error) {
	conn = Conn{tls.Server(socket, l.tls)}
	if err = socket.SetDeadline(time.Now().Add(Timeout)); err == nil {
		_, err = io.CopyN(io.Discard, socket, int64(len(preamble)))
	}
	if err == nil {
		err = receive(conn, &hello)
	}
	switch {
	case err != nil:
		return conn, hello, err
	case hello.Format > Format:
		err = fmt.Errorf("member %s needs format version %d, and the weft binary at %s speaks %d; upgrade that", hello.From, hello.Format, l.Self.Address, Format)
	case hello.To != "" && hello.To != l.Self.ID:
		err = fmt.Errorf("member %s is there now, not %s", l.Self.ID, hello.To)
	default:
		return conn, hello, nil
	}
	return conn, hello, errors.Join(err, conn.Reply(Answer{Refusal: err.Error()}))
}

// Reply answers the Hello.
func (c Conn) Reply(answer Answer) error {
	if err := send(c, answer); err != nil {
		return err
	}
	return c.SetDeadline(time.Time{})
}

func send[T Hello | Answer](to io.Writer, message T) error {
	text, _ := json.Marshal(message) // plain data
	_, err := to.Write(append(binary.LittleEndian.AppendUint16(nil, uint16(len(text))), text...))
	return err
}

func receive[T Hello | Answer](from io.Reader, message *T) error {
	var length uint16
	if err := binary.Read(from, binary.LittleEndian, &length); err != nil {
		return err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(from, text); err != nil {
		return err
	}
	return json.Unmarshal(text, message)
}
