package adminapi

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/console"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/signin"
)

// A browser gets no cookie, since it would send that to every port of the host, and so to the applications.
// The page keeps its key where only its own origin can read, and puts it in a header, which no other site can.

const (
	consoleScheme = "Console"
	// maxSignInBytes bounds the one body that is read without a credential.
	maxSignInBytes = 1 << 10
)

func (s *Server) routeConsole() {
	s.hosts = append([]string{"localhost", "weft-central"}, s.options.Hosts...)
	files := console.Handler()
	for _, pattern := range []string{"GET /{$}", "GET " + strings.TrimSuffix(console.Path, "/"), "GET " + console.Path} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := s.checkHost(r); err != nil {
				writeError(w, r, err)
				return
			}
			files.ServeHTTP(w, r)
		})
	}
	s.mux.HandleFunc("POST /v1/console/signin", func(w http.ResponseWriter, r *http.Request) {
		if answer, err := s.signIn(w, r); err != nil {
			writeError(w, r, err)
		} else {
			writeJSON(w, http.StatusCreated, answer)
		}
	})
	route(s, "POST /v1/console/links", current, http.StatusCreated, s.newLink)
	route(s, "POST /v1/console/signout", current, http.StatusOK, s.signOut)
	route(s, "GET /v1/whoami", current, http.StatusOK, func(c call) (identity, error) {
		_, err := readBody[nothing](c)
		return s.identify(signin.Pass{Grant: c.grant, Expires: c.pass.Expires}), err
	})
}

// checkHost refuses a name that somebody else could have pointed at this address, to make the API their site's own.
func (s *Server) checkHost(r *http.Request) error {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	named := func(name string) bool { return name != "" && strings.EqualFold(name, strings.TrimSuffix(host, ".")) }
	if _, err := netip.ParseAddr(host); err == nil || slices.ContainsFunc(s.hosts, named) {
		return nil
	}
	// A browser that has come through one member must still be served when another leads.
	type member struct{ Name string }
	members, err := client.CallJSON[[]member](r.Context(), s.services.Reader(), orders.Cluster, nothing{})
	if err != nil || slices.ContainsFunc(members, func(m member) bool { return named(m.Name) }) {
		return err
	}
	return protocol.Errorf(protocol.CodeForbidden, "the console is not served under the name %.100q; use an IP address, or add the name to central.admin_hosts", host)
}

// admitBrowser comes before every call that is made without a bearer token.
func (s *Server) admitBrowser(w http.ResponseWriter, r *http.Request) error {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	// The standard check lets every GET pass.
	if new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		return protocol.Errorf(protocol.CodeForbidden, "the request comes from another site than the console")
	}
	return s.checkHost(r)
}

// identity is who a caller is.
type identity struct {
	Key     string               `json:"key,omitzero"`
	System  string               `json:"system"`
	Token   string               `json:"token"`
	Scopes  protocol.TokenScopes `json:"scopes"`
	Expires time.Time            `json:"expires,omitzero"`
}

func (s *Server) identify(pass signin.Pass) identity {
	return identity{pass.Secret, s.services.System(), pass.Grant.Identity(), pass.Grant.Scopes, pass.Expires}
}

func (s *Server) newLink(c call) (link central.ConsoleLink, err error) {
	if c.pass.Secret != "" { // or a sign-in could outlast its expiry
		return link, protocol.Errorf(protocol.CodeForbidden, "only a token can ask for a link; run weft console")
	} else if _, err := readBody[nothing](c); err != nil {
		return link, err
	}
	c.reply.Header().Set("Cache-Control", "no-store")
	return invoke[central.ConsoleLink](s, c, central.FunctionConsoleLink, nothing{})
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) (identity, error) {
	if err := s.mayAnswer(w, r); err != nil {
		return identity{}, err
	} else if err := s.admitBrowser(w, r); err != nil {
		return identity{}, err
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxSignInBytes)
	body, err := readBody[struct {
		Link string `json:"link"`
	}](call{Request: r})
	if err != nil {
		return identity{}, err
	} else if body.Link == "" {
		return identity{}, invalid(`give the "link": what follows #link= in the output of weft console`)
	}
	pass, err := s.services.SignIns().SignIn(r.Context(), body.Link)
	if err != nil {
		return identity{}, err
	}
	s.auditPass(r, pass, "console signin")
	return s.identify(pass), nil
}

func (s *Server) signOut(c call) (nothing, error) {
	if _, err := readBody[nothing](c); err != nil {
		return nothing{}, err
	} else if c.pass.Secret == "" {
		return nothing{}, invalid(`send the key that is to end, as "Authorization: Console KEY"`)
	}
	err := s.services.SignIns().SignOut(c.Context(), c.pass.Secret)
	if err == nil {
		s.auditPass(c.Request, c.pass, "console signout")
	}
	return nothing{}, err
}

func (s *Server) auditPass(r *http.Request, pass signin.Pass, action string) {
	s.services.Audit(client.WithCaller(r.Context(), client.Caller{Token: pass.Grant.Identity()}), action, "", "from "+r.RemoteAddr, nil)
}
