package interfacesuite

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/weft/weft/client"
)

func deployOperations() []operation {
	deploy := func(s *system, name string, flags ...string) step {
		return s.weft(nil, append(append([]string{"deploy", "--name", name}, flags...), s.self, workerCommand)...)
	}
	// anew makes a release of the same binary.
	anew := func(s *system, _ int) step {
		return func(ctx context.Context) error {
			s.serial++
			return deploy(s, appName, "--env", "SERIAL="+strconv.Itoa(s.serial))(ctx)
		}
	}
	changing := running("Change a setting twice", "config set deploy.keep_releases 11", "config set deploy.keep_releases 12")
	return []operation{
		{unit: "settings", sizes: [...]int{1, 100, 1000}, grow: func(ctx context.Context, s *system, _, to int) error {
			var flags []string
			for _, name := range numbered("env.SETTING", to) {
				flags = append(flags, "--set", name+"="+text(30))
			}
			return deploy(s, appName, flags...)(ctx)
		}, jobs: []job{getting("List applications", "/v1/apps"), running("Show settings", "config get"), running("List stored settings", "config list"), changing}},
		{unit: "applications", sizes: [...]int{1, 3, 30}, grow: func(ctx context.Context, s *system, from, to int) error {
			if from == 0 {
				return s.weft(nil, "config", "unset", "--app", appName, "env")(ctx)
			}
			return adding(1, func(ctx context.Context, s *system, n int) error {
				name := "app" + strconv.Itoa(n)
				return deploy(s, name, "--create", "--route", "/"+name)(ctx)
			})(ctx, s, from, to)
		}, jobs: []job{
			viaCLI("Deploy", anew), viaCLI("Deploy and roll back", func(s *system, size int) step {
				return steps(anew(s, size), s.weft(nil, "rollback", appName))
			}), changing, running("Show settings", "config get"),
			running("Scale up and down", "scale "+appName+" 2", "scale "+appName+" 1"),
			getting("List applications", "/v1/apps"), running("List applications", "apps"),
			getting("List releases", "/v1/apps/"+appName+"/releases"), running("List releases", "releases "+appName),
			getting("List processes", "/v1/processes"), running("List processes", "ps"), running("List services", "services"),
			getting("Read traffic", "/v1/traffic"), running("Read traffic", "top --once --interval 100ms"),
			getting("Read metrics", "/metrics"), getting("List events", "/v1/events"), backingUp(),
		}},
	}
}

func tokenOperations() []operation {
	createAndRevoke := func(ctx context.Context, s *system, name string) error {
		if _, err := s.client.CreateToken(ctx, name, "read"); err != nil {
			return err
		}
		return outcome(s.client.RevokeToken(ctx, name))
	}
	return []operation{
		{unit: "entries", sizes: [...]int{10, 400, 4000}, grow: adding(8, func(ctx context.Context, s *system, _ int) error {
			return s.api(http.MethodPost, "/v1/caches/clear", object{"app": appName})(ctx)
		}), jobs: []job{
			paging("List the audit log", "/v1/audit", "action"), running("List the audit log", "audit --limit 0"),
			getting("Search the audit log", "/v1/audit?who=nobody"), running("Search the audit log", "audit --who nobody"),
		}},
		{unit: "tokens", sizes: [...]int{1, 90, 900}, grow: adding(8, func(ctx context.Context, s *system, n int) error {
			return outcome(s.client.CreateToken(ctx, "token"+strconv.Itoa(n), "read", "locks"))
		}), jobs: []job{
			viaClient("Create and revoke", func(s *system, _ int) step {
				return func(ctx context.Context) error { return createAndRevoke(ctx, s, "passing") }
			}),
			running("Create and revoke", "token create passing read", "token revoke passing"),
			viaClient("List tokens", func(s *system, _ int) step {
				return func(ctx context.Context) error { return outcome(s.client.Tokens(ctx)) }
			}),
			running("List tokens", "token list"), getting("Check a token", "/v1/whoami"), running("Make a console link", "console"),
			viaClient("Connect and close", func(s *system, _ int) step {
				return func(ctx context.Context) error { return closing(s.dial(ctx)) }
			}),
		}},
	}
}

func closing(c *client.Client, err error) error {
	if err != nil {
		return err
	}
	return c.Close()
}

func monitoringOperations() []operation {
	logging := func(s *system, lines int) step { return s.visit(logPath+strconv.Itoa(lines), nil, nil, 0) }
	limited := func(name, path, command string) []job {
		return []job{
			viaAPI(name, func(s *system, size int) step { return s.api(http.MethodGet, fmt.Sprint(path, "?limit=", size), nil) }),
			viaCLI(name, func(s *system, size int) step { return s.weft(nil, command, "--limit", strconv.Itoa(size)) }),
		}
	}
	return []operation{
		{unit: "lines", sizes: [...]int{10, 1000, 10_000}, jobs: []job{
			viaHTTP("Log", logging),
			viaCLI("Read the log", func(s *system, size int) step { return s.weft(nil, "logs", "--lines", strconv.Itoa(size)) }),
		}},
		{unit: "connections", sizes: [...]int{10, 500, 5000}, grow: adding(8, openConnection), jobs: append(limited("List all connections", "/v1/connections", "conns"),
			getting("List the slowest connections", "/v1/connections"), getting("Read metrics", "/metrics"),
			running("List processes", "ps"), running("Start the command alone", "help"))},
		{unit: "rows asked for", sizes: [...]int{10, 100, 1000}, jobs: limited("List slow requests", "/v1/slow", "slow")},
		{unit: "workers", sizes: [...]int{1, 4, 40}, grow: func(ctx context.Context, s *system, _, to int) error {
			return s.weft(nil, "scale", appName, strconv.Itoa(to))(ctx)
		}, jobs: []job{
			viaHTTP("Request", func(s *system, _ int) step { return s.visit("/", nil, nil, 0) }),
			getting("List processes", "/v1/processes"), running("List processes", "ps"), running("List queues", "queues"),
			getting("Read metrics", "/metrics"), running("Restart the workers", "restart "+appName),
		}},
	}
}

// openConnection leaves a connection idle after one request.
func openConnection(ctx context.Context, s *system, _ int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address.String())
	if err != nil {
		return err
	}
	s.kept <- conn
	if _, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
		return err
	}
	return outcome(conn.Read(make([]byte, 1024)))
}
