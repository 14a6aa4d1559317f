// Package daemonapi tests what is built on daemons: the commands, the HTTP API, schedules and the bridge.
package daemonapi

import (
	"context"
	"flag"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line overrides it
	systemtest.Main(m)
}

const subject = "test/daemonapi/subject"

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

type rig struct {
	*systemtest.System
	t     *testing.T
	ctx   context.Context
	admin *client.Client
}

func up(t *testing.T, config string, schedules ...string) rig {
	t.Parallel()
	r := rig{System: systemtest.Up(t, systemtest.Options{App: subject, Config: config, Args: schedules}), t: t}
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	t.Cleanup(cancel)
	admin, err := client.Dial(ctx, r.Central, client.WithToken(r.Token("admin")))
	must(t, err)
	t.Cleanup(func() { admin.Close() })
	r.ctx, r.admin = ctx, admin
	return r
}

func (r rig) start(args ...string) string {
	r.t.Helper()
	return strings.TrimSuffix(r.Run(append([]string{"daemon", "start", "echo"}, args...)...), "\n")
}

// await waits until a daemon meets a condition.
func (r rig) await(address, what string, condition func(client.DaemonDetails) bool) (details client.DaemonDetails) {
	r.t.Helper()
	testenv.Eventually(r.t, address+" "+what, func() bool {
		var err error
		details, err = r.admin.Daemons().Daemon(address).Show(r.ctx)
		return err == nil && condition(details)
	})
	return details
}
