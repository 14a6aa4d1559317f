package store

// deployTables are the tables of releases and settings, in migration 2. A record is JSON: of
// a rollout.App in applications, and of a catalog.Progress in rollout_endings.
const deployTables = `
CREATE TABLE applications (name TEXT NOT NULL PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE rollout_endings (request TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, record TEXT NOT NULL);
CREATE TABLE known_instances (name TEXT NOT NULL PRIMARY KEY, seen_ms BIGINT NOT NULL);
CREATE TABLE binaries (
	digest TEXT NOT NULL PRIMARY KEY,
	size BIGINT NOT NULL,
	arch TEXT NOT NULL,
	has_step BIGINT NOT NULL,
	upload TEXT NOT NULL
);
CREATE TABLE binary_chunks (upload TEXT NOT NULL, ordinal BIGINT NOT NULL, frame BYTEA NOT NULL, PRIMARY KEY (upload, ordinal));
`
