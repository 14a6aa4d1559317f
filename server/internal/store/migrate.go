package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// migrations[i] takes the schema from version i to i+1. One that has been released never changes.
// Every table has a primary key, and comes after the tables that it refers to.
var migrations = []string{`
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version (version) VALUES (0);
CREATE TABLE constants (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE logon_groups (name TEXT NOT NULL PRIMARY KEY);
CREATE TABLE logon_group_instances (
	logon_group TEXT NOT NULL REFERENCES logon_groups (name) ON DELETE CASCADE,
	instance TEXT NOT NULL,
	PRIMARY KEY (logon_group, instance)
);
CREATE TABLE members (name TEXT NOT NULL PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE tokens (name TEXT NOT NULL PRIMARY KEY, scopes TEXT NOT NULL, created_ms BIGINT NOT NULL);
CREATE TABLE token_keys (
	token TEXT NOT NULL REFERENCES tokens (name) ON DELETE CASCADE,
	ordinal BIGINT NOT NULL,
	material TEXT NOT NULL,
	created_ms BIGINT NOT NULL,
	retires_ms BIGINT,
	PRIMARY KEY (token, ordinal)
)`, `
CREATE TABLE fences (name TEXT NOT NULL PRIMARY KEY, token BIGINT NOT NULL);
CREATE TABLE audit (
	id BIGINT NOT NULL PRIMARY KEY,
	time_ms BIGINT NOT NULL,
	who TEXT NOT NULL,
	action TEXT NOT NULL,
	target TEXT NOT NULL,
	detail TEXT NOT NULL,
	failure TEXT NOT NULL
);
` + deployTables + ";" + daemonTables + sessionTables,
	consoleTables + sessionsByUser,
}

// version returns the version of the schema, or refuses one that steps do not reach.
func (s *Store) version(ctx context.Context, steps []string) (version int, err error) {
	err = s.Row(ctx, `SELECT version FROM schema_version`).Scan(&version)
	if errors.Is(err, ErrUnavailable) {
		return 0, err
	}
	if err != nil || version < 1 {
		return 0, fmt.Errorf("%s is not a Weft system database: it has no schema version", s.name)
	}
	if version > len(steps) {
		return 0, fmt.Errorf("the system database %s has schema version %d, and this release knows versions up to %d; "+
			"it is left as it is: run the newer release that wrote it", s.name, version, len(steps))
	}
	return version, nil
}

// migrate runs the steps after a version.
func (tx *Tx) migrate(version int, steps []string) error {
	if version == len(steps) {
		return nil
	}
	for _, step := range steps[version:] {
		if err := tx.script(tx.store.engine.adapt(step)); err != nil {
			return fmt.Errorf("the schema stays at version %d: %w", version, err)
		}
	}
	_, err := tx.Exec(`UPDATE schema_version SET version = $1`, len(steps))
	return err
}

const versionTable = "schema_version"

var createTable = regexp.MustCompile(`CREATE TABLE (\w+)`)

// tablesOf lists the tables that steps make, each after those that it refers to.
func tablesOf(steps []string) (tables []string) {
	for _, match := range createTable.FindAllStringSubmatch(strings.Join(steps, ";"), -1) {
		tables = append(tables, match[1])
	}
	return tables
}
