package store

// daemonTables are the tables of daemons, in migration 2.
// Package daemon/ledger defines their data, which is cut into parts so that no row is large, and compressed.
const daemonTables = `
CREATE TABLE daemon_log (
	id   BIGINT NOT NULL PRIMARY KEY,
	data BYTEA NOT NULL
);
CREATE TABLE daemon_images (
	name  TEXT NOT NULL,
	part  BIGINT NOT NULL,
	batch BIGINT NOT NULL,
	data  BYTEA NOT NULL,
	PRIMARY KEY (name, part)
);
`
