package deploy

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/deploy/rollout"
	"github.com/weft/weft/server/internal/store"
)

const (
	versionConstant = "catalog version"
	// maxEndings is for how many requests a client that was cut off can still learn the outcome.
	maxEndings = 1000
)

func (s *Service) load() (*rollout.State, error) {
	state := &rollout.State{Apps: map[string]*rollout.App{}}
	return state, s.db.Read(s.life, func(tx *store.Tx) error {
		version, err := tx.Constant(versionConstant)
		if err != nil {
			return err
		}
		state.Version, _ = strconv.ParseUint(version, 10, 64) // 0 in a new database
		err = tx.Each(func(rows *sql.Rows) error {
			var name, record string
			if err := rows.Scan(&name, &record); err != nil {
				return err
			}
			state.Apps[name] = new(rollout.App)
			if err := json.Unmarshal([]byte(record), state.Apps[name]); err != nil {
				return fmt.Errorf("the record of the application %q in the system database is damaged; restore a backup: %w", name, err)
			}
			return nil
		}, `SELECT name, record FROM applications`)
		if err != nil {
			return err
		}
		return tx.Each(func(rows *sql.Rows) error {
			var name string
			var seen int64
			err := rows.Scan(&name, &seen)
			s.known.see(name, time.UnixMilli(seen))
			return err
		}, `SELECT name, seen_ms FROM known_instances`)
	})
}

// commit stores how next differs from the state in view, and shows it. It needs changing.
// Only a change of no application can do without a lock.
func (s *Service) commit(next *rollout.State, held *lock, also func(*store.Tx) error) error {
	before := s.view.Load().State
	records := map[string][]byte{} // nil deletes
	for name, app := range before.Apps {
		if next.Apps[name] != app {
			records[name] = nil
		}
	}
	for name, app := range next.Apps {
		if was := before.Apps[name]; was != app {
			if records[name] = encode(app); bytes.Equal(records[name], encode(was)) {
				delete(records, name)
			}
		}
	}
	if len(records) > 0 || next.Version != before.Version || also != nil {
		err := s.db.Change(s.life, func(tx *store.Tx) (err error) {
			if held != nil {
				err = tx.Fence(held.fence)
			}
			if err == nil {
				err = putRecords(tx, next.Version, records)
			}
			if err == nil && also != nil {
				err = also(tx)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	s.show(next)
	return nil
}

func encode[T any](record T) []byte {
	text, _ := json.Marshal(record) // plain data
	return text
}

func putRecords(tx *store.Tx, version uint64, records map[string][]byte) (err error) {
	const put = `INSERT INTO applications (name, record) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record`
	for name, record := range records {
		if record == nil {
			_, err = tx.Exec(`DELETE FROM applications WHERE name = $1`, name)
		} else {
			_, err = tx.Exec(put, name, string(record))
		}
		if err != nil {
			return err
		}
	}
	return tx.SetConstant(versionConstant, strconv.FormatUint(version, 10))
}

func putEndings(tx *store.Tx, version uint64, endings map[string]catalog.Progress) error {
	const put = `INSERT INTO rollout_endings (request, version, record) VALUES ($1, $2, $3) ON CONFLICT (request) DO UPDATE SET record = excluded.record`
	for request, ending := range endings {
		if _, err := tx.Exec(put, request, version, string(encode(ending))); err != nil {
			return err
		}
	}
	_, err := tx.Exec(`DELETE FROM rollout_endings WHERE version < (SELECT version FROM rollout_endings ORDER BY version DESC LIMIT 1 OFFSET $1)`, maxEndings)
	return err
}

// progressOf returns how far a request has come, or nil for one that has begun no rollout.
func (s *Service) progressOf(ctx context.Context, v *view, request string) (*catalog.Progress, error) {
	if app := v.Find(request); app != nil {
		progress := app.Progress()
		if reason, stalled := s.stalls.Load(app.Name); stalled {
			progress.Stalled = reason.(string)
		}
		return &progress, nil
	}
	var record string
	if err := s.db.Row(ctx, `SELECT record FROM rollout_endings WHERE request = $1`, request).Scan(&record); errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var ending catalog.Progress
	return &ending, json.Unmarshal([]byte(record), &ending)
}
