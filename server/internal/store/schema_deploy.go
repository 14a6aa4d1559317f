package store

// deployTables are the tables of releases and settings, in migration 2.
const deployTables = ``
