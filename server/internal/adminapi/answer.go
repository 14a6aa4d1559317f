package adminapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/weft/weft/protocol"
)

// failure is the body of every answer but a success.
type failure struct {
	Error   string  `json:"error"`
	Code    string  `json:"code"`
	Own     *bool   `json:"own,omitempty"`
	Holder  *Row    `json:"holder,omitempty"`
	Limit   string  `json:"limit,omitempty"`
	Largest []Usage `json:"largest,omitempty"`
}

type refusalKind struct {
	status int
	code   string
}

var refusals = map[protocol.Code]refusalKind{
	protocol.CodeInvalid:      {http.StatusBadRequest, "invalid"},
	protocol.CodeUnauthorized: {http.StatusUnauthorized, "unauthorized"},
	protocol.CodeForbidden:    {http.StatusForbidden, "forbidden"},
	protocol.CodeLeaseEnded:   {http.StatusNotFound, "owner_ended"},
	protocol.CodeOwnerEnded:   {http.StatusNotFound, "owner_ended"},
	protocol.CodeConflict:     {http.StatusConflict, "conflict"},
	protocol.CodeDeadlock:     {http.StatusConflict, "deadlock"},
	protocol.CodeNotHeld:      {http.StatusConflict, "not_held"},
	protocol.CodeKeyReused:    {http.StatusUnprocessableEntity, "key_reused"},
	protocol.CodeLimit:        {http.StatusTooManyRequests, "limit"},
	protocol.CodeUnavailable:  {http.StatusServiceUnavailable, "unavailable"},
}

// requestLimits are the limits that the same request would run into again.
var requestLimits = map[string]int{
	"body_bytes":        http.StatusRequestEntityTooLarge,
	"key_bytes":         http.StatusBadRequest,
	"key_fields":        http.StatusBadRequest,
	"label_bytes":       http.StatusBadRequest,
	"locks_per_request": http.StatusBadRequest,
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalid, format, args...)
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	if writeDaemonError(w, err) || writeCallError(w, r, err) {
		return
	}
	if errors.Is(err, context.Canceled) {
		err = context.Cause(r.Context())
	}
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusals[refusal.Code].status == 0 {
		refusal = protocol.Errorf(protocol.CodeUnavailable, "%v", err)
	}
	kind := refusals[refusal.Code]
	body := failure{Error: refusal.Error(), Code: kind.code, Limit: refusal.Limit, Largest: newUsages(refusal.Largest)}
	if refusal.Holder != nil {
		body.Holder = new(NewRow(*refusal.Holder))
	}
	if status, ofRequest := requestLimits[refusal.Limit]; ofRequest {
		kind.status = status
	}
	switch kind.status {
	case http.StatusConflict:
		body.Own = &refusal.Own
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, kind.status, body)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has left
}
