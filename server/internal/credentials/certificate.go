package credentials

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"path/filepath"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
)

// CertificateName is the host name in the certificate that Load makes.
const CertificateName = "weft-central"

// MaxGenerations is how many secrets of a token, or keys of the certificate, are remembered.
const MaxGenerations = 16

// The PEM blocks that rotation adds after the certificate and its key. Other programs skip them.
const (
	blockLink        = "WEFT LINK"
	blockPrevious    = "WEFT PREVIOUS"
	blockPreviousKey = "WEFT PREVIOUS KEY"
	headerUntil      = "Until"
)

// Certificate is the certificate that central services made for themselves.
type Certificate struct {
	tls.Certificate // self-signed

	// links has the present key and then the earlier ones, each signed by the next,
	// so that a client with an earlier pin can trust the present key.
	links [][]byte

	previous tls.Certificate
	until    time.Time
}

// For returns what to show to a client. One without a pin can trust only what
// it was given, so it sees the previous certificate until the overlap ends.
func (c *Certificate) For(hello *tls.ClientHelloInfo, now time.Time) *tls.Certificate {
	switch {
	case slices.Contains(hello.SupportedProtos, protocol.PinnedProtocol):
		return &tls.Certificate{Certificate: c.links, PrivateKey: c.PrivateKey}
	case now.Before(c.until):
		return &c.previous
	}
	return &c.Certificate
}

// PEM returns the certificate without its key.
func (c *Certificate) PEM() []byte { return appendPEM(nil, "CERTIFICATE", c.Leaf.Raw) }

func appendPEM(file []byte, kind string, content []byte) []byte {
	return append(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})...)
}

// certify signs a key. Clients trust it by the pin in their token, so it does not expire.
func certify(key crypto.PublicKey, signer crypto.PrivateKey) ([]byte, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: CertificateName, SerialNumber: rand.Text()}, // OpenSSL tells trusted ones apart by subject
		DNSNames:    []string{CertificateName},
		NotBefore:   time.Now().Add(-24 * time.Hour),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	return x509.CreateCertificate(rand.Reader, template, template, key, signer)
}

// newCertificate returns the file with a self-signed certificate and its key.
func newCertificate() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := certify(&key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return appendPEM(appendPEM(nil, "CERTIFICATE", certificate), "PRIVATE KEY", private), err
}

func parseCertificate(file []byte) (c *Certificate, err error) {
	c = new(Certificate)
	if c.Certificate, err = tls.X509KeyPair(file, file); err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(file); block != nil && err == nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case blockLink:
			c.links = append(c.links, block.Bytes)
		case blockPrevious:
			c.previous.Certificate = [][]byte{block.Bytes}
		case blockPreviousKey:
			if c.previous.PrivateKey, err = x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
				c.until, err = time.Parse(time.RFC3339Nano, block.Headers[headerUntil])
			}
		}
	}
	if c.links == nil {
		c.links = [][]byte{c.Leaf.Raw}
	}
	return c, err
}

// successor returns the file with a new certificate, for whose key this one vouches.
func (c *Certificate) successor(now time.Time, overlap time.Duration) ([]byte, error) {
	file, err := newCertificate()
	if err != nil {
		return nil, err
	}
	next, err := parseCertificate(file)
	if err != nil {
		return nil, err
	}
	link, err := certify(next.Leaf.PublicKey, c.PrivateKey)
	if err != nil {
		return nil, err
	}
	file = appendPEM(file, blockLink, link)
	for _, link := range c.links[:min(len(c.links), MaxGenerations-1)] {
		file = appendPEM(file, blockLink, link)
	}
	if overlap == 0 {
		return file, nil
	}
	shown := c.For(new(tls.ClientHelloInfo), now)
	private, err := x509.MarshalPKCS8PrivateKey(shown.PrivateKey)
	key := pem.Block{Type: blockPreviousKey, Bytes: private, Headers: map[string]string{headerUntil: now.Add(overlap).UTC().Format(time.RFC3339Nano)}}
	return append(appendPEM(file, blockPrevious, shown.Certificate[0]), pem.EncodeToMemory(&key)...), err
}

// RotateCertificate replaces the certificate in one step. The tokens keep their pin until Pin is called.
func (s *Set) RotateCertificate(now time.Time, overlap time.Duration) error {
	file, err := s.Certificate.successor(now, overlap)
	if err != nil {
		return err
	}
	next, err := parseCertificate(file)
	if err != nil {
		return err
	}
	if err := s.write(filepath.Join(s.dir, CertificateFile), file); err != nil {
		return err
	}
	s.Certificate = next
	return nil
}
