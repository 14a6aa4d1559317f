package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/sessionhost"
)

// SessionOptions configure Sessions. The zero value is ready for use.
type SessionOptions struct {
	// IdleTimeout ends a session without requests: 30 minutes by default.
	IdleTimeout time.Duration
	// Lifetime ends any session, counted from its start or last login: 12 hours by default.
	Lifetime time.Duration
	// MaxBytes bounds the names and values of one session: 64 KiB by default, and 1 MiB at most.
	MaxBytes int
	// Memory bounds the bytes of active sessions in each worker: 16 MiB by default.
	Memory int

	// Cookie is the cookie's name: "weft_" and the application's by default.
	Cookie string
	// Domain and Path say where the browser sends it: to this host alone, and for "/", by default.
	Domain, Path string
	// SameSite is http.SameSiteLaxMode by default.
	SameSite http.SameSite
	// Secure marks the cookie so even if no proxy says that the request came over TLS.
	Secure bool
	// Persistent has the cookie outlast the browser, for the Lifetime.
	Persistent bool
}

func (o *SessionOptions) complete() error {
	o.IdleTimeout, o.Lifetime = cmp.Or(o.IdleTimeout, 30*time.Minute), cmp.Or(o.Lifetime, 12*time.Hour)
	o.MaxBytes, o.Memory = cmp.Or(o.MaxBytes, 64<<10), cmp.Or(o.Memory, 16<<20)
	o.Path, o.SameSite = cmp.Or(o.Path, "/"), cmp.Or(o.SameSite, http.SameSiteLaxMode)
	// Browsers drop these cookies unless they are Secure.
	o.Secure = o.Secure || o.SameSite == http.SameSiteNoneMode || strings.HasPrefix(o.Cookie, "__Host-") || strings.HasPrefix(o.Cookie, "__Secure-")
	switch {
	case o.IdleTimeout < time.Millisecond || o.Lifetime < time.Millisecond:
		return fmt.Errorf("IdleTimeout (%v) and Lifetime (%v) must be a millisecond or more", o.IdleTimeout, o.Lifetime)
	case o.MaxBytes < 0 || o.MaxBytes > protocol.MaxSessionValues:
		return fmt.Errorf("MaxBytes is %d; it can be up to %d", o.MaxBytes, protocol.MaxSessionValues)
	case o.Memory < 0 || o.Memory > sessionhost.MaxBudget:
		return fmt.Errorf("Memory is %d; it can be up to %d", o.Memory, sessionhost.MaxBudget) //nolint:staticcheck // it names a field
	case strings.HasPrefix(o.Cookie, "__Host-") && (o.Domain != "" || o.Path != "/"):
		return errors.New("a cookie named __Host-... can have no Domain or Path")
	}
	return (&http.Cookie{Name: cmp.Or(o.Cookie, cookiePrefix), Domain: o.Domain, Path: o.Path}).Valid()
}

// Sessions gives the requests of a handler a session, which SessionValue, Login and SessionLock use through
// the request's context. A session begins when something is stored in it. Sessions panics if an option is bad.
//
// A program that was started alone, without $WEFT_CENTRAL, keeps its sessions in memory.
func Sessions(handler http.Handler, options SessionOptions) http.Handler {
	if err := options.complete(); err != nil {
		panic("weft: the options of sessions: " + err.Error())
	}
	h := &sessionHandler{next: handler, options: options}
	useSessions(h)
	return h
}

type sessionHandler struct {
	next    http.Handler
	options SessionOptions
	site    atomic.Pointer[sessionSite]
}

// sessionSite is a handler's sessions in one life of the application.
type sessionSite struct {
	sessionhost.Site
	process *sessionProcess
	options *SessionOptions
	cookie  string
}

func (h *sessionHandler) currentSite() *sessionSite {
	process := currentSessions(h.options.Memory)
	site := h.site.Load()
	if o := &h.options; site == nil || site.process != process {
		site = &sessionSite{process: process, options: o, cookie: o.cookieOf(process.app)}
		site.Host, site.Policy = process.host, sessionhost.Policy{Idle: o.IdleTimeout, Lifetime: o.Lifetime, MaxBytes: o.MaxBytes}
		h.site.Store(site)
	}
	return site
}

const cookiePrefix = "weft_"

// cookieOf keeps applications on one host from replacing each other's cookies.
func (o *SessionOptions) cookieOf(app string) string {
	return cmp.Or(o.Cookie, cookiePrefix+strings.Map(func(r rune) rune {
		if protocol.CheckPlainName("", "a"+string(r)) != nil {
			return '_'
		}
		return r
	}, app))
}

type sessionKey struct{}

// sessionRequest is all that a request needs, in one allocation. It is the request's context.
type sessionRequest struct {
	context.Context
	site     *sessionSite
	original *http.Request
	visit    sessionhost.Visit
	writer   sessionWriter
}

func (s *sessionRequest) Value(key any) any {
	if key == (sessionKey{}) {
		return s
	}
	return s.Context.Value(key)
}

func (h *sessionHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s := &sessionRequest{Context: r.Context(), site: h.currentSite(), original: r}
	s.writer = sessionWriter{ResponseWriter: w, request: s}
	var id string
	for _, field := range r.Header["Cookie"] {
		if found, ok := protocol.FindSessionID(field, s.site.cookie); ok {
			id = found
			break
		}
	}
	s.visit.Begin(&s.site.Site, id)
	inner := r.WithContext(s)
	defer func() { r.MultipartForm, r.Pattern = inner.MultipartForm, inner.Pattern }() // for the server, and outer middleware
	h.next.ServeHTTP(&s.writer, inner)
	s.writer.finish()
	s.visit.Finish()
}

func (s *sessionRequest) cookie(id string) *http.Cookie {
	o := s.site.options
	cookie := &http.Cookie{Name: s.site.cookie, Value: id, Domain: o.Domain, Path: o.Path,
		HttpOnly: true, SameSite: o.SameSite, Secure: o.Secure || cameOverTLS(s.original)}
	if id == "" {
		cookie.MaxAge = -1
	} else if o.Persistent {
		cookie.MaxAge = int(o.Lifetime/time.Second) + 1
	}
	return cookie
}

// cameOverTLS believes any client, since one that lies only makes its own cookie stricter.
func cameOverTLS(r *http.Request) bool {
	if ssl, ok := ProxyTLV(r, byte(proxyproto.PP2_TYPE_SSL)); ok && len(ssl) > 0 && ssl[0]&tlvparse.PP2_BITFIELD_CLIENT_SSL != 0 {
		return true
	}
	says := func(field, what string) bool {
		return strings.Contains(strings.ToLower(strings.Join(r.Header[field], ",")), what)
	}
	return r.TLS != nil || says("X-Forwarded-Proto", "https") || says("Forwarded", "proto=https") || says("Forwarded", `proto="https"`)
}
