// Package credentials has the files that hold the first tokens and the certificate of
// central services, the tokens of workers, and the keys that check any token.
package credentials

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/statedir"
)

// Files in the state directory.
const (
	AdminFile       = "admin.token"
	ClientFile      = "client.token"
	CertificateFile = "central.pem"
)

// BuiltIn has the scopes of the tokens that are kept in files, by their names.
var BuiltIn = map[string]protocol.TokenScopes{"admin": {protocol.MayAdminister}, "client": {protocol.MayCall, protocol.MayLock}}

// FileFor returns the file with the lesser of those tokens that has a scope.
func FileFor(need protocol.TokenScope) string {
	if BuiltIn["client"].Allow(need) {
		return ClientFile
	}
	return AdminFile
}

// Set is the credentials in a state directory.
type Set struct {
	Admin, Client protocol.Token
	Certificate   *Certificate

	dir    string
	values shared.Values
}

// NewToken returns a token with a random secret.
func NewToken(name string, pin [32]byte) protocol.Token {
	token := protocol.Token{Name: name, Pin: pin}
	rand.Read(token.Secret[:])
	return token
}

// Load reads the credentials in a state directory and makes those that are
// missing. Processes that do so at the same time get the same ones.
func Load(dir string) (*Set, error) { return LoadShared(dir, shared.Files(dir)) }

// LoadShared is Load for a leader. Shared values take the place of the files, and get every change.
func LoadShared(dir string, values shared.Values) (*Set, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	set := &Set{dir: dir, values: values}
	path := filepath.Join(dir, CertificateFile)
	pem, err := set.read(path, newCertificate)
	if err != nil {
		return nil, err
	}
	if set.Certificate, err = parseCertificate(pem); err != nil {
		return nil, fmt.Errorf("%s: %w; remove it to have a new one made", path, err)
	}
	for name, token := range set.Tokens() {
		path := set.path(name)
		text, err := set.read(path, func() ([]byte, error) {
			return []byte(NewToken(name, protocol.PinOf(set.Certificate.Leaf)).Text() + "\n"), nil
		})
		if err != nil {
			return nil, err
		}
		if *token, err = protocol.ParseToken(string(text)); err != nil || token.Name != name {
			return nil, fmt.Errorf("%s does not hold the %s token; remove it to have a new one made", path, name)
		}
	}
	return set, nil
}

// Tokens returns the tokens by name.
func (s *Set) Tokens() map[string]*protocol.Token {
	return map[string]*protocol.Token{"admin": &s.Admin, "client": &s.Client}
}

func (s *Set) path(name string) string { return filepath.Join(s.dir, name+".token") }

// Replace rewrites the file of one of the tokens.
func (s *Set) Replace(token protocol.Token) error {
	if err := s.write(s.path(token.Name), []byte(token.Text()+"\n")); err != nil {
		return err
	}
	*s.Tokens()[token.Name] = token
	return nil
}

// Pin rewrites the token files that do not carry the pin. Their secrets stay.
func (s *Set) Pin(pin [32]byte) error {
	for _, token := range s.Tokens() {
		if token.Pin != pin {
			if err := s.Replace(protocol.Token{Name: token.Name, Secret: token.Secret, Pin: pin}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Set) write(path string, content []byte) error {
	if err := s.values.Put(context.Background(), filepath.Base(path), content); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func (s *Set) read(path string, create func() ([]byte, error)) ([]byte, error) {
	name := filepath.Base(path)
	if content := s.values.Get(name); len(content) > 0 {
		return content, nil
	}
	content, err := readOrCreate(path, create)
	if err == nil && len(content) > 0 && len(s.values.Get(name)) == 0 {
		err = s.write(path, content)
	}
	return content, err
}

func readOrCreate(path string, create func() ([]byte, error)) ([]byte, error) {
	content, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		return content, err
	}
	if content, err = create(); err != nil {
		return nil, err
	}
	if err := statedir.Publish(path, content, os.Link); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}
