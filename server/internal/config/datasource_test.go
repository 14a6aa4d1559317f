package config

import (
	"strings"
	"testing"
)

func TestDataSourceIsCheckedWithoutShowingItsDSN(t *testing.T) {
	const dsn = "postgres://shop:hunter2@db/shop"
	for source, want := range map[DataSource]string{
		{Driver: "pgx/v5", DSN: dsn}:                  "",
		{Driver: "sqlite", DSNFile: "dsn"}:            "",
		{DSN: dsn}:                                    "x.driver must be",
		{Driver: dsn, DSN: "pgx"}:                     "x.driver must be",
		{Driver: "pgx"}:                               "x needs a dsn",
		{Driver: "pgx", DSN: dsn, DSNFile: "dsn"}:     "remove one",
		{Driver: "pgx", DSN: dsn, MaxConnections: -1}: "x.max_connections is -1",
	} {
		err := source.check("x")
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%+v: %v", source, err)
		}
	}
}
