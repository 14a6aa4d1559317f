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

// sessionsByUser, in migration 3, leaves out the anonymous sessions, which are most.
const sessionsByUser = `CREATE INDEX sessions_by_user ON sessions (user_name, app, number) WHERE user_name <> '';`
