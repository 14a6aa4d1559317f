package store

// sessionTables are the tables of sessions, in migration 2. Package session/sqlstore defines their data.
const sessionTables = `
CREATE TABLE sessions (
	app        TEXT NOT NULL,
	number     BIGINT NOT NULL,
	user_name  TEXT NOT NULL,
	created_ms BIGINT NOT NULL,
	used_ms    BIGINT NOT NULL,
	expires_ms BIGINT NOT NULL,
	data       BYTEA NOT NULL,
	PRIMARY KEY (app, number)
);
CREATE INDEX sessions_by_expiry ON sessions (expires_ms);
CREATE TABLE session_counts (app TEXT NOT NULL PRIMARY KEY, total BIGINT NOT NULL);
`
