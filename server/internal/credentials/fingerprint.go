package credentials

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Fingerprint tells the grant's secret from the others of its token. It proves nothing.
func (g *Grant) Fingerprint() string {
	digest := sha256.Sum256(g.key.Calls)
	return hex.EncodeToString(digest[:16])
}

// Find returns the grant of a token's secret, or nil if that has been revoked.
func (r Keyring) Find(name, fingerprint string, now time.Time) *Grant {
	for _, grant := range r.grants(name, now) {
		if grant.Fingerprint() == fingerprint {
			return grant
		}
	}
	return nil
}
