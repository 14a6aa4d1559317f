package store

import (
	"context"
	"database/sql"
	"regexp"
	"strings"
	"time"
)

// Limits of the audit log. Older entries are dropped, and longer text is cut.
const (
	MaxAuditEntries = 100_000
	MaxAuditText    = 500
	// MaxAuditPage is how many entries one query returns at most.
	MaxAuditPage = 200
)

// AuditEntry is one admin action. No field may hold a secret.
type AuditEntry struct {
	ID      int64     `json:"id"` // rises by one with each entry
	Time    time.Time `json:"time"`
	Who     string    `json:"who"`    // the name of a token
	Action  string    `json:"action"` // the command without "weft", such as "token create"
	Target  string    `json:"target"`
	Detail  string    `json:"detail"`
	Failure string    `json:"error"` // empty if the action succeeded
}

// AuditFilter selects entries. A zero field selects all.
type AuditFilter struct {
	Who, Target  string
	Action       string // also selects the actions that have it as their first words
	Since, Until time.Time
	Failed       bool
	Before       int64 // an ID
	Limit        int
}

// Audit adds an entry to the audit log. It sets the ID, and the time if that is zero.
func (tx *Tx) Audit(e AuditEntry) error {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e = e.Clipped()
	const insert = `INSERT INTO audit (id, time_ms, who, action, target, detail, failure)
		VALUES ((SELECT coalesce(max(id), 0) + 1 FROM audit), $1, $2, $3, $4, $5, $6) RETURNING id`
	err := tx.Row(insert, e.Time.UnixMilli(), e.Who, e.Action, e.Target, e.Detail, e.Failure).Scan(&e.ID)
	if err == nil && e.ID > MaxAuditEntries {
		_, err = tx.Exec(`DELETE FROM audit WHERE id <= $1`, e.ID-MaxAuditEntries)
	}
	return err
}

// Clipped returns the entry as the log keeps it.
func (e AuditEntry) Clipped() AuditEntry {
	e.Who, e.Action, e.Target, e.Detail, e.Failure = clip(e.Who), clip(e.Action), clip(e.Target), clip(e.Detail), clip(e.Failure)
	return e
}

// pastedToken finds a token's secret, which is easily given where its name belongs.
var pastedToken = regexp.MustCompile(`(weft1\.[^.\s]*\.)[\w.-]+`)

// clip makes any text fit the log.
func clip(text string) string {
	if text = pastedToken.ReplaceAllString(text, "${1}..."); len(text) > MaxAuditText {
		text = text[:MaxAuditText-3] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "?"), "?")
}

// AuditLog returns the entries that a filter selects, the newest first.
func (s *Store) AuditLog(ctx context.Context, f AuditFilter) (entries []AuditEntry, err error) {
	const query = `SELECT id, time_ms, who, action, target, detail, failure FROM audit
		WHERE id < $1 AND time_ms >= $2 AND time_ms < $3 AND ($4 = '' OR who = $4) AND ($5 = '' OR target = $5)
		AND ($6 = '' OR substr(action || ' ', 1, length($6) + 1) = $6 || ' ') AND (failure <> '' OR NOT $7)
		ORDER BY id DESC LIMIT $8`
	const never = 1 << 62
	before, until, limit := int64(never), int64(never), MaxAuditPage
	if f.Before > 0 {
		before = f.Before
	}
	if !f.Until.IsZero() {
		until = f.Until.UnixMilli()
	}
	if f.Limit > 0 {
		limit = min(limit, f.Limit)
	}
	err = s.Each(ctx, func(rows *sql.Rows) error {
		var e AuditEntry
		var millis int64
		err := rows.Scan(&e.ID, &millis, &e.Who, &e.Action, &e.Target, &e.Detail, &e.Failure)
		e.Time = time.UnixMilli(millis).UTC()
		entries = append(entries, e)
		return err
	}, query, before, f.Since.UnixMilli(), until, clip(f.Who), clip(f.Target), clip(f.Action), f.Failed, limit)
	return entries, err
}
