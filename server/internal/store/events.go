package store

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"time"
)

// MaxEvents is how many events the history keeps.
const MaxEvents = 10_000

// Event is something that happened to a part of the system.
type Event struct {
	ID       int64     `json:"id"` // rises by one with each event
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"` // of its subject
	Event    string    `json:"event"`
	Subject  string    `json:"subject"`
	Instance string    `json:"instance"`
}

// EventFilter selects events. A zero Kind or Before selects all.
type EventFilter struct {
	Kind   string
	Before int64 // an ID
	Limit  int
}

// AddEvents gives events their IDs, stores them, and drops the oldest.
func (s *Store) AddEvents(ctx context.Context, events []Event) error {
	return s.Change(ctx, func(tx *Tx) error {
		var id int64
		if err := tx.Row(`SELECT coalesce(max(id), 0) FROM events`).Scan(&id); err != nil {
			return err
		}
		for _, e := range events {
			id++
			const insert = `INSERT INTO events (id, time_ms, kind, event, subject, instance) VALUES ($1, $2, $3, $4, $5, $6)`
			if _, err := tx.Exec(insert, id, e.Time.UnixMilli(), clip(e.Kind), clip(e.Event), clip(e.Subject), clip(e.Instance)); err != nil {
				return err
			}
		}
		_, err := tx.Exec(`DELETE FROM events WHERE id <= $1`, id-MaxEvents)
		return err
	})
}

// Events returns those that a filter selects, the newest first.
func (s *Store) Events(ctx context.Context, f EventFilter) (events []Event, err error) {
	const query = `SELECT id, time_ms, kind, event, subject, instance FROM events WHERE id < $1 AND ($2 = '' OR kind = $2) ORDER BY id DESC LIMIT $3`
	err = s.Each(ctx, func(rows *sql.Rows) error {
		var e Event
		var millis int64
		err := rows.Scan(&e.ID, &millis, &e.Kind, &e.Event, &e.Subject, &e.Instance)
		e.Time = time.UnixMilli(millis).UTC()
		events = append(events, e)
		return err
	}, query, cmp.Or(f.Before, math.MaxInt64), clip(f.Kind), f.Limit)
	return events, err
}
