package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// claimWait lets PostgreSQL notice that the last writer has died.
	claimWait  = 2 * time.Second
	claimPause = 5 * time.Millisecond

	// writerConstant names the last Store that opened the database.
	writerConstant = "writer"
	// termConstant is the term of the last leader that opened it. A single node has none.
	termConstant = "term"

	// claim takes the lock that the writer holds for as long as its connection lasts: one for each schema.
	claim = `SELECT pg_try_advisory_lock(2003134068, hashtext(coalesce(current_schema(), '')))`
	// claimant finds the name of the connection that holds it.
	claimant = `SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND granted AND datname = current_database()
		AND classid = 2003134068 AND objid = hashtext(coalesce(current_schema(), ''))::oid`
	terminate = `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = $1 AND pid <> pg_backend_pid()`

	writerPrefix = "weft writer "
)

// applicationName shows a successor which term a connection belongs to, before that has written anything.
func (e *postgresEngine) applicationName() string {
	if e.term == 0 {
		return writerPrefix + e.id
	}
	return fmt.Sprint(writerPrefix, e.id, " ", e.term)
}

func (e *postgresEngine) claim(ctx context.Context, conn *sql.Conn) error {
	const prepare = `SELECT pg_is_in_recovery(), set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)`
	var isStandby bool
	if err := conn.QueryRowContext(ctx, prepare).Scan(&isStandby, new(string)); err != nil {
		return err
	} else if isStandby {
		return fmt.Errorf("%w: the server is a standby; name all servers in the URL, with target_session_attrs=read-write", ErrUnavailable)
	}
	// PostgreSQL may not know yet that an earlier connection of this Store is gone.
	if _, err := conn.ExecContext(ctx, terminate, e.applicationName()); err != nil {
		return err
	}
	for deadline := time.Now().Add(claimWait); ; time.Sleep(claimPause) {
		var claimed bool
		if err := conn.QueryRowContext(ctx, claim).Scan(&claimed); err != nil {
			return err
		}
		// This reads after the claim, as nobody can sign while that is held.
		inherits, err := e.checkSignature(ctx, conn)
		if err == nil && !claimed && inherits {
			err = e.oustPredecessor(ctx, conn)
		}
		if err != nil || claimed {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: other central services are using it; stop those, add to them with --join, or give each system a database of its own", ErrUnavailable)
		}
	}
}

// checkSignature fails with ErrFenced if the database has passed to a successor. It reports
// whether this is a leader whose cluster owns the database.
func (e *postgresEngine) checkSignature(ctx context.Context, conn *sql.Conn) (inherits bool, err error) {
	signed, hasTables := e.signed.Load(), false
	if e.term == 0 && !signed {
		return false, nil
	}
	err = conn.QueryRowContext(ctx, `SELECT to_regclass('constants') IS NOT NULL`).Scan(&hasTables)
	var writer, owner, term sql.NullString
	if err == nil && hasTables {
		const query = `SELECT (SELECT value FROM constants WHERE name = $1), (SELECT value FROM constants WHERE name = $2), (SELECT value FROM constants WHERE name = $3)`
		err = conn.QueryRowContext(ctx, query, writerConstant, ownerConstant, termConstant).Scan(&writer, &owner, &term)
	}
	latest, _ := strconv.ParseUint(term.String, 10, 64)
	switch {
	case err != nil:
		return false, err
	case signed && writer.String != e.id:
		return false, fmt.Errorf("%w: other central services have used it meanwhile, or it was restored", ErrFenced)
	case e.term == 0 || !owner.Valid:
		return false, nil
	case owner.String != e.owner:
		return false, errors.New("it belongs to another system than this cluster, or has been restored or adopted; check the URL, " +
			"and after a restore let each member join again with an empty directory")
	case latest > e.term:
		return false, fmt.Errorf("%w: the leader of term %d has opened it, and this is term %d", ErrFenced, latest, e.term)
	}
	return true, nil
}

// oustPredecessor ends the connection of an earlier leader, which may be paused or dead, and so its open transaction.
func (e *postgresEngine) oustPredecessor(ctx context.Context, conn *sql.Conn) error {
	var name string
	if err := conn.QueryRowContext(ctx, claimant).Scan(&name); errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	rest, isWriter := strings.CutPrefix(name, writerPrefix)
	_, text, _ := strings.Cut(rest, " ")
	if term, _ := strconv.ParseUint(text, 10, 64); !isWriter || term >= e.term {
		return nil
	}
	if _, err := conn.ExecContext(ctx, terminate, name); err != nil {
		return fmt.Errorf("%w: cannot end the connection of the earlier leader; give all members the same user: %w", ErrUnavailable, err)
	}
	return nil
}

// sign makes the database that of an owner and this engine, against all earlier ones.
func (e *postgresEngine) sign(tx *Tx, owner string) (err error) {
	if e.term == 0 {
		_, err = tx.Exec(`DELETE FROM constants WHERE name = $1`, termConstant)
	} else {
		err = tx.SetConstant(termConstant, strconv.FormatUint(e.term, 10))
	}
	if err == nil {
		err = tx.SetConstant(ownerConstant, owner)
	}
	if err == nil {
		err = tx.SetConstant(writerConstant, e.id)
	}
	return err
}

// isClusters reports whether a leader was the last to open the database.
func (s *Store) isClusters(ctx context.Context) (bool, error) {
	term, err := s.Constant(ctx, termConstant)
	return term != "", err
}

// disinherit has the owner of a cluster's database replaced, so that its old members cannot come back.
func (s *Store) disinherit(ctx context.Context, version int, b binding) (_ binding, err error) {
	var isClusters bool
	if version > 0 {
		isClusters, err = s.isClusters(ctx)
	}
	if isClusters {
		b.Owner = ""
	}
	return b, err
}
