package sessionhost

import (
	"crypto/subtle"
	"time"

	"github.com/weft/weft/protocol"
)

// renewalGrace is how long after a login requests that the browser had sent before it may still arrive.
const renewalGrace = 5 * time.Second

// Policy is an application's rules for its sessions. Its methods take Unix milliseconds.
//
// A use is stored only if the last stored one is older than the slack, a tenth of the idle timeout.
// A session gets that much longer, so it never ends early.
type Policy struct {
	Idle, Lifetime time.Duration
	MaxBytes       int
}

func (p *Policy) slack() int64 { return max(p.Idle.Milliseconds()/10, 1) }

func (p *Policy) expiry(s *protocol.Session) int64 {
	return min(s.Issued+p.Lifetime.Milliseconds(), s.Used+p.slack()+p.Idle.Milliseconds())
}

// admits reports whether an ID opens a session, which may be nil.
func (p *Policy) admits(s *protocol.Session, i *id, now int64) bool {
	return hasID(s, i) && now < min(s.Expires, p.expiry(s))
}

// hasID is admits without regard to expiry.
func hasID(s *protocol.Session, i *id) bool {
	return s != nil && subtle.ConstantTimeCompare(s.Digest[:], i.digest[:]) == 1
}

// justRenewed reports whether a login has replaced an ID only moments ago.
func justRenewed(s *protocol.Session, i *id, now int64) bool {
	return s != nil && s.Former == [8]byte(i.digest[:]) && now < s.Issued+renewalGrace.Milliseconds()
}

// due reports whether a use must be stored.
func (p *Policy) due(s *protocol.Session, now int64) bool {
	return now >= s.Used+p.slack() || p.expiry(s) > s.Expires
}

// used returns a copy that is up to date for a use.
func (p *Policy) used(s *protocol.Session, now int64) *protocol.Session {
	next := *s
	if p.due(s, now) {
		next.Used = max(now, s.Used)
	}
	next.Expires = p.expiry(&next)
	return &next
}

// issue gives a session an ID, from which its lifetime counts.
func (p *Policy) issue(s *protocol.Session, i *id, now int64) {
	s.Former, s.Digest, s.Issued, s.Used = [8]byte(s.Digest[:]), i.digest, now, now
	s.Expires = p.expiry(s)
}
