package adminapi

import (
	"net/http"
	"strings"

	"github.com/weft/weft/protocol"
)

func (s *Server) routeSessions() {
	route(s, "GET /v1/sessions", current, http.StatusOK, s.listSessions)
	route(s, "POST /v1/sessions/end", current, http.StatusOK, s.endSessions)
}

// The bodies of answers.
type (
	sessionPage struct {
		Sessions []protocol.SessionInfo `json:"sessions"`
		Next     string                 `json:"next"`
	}
	endedSessions struct {
		Ended int `json:"ended"`
	}
)

func (s *Server) listSessions(c call) (sessionPage, error) {
	query, err := readQuery(c, "app", "user", "after")
	if err != nil {
		return sessionPage{}, err
	}
	filter := protocol.SessionFilter{App: query["app"], User: query["user"]}
	if after := query["after"]; after != "" {
		handle, app, _ := strings.Cut(after, ".")
		if filter.After.App = app; filter.After.Handle.UnmarshalText([]byte(handle)) != nil {
			return sessionPage{}, errCursor
		}
	}
	page, err := invoke[protocol.SessionPage](s, c, protocol.FunctionListSessions, filter)
	answer := sessionPage{Sessions: neverNull(page.Sessions)}
	if page.Next.Handle != 0 {
		answer.Next = page.Next.Handle.String() + "." + page.Next.App
	}
	return answer, err
}

func (s *Server) endSessions(c call) (answer endedSessions, _ error) {
	body, err := readBody[struct {
		App    string              `json:"app"`
		User   string              `json:"user"`
		Handle protocol.SessionKey `json:"handle"`
		All    bool                `json:"all"`
	}](c)
	if err != nil {
		return answer, err
	} else if some := body.Handle != 0 || body.User != ""; some == body.All || body.All && body.App == "" {
		return answer, invalid(`say which sessions to end: give a "handle" or a "user", or else "app" with "all": true`)
	}
	for filter := (protocol.SessionFilter{App: body.App, User: body.User, Handle: body.Handle}); ; {
		page, err := invoke[protocol.SessionPage](s, c, protocol.FunctionEndSessions, filter)
		if answer.Ended, filter.After = answer.Ended+len(page.Sessions), page.Next; err != nil || page.Next.Handle == 0 {
			return answer, err
		}
	}
}
