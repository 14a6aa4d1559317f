package store

// consoleTables are the tables of the console's sign-ins and of the event history, in migration 3.
const consoleTables = `
CREATE TABLE sign_ins (
	digest     TEXT NOT NULL PRIMARY KEY,
	kind       TEXT NOT NULL,
	token      TEXT NOT NULL,
	token_key  TEXT NOT NULL,
	expires_ms BIGINT NOT NULL
);
CREATE TABLE events (
	id       BIGINT NOT NULL PRIMARY KEY,
	time_ms  BIGINT NOT NULL,
	kind     TEXT NOT NULL,
	event    TEXT NOT NULL,
	subject  TEXT NOT NULL,
	instance TEXT NOT NULL
);
`
