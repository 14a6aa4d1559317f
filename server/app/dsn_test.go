package app

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestErrorsKeepTheDSNToThemselves(t *testing.T) {
	const withheld = "the driver's error is withheld"
	for _, c := range []struct{ dsn, text, want string }{
		{"postgres://u:hunter2@db/x", "cannot parse `postgres://u:xxxxx@db/x`", withheld},
		{"host=db password=hunter2", `bad: "host=db  PASSWORD =hunter2"`, withheld},
		{"/var/x.db?a=b", "cannot open /var/x.db?a=b", withheld},
		{"postgres://u:hun/ter2@db/x", `invalid port ":hun" after host`, `invalid port ":***" after host`},
		{"postgres://u:hun%74er2@db/x", "hunter2 is wrong", "*** is wrong"},
		{"u:hun@ter2@tcp(db)/x", "unknown network ter2@tcp", "unknown network ***@tcp"},
		{"password=correct horse host=db1", `missing "=" after "horse" for host db1`, `missing "=" after "***" for host db1`},
		{"password='a b=horse' host=db1", "horse", "***"},
		{"postgres://shop:hunter2@db1/x", "failed to connect to `user=shop`: db1: connection refused", "`user=shop`: db1: connection refused"},
	} {
		err := withoutDSN(fmt.Errorf("%s: %w", c.text, driver.ErrBadConn), c.dsn)
		if !strings.Contains(err.Error(), c.want) || !errors.Is(err, driver.ErrBadConn) || errors.Unwrap(err) != nil {
			t.Errorf("%s: %v", c.dsn, err)
		}
	}
}
