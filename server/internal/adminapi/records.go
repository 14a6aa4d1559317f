package adminapi

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/store"
)

// This file has the event history and the audit log.

const defaultRecords = 100

var (
	eventKinds = []string{"central", "instance", "worker", "program", "queue"}
	// warnings are the events after which something serves less than it should.
	warnings = []string{"failed", "behind", "held", string(admission.EventOverloaded), string(admission.EventTripped), string(admission.EventStalled)}
)

func (s *Server) routeRecords() {
	route(s, "GET /v1/events", current, http.StatusOK, s.listEvents)
	route(s, "GET /v1/audit", current, http.StatusOK, s.listAudit)
}

// The bodies of answers.
type (
	event struct {
		store.Event
		Warning bool `json:"warning"`
	}
	eventPage struct {
		Events []event `json:"events"`
		Next   string  `json:"next"`
	}
	auditPage struct {
		Entries []store.AuditEntry `json:"entries"`
		Next    string             `json:"next"`
	}
)

// readRecordQuery allows the parameters for paging, and those that are named.
func readRecordQuery(c call, names ...string) (query map[string]string, before int64, limit int, err error) {
	if query, err = readQuery(c, append(names, "limit", "after")...); err != nil {
		return nil, 0, 0, err
	}
	if before, err = strconv.ParseInt(cmp.Or(query["after"], "0"), 10, 64); err != nil || before < 0 {
		return nil, 0, 0, errCursor
	}
	limit, err = parseLimit(query, defaultRecords, store.MaxAuditPage)
	return query, before, limit, err
}

func (s *Server) listEvents(c call) (eventPage, error) {
	query, before, limit, err := readRecordQuery(c, "kind")
	if err != nil {
		return eventPage{}, err
	} else if kind := query["kind"]; kind != "" && !slices.Contains(eventKinds, kind) {
		return eventPage{}, invalid(`the parameter "kind": choose from %s`, strings.Join(eventKinds, ", "))
	}
	events, err := invoke[[]store.Event](s, c, central.FunctionEvents, store.EventFilter{Kind: query["kind"], Before: before, Limit: limit})
	page := eventPage{Events: []event{}}
	for _, e := range events {
		page.Events = append(page.Events, event{e, slices.Contains(warnings, e.Event)})
	}
	if len(events) == limit {
		page.Next = strconv.FormatInt(events[limit-1].ID, 10)
	}
	return page, err
}

func (s *Server) listAudit(c call) (auditPage, error) {
	query, before, limit, err := readRecordQuery(c, "who", "action", "target", "failed", "since", "until")
	since, sinceErr := parseTime(query, "since")
	until, untilErr := parseTime(query, "until")
	if err := cmp.Or(err, sinceErr, untilErr); err != nil {
		return auditPage{}, err
	}
	filter := store.AuditFilter{Who: query["who"], Action: query["action"], Target: query["target"], Since: since, Until: until, Before: before, Limit: limit}
	if filter.Failed, err = strconv.ParseBool(cmp.Or(query["failed"], "false")); err != nil {
		return auditPage{}, invalid(`the parameter "failed": write true or false`)
	}
	entries, err := invoke[[]store.AuditEntry](s, c, central.FunctionAuditLog, filter)
	page := auditPage{Entries: neverNull(entries)}
	if len(entries) == limit {
		page.Next = strconv.FormatInt(entries[limit-1].ID, 10)
	}
	return page, err
}

// parseTime returns the zero time for a parameter that is missing or empty.
func parseTime(query map[string]string, name string) (moment time.Time, err error) {
	if query[name] != "" && moment.UnmarshalText([]byte(query[name])) != nil {
		err = invalid(`the parameter %q: write a time like "2027-01-31T09:00:00Z"`, name)
	}
	return moment, err
}
