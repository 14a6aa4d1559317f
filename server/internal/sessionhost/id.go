package sessionhost

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/weft/weft/protocol"
)

// An ID is 96 random bits of selector and 192 of secret, in URL-safe base64.
const (
	idBytes       = protocol.SessionIDLength / 4 * 3
	selectorBytes = protocol.SessionSelectorLength / 4 * 3
)

// id is a session's ID, with the hashes of it that are all that central services see. The zero id is none.
type id struct {
	random [idBytes]byte
	key    protocol.SessionKey
	digest [32]byte
}

func idOf(random [idBytes]byte) id {
	selector := sha256.Sum256(random[:selectorBytes])
	return id{random, protocol.SessionKey(max(binary.BigEndian.Uint64(selector[:])>>1, 1)), sha256.Sum256(random[:])}
}

func newID() id {
	var random [idBytes]byte
	rand.Read(random[:])
	return idOf(random)
}

// renewed returns an ID with the same key and a new secret.
func (i id) renewed() id {
	rand.Read(i.random[selectorBytes:])
	return idOf(i.random)
}

// parseID returns the zero id for anything malformed.
func parseID(text string) id {
	var random [idBytes]byte
	var copied [protocol.SessionIDLength]byte
	if len(text) != len(copied) {
		return id{}
	}
	copy(copied[:], text)
	if n, err := base64.RawURLEncoding.Decode(random[:], copied[:]); err != nil || n != idBytes {
		return id{}
	}
	return idOf(random)
}

func (i id) text() string { return base64.RawURLEncoding.EncodeToString(i.random[:]) }
