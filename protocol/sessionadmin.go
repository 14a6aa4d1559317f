package protocol

import "time"

// Functions of central services, in JSON, for the admin scope. Each takes a SessionFilter and returns a SessionPage.
const (
	FunctionListSessions = "sessions.list"
	// FunctionEndSessions returns those that it has ended, once no worker has them.
	FunctionEndSessions = "sessions.end"
)

// SessionFilter selects sessions. A part that is zero selects all.
type SessionFilter struct {
	App    string        `json:"app,omitzero"`
	User   string        `json:"user,omitzero"`
	Handle SessionKey    `json:"handle,omitzero"`
	After  SessionCursor `json:"after,omitzero"` // the Next of the previous page
}

// SessionCursor is a place in a listing.
type SessionCursor struct {
	App    string     `json:"app"`
	Handle SessionKey `json:"handle"`
}

// SessionPage is part of a listing. Next is zero in the last.
type SessionPage struct {
	Sessions []SessionInfo `json:"sessions"`
	Next     SessionCursor `json:"next,omitzero"`
}

// SessionInfo describes a session without its ID or its values.
type SessionInfo struct {
	App     string     `json:"app"`
	Handle  SessionKey `json:"handle"`
	User    string     `json:"user"`
	Created time.Time  `json:"created"`
	Used    time.Time  `json:"used"` // to within a tenth of the idle timeout
	Expires time.Time  `json:"expires"`
	Bytes   int        `json:"bytes"` // as stored
}
