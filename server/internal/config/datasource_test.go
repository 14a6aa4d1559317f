package config

import (
	"path"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestDataSourceIsCheckedWithoutShowingItsDSN(t *testing.T) {
	const dsn = "postgres://shop:hunter2@db/shop"
	for source, want := range map[DataSource]string{
		{Driver: "pgx/v5", DSN: dsn}:                  "",
		{Driver: "sqlite", DSNFile: "dsn"}:            "",
		{DSN: dsn}:                                    "",
		{DSNFile: path.Join("/etc", dsn)}:             "looks like a DSN",
		{DSNFile: "/etc/host=db password=hunter2"}:    "looks like a DSN",
		{DSNFile: "/etc/shop:hunter2@tcp(db)/shop"}:   "looks like a DSN",
		{Driver: dsn, DSN: "pgx"}:                     "x.driver must be",
		{Driver: "pgx"}:                               "",
		{Driver: "pgx", DSN: dsn, DSNFile: "dsn"}:     "remove one",
		{Driver: "pgx", DSN: dsn, MaxConnections: -1}: "x.max_connections is -1",
	} {
		err := source.check("x")
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%+v: %v", source, err)
		}
	}
}

func TestTheStrongerOfDSNAndDSNFileIsUsed(t *testing.T) {
	for _, c := range []struct {
		file, key string
		want      DataSource
	}{
		{"dsn", "dsn_file", DataSource{DSNFile: "/stored", MaxConnections: 16}},
		{"dsn_file", "dsn", DataSource{DSN: "/stored", MaxConnections: 16}},
	} {
		instance := local(t, "[app.data_sources]\na."+c.file+" = '/local'\nb.dsn = 'other'")
		got := testenv.Must(instance.ForApp("shop", nil, nil, []Setting{stored(shop, "data_sources.a."+c.key, "/stored")})).DataSources
		if got["a"] != c.want || got["b"].DSN != "other" {
			t.Errorf("%s over %s: %+v", c.key, c.file, got)
		}
	}
}
