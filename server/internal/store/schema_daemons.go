package store

// daemonTables are the tables of daemons, in migration 2.
const daemonTables = ``
