package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/internal/wire"
)

// Frames of a connection itself, all on stream 0.
const (
	TypeHello     Type = 0x01
	TypeChallenge Type = 0x02
	TypeProof     Type = 0x03
	TypeWelcome   Type = 0x04
	TypeFatal     Type = 0x05 // a Reply with Err; the sender then closes the connection
)

// Version is the protocol version that this package speaks.
const Version = 1

const maxHandshakePayload = 1024

var magic = [4]byte{'W', 'E', 'F', 'T'}

// Nonce makes one handshake unlike every other. It must be random.
type Nonce [16]byte

// handshake holds the fields of the four frames and the payloads that the proofs cover.
type handshake struct {
	reader *Reader
	writer io.Writer

	magic                    [4]byte
	oldest, newest, version  uint32
	name                     string
	clientNonce, serverNonce Nonce
	proof                    [sha256.Size]byte
	transcript               []byte

	// Earlier releases send neither.
	follows bool // the client takes TypeCluster frames
	cluster Cluster
}

func (h *handshake) code(c *wire.Codec, kind Type) {
	switch kind {
	case TypeHello:
		wire.Fixed(c, h.magic[:])
		wire.Number(c, &h.oldest)
		wire.Number(c, &h.newest)
		wire.Fixed(c, h.clientNonce[:])
		if wire.Text(c, &h.name); hasMore(c, h.follows) {
			wire.Bool(c, &h.follows)
		}
	case TypeChallenge:
		wire.Number(c, &h.version)
		wire.Fixed(c, h.serverNonce[:])
	default:
		if wire.Fixed(c, h.proof[:]); kind == TypeWelcome && h.follows && hasMore(c, len(h.cluster.Members) > 0) {
			h.cluster.code(c)
		}
	}
}

// hasMore reports whether an optional field is there to read, or to write.
func hasMore(c *wire.Codec, toWrite bool) bool {
	if c.Reading {
		return c.Err == nil && len(c.Buf) > 0
	}
	return toWrite
}

func (h *handshake) send(kind Type) error {
	var c wire.Codec
	h.code(&c, kind)
	h.transcript = append(h.transcript, c.Buf...)
	_, err := h.writer.Write(AppendFrame(nil, Header{Type: kind}, c.Buf))
	return err
}

// receive ignores bytes after the last field, which a later version may add.
func (h *handshake) receive(kind Type) error {
	frame, err := h.reader.Read()
	if _, tooLarge := errors.AsType[*FrameTooLargeError](err); !tooLarge && err != nil {
		return err
	}
	if fatal := new(Reply); frame.Type == TypeFatal && fatal.Decode(frame) == nil {
		return fatal.Err
	}
	c := wire.Codec{Buf: frame.Payload, Reading: true}
	if h.code(&c, kind); frame.Type != kind || c.Err != nil || h.magic != magic {
		return Errorf(CodeInvalid, "the peer does not speak Weft's frame protocol; check the port, and whether it uses TLS")
	}
	h.transcript = append(h.transcript, frame.Payload...)
	return nil
}

// sign covers the name of the side and the payloads of hello and challenge.
func sign(side string, secret [32]byte, transcript []byte) [sha256.Size]byte {
	mac := hmac.New(sha256.New, secret[:])
	mac.Write([]byte(side))
	mac.Write(transcript)
	return [sha256.Size]byte(mac.Sum(nil))
}

// mask hides a client's key in its proof, or uncovers it.
func (h *handshake) mask(key [32]byte, v Verifier) [32]byte {
	pad := sign("client", v.Client, h.transcript)
	subtle.XORBytes(key[:], key[:], pad[:])
	return key
}

// Greet is the client's side of the handshake. As in SCRAM (RFC 5802), the client
// proves that it has the secret, the server that it has the Verifier, and neither is sent.
func Greet(r *Reader, w io.Writer, token Token, nonce Nonce) error {
	return (&handshake{reader: r, writer: w}).greet(token, nonce)
}

// GreetCluster is Greet that asks for the members of central services. TypeCluster frames then tell of changes.
func GreetCluster(r *Reader, w io.Writer, token Token, nonce Nonce) (Cluster, error) {
	h := handshake{reader: r, writer: w, follows: true}
	err := h.greet(token, nonce)
	return h.cluster, err
}

func (h *handshake) greet(token Token, nonce Nonce) error {
	h.magic, h.oldest, h.newest, h.name, h.clientNonce = magic, Version, Version, token.Name, nonce
	if err := h.send(TypeHello); err != nil {
		return err
	}
	if err := h.receive(TypeChallenge); err != nil {
		return err
	}
	if h.version != Version {
		return versionError(Version, Version, h.version)
	}
	verifier := token.Verifier()
	want := sign("server", verifier.Server, h.transcript)
	h.proof = h.mask(token.clientKey(), verifier)
	if err := h.send(TypeProof); err != nil {
		return err
	}
	if err := h.receive(TypeWelcome); err != nil {
		return err
	}
	if !hmac.Equal(h.proof[:], want[:]) {
		return Errorf(CodeUnauthorized, "the server could not prove that it knows the token")
	}
	h.reader.limit = MaxPayload
	return nil
}

// Candidate is one of the secrets that go with a token's name. Rotation makes several.
type Candidate struct {
	Verifier Verifier
	Refusal  error // if not nil, the answer to a client that proves this secret
}

// Admit is the server's side of the handshake. It returns the name of the client's
// token, and which of the candidates from lookup it proved. If the error is an *Error,
// the caller sends it in a TypeFatal frame.
func Admit(r *Reader, w io.Writer, nonce Nonce, lookup func(name string) []Candidate) (name string, proved int, err error) {
	return AdmitCluster(r, w, nonce, lookup, nil)
}

// AdmitCluster is Admit for central services. It calls describe for a client that has proved its token with GreetCluster.
func AdmitCluster(r *Reader, w io.Writer, nonce Nonce, lookup func(name string) []Candidate, describe func() Cluster) (name string, proved int, err error) {
	h := handshake{reader: r, writer: w, version: Version, serverNonce: nonce}
	if err := h.receive(TypeHello); err != nil {
		return "", 0, err
	}
	if h.oldest > Version || h.newest < Version {
		return "", 0, versionError(h.oldest, h.newest, Version)
	}
	if err := h.send(TypeChallenge); err != nil {
		return "", 0, err
	}
	covered := len(h.transcript)
	if err := h.receive(TypeProof); err != nil {
		return "", 0, err
	}
	h.transcript = h.transcript[:covered]
	for i, candidate := range lookup(h.name) {
		key := h.mask(h.proof, candidate.Verifier)
		if digest := sha256.Sum256(key[:]); !hmac.Equal(digest[:], candidate.Verifier.Client[:]) {
			continue
		}
		if candidate.Refusal != nil {
			return "", 0, candidate.Refusal
		}
		if h.follows && describe != nil {
			h.cluster = describe()
		}
		h.proof = sign("server", candidate.Verifier.Server, h.transcript)
		if err := h.send(TypeWelcome); err != nil {
			return "", 0, fmt.Errorf("cannot finish the handshake: %w", err)
		}
		r.limit = MaxPayload
		return h.name, i, nil
	}
	return "", 0, Errorf(CodeUnauthorized, "the token is not valid for this system, or has been revoked")
}
