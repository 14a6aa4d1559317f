// Package memberlink is how the members of a cluster know and reach each other: over mutual
// TLS, on the port of central services.
package memberlink

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/server/internal/statedir"
)

// IdentityName is the file that makes a state directory a member's.
const IdentityName = "member.json"

// Format is the version of all that members store and say to each other.
const Format = 1

// Member is one set of central services in a cluster.
type Member struct {
	ID      string `json:"id"`   // random, so that no new member can pass for a lost one
	Name    string `json:"name"` // of its host
	Address string `json:"address"`
}

// NewMember returns a member on this host.
func NewMember(address string) Member {
	name, _ := os.Hostname() // the name is only shown
	return Member{ID: strings.ToLower(rand.Text()[:10]), Name: name, Address: address}
}

func (m Member) String() string { return m.ID + " at " + m.Address }

// Text holds the whole member, for ParseMember.
func (m Member) Text() string { return m.ID + " " + m.Address + " " + m.Name }

// ParseMember reads a Text.
func ParseMember(text string) (m Member) {
	m.ID, text, _ = strings.Cut(text, " ")
	m.Address, m.Name, _ = strings.Cut(text, " ")
	return m
}

// Identity is the content of IdentityName.
type Identity struct {
	Format int    `json:"format"`
	System string `json:"system"`
	Key    []byte `json:"key"` // the secret that all members share
	Self   Member `json:"self"`
	// Contacts are the members that there were when this one joined.
	Contacts []Member `json:"contacts,omitempty"`
	// Barred is why this member may never take part again.
	Barred string `json:"barred,omitzero"`
}

// NewIdentity returns that of the first member of a new cluster.
func NewIdentity(system, address string) Identity {
	key := make([]byte, ed25519.SeedSize)
	rand.Read(key)
	return Identity{Format: Format, System: system, Key: key, Self: NewMember(address)}
}

// Derive returns a secret of the cluster for one purpose.
func (i Identity) Derive(purpose string) [sha256.Size]byte {
	return sha256.Sum256([]byte(purpose + " " + hex.EncodeToString(i.Key)))
}

// Load returns the identity in a state directory, or nil if that is no member's.
func Load(dir string) (*Identity, error) {
	path := filepath.Join(dir, IdentityName)
	content, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	identity := new(Identity)
	if err == nil {
		err = json.Unmarshal(content, identity)
	}
	switch {
	case err != nil:
	case identity.Format > Format:
		return nil, fmt.Errorf("%s has format version %d and this Weft reads version %d; upgrade it", path, identity.Format, Format)
	case len(identity.Key) != ed25519.SeedSize || !filepath.IsLocal(identity.Self.ID):
		err = errors.New("it lacks the cluster's key or the member's ID")
	default:
		return identity, nil
	}
	return nil, fmt.Errorf("cannot read %s: %w; %s", path, err, Rebuild("MEMBER"))
}

// Save writes the identity into a state directory, in one step.
func (i Identity) Save(dir string) error {
	content, _ := json.MarshalIndent(i, "", "  ") // plain data
	return statedir.WriteFile(filepath.Join(dir, IdentityName), append(content, '\n'))
}

// Rebuild tells an operator how to replace a member that cannot go on.
func Rebuild(member string) string {
	return "to rebuild this member from the others, run weft cluster remove " + member + ", and start it with --join on an empty state directory"
}
