package systemtest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// Options says what "weft up" is to run.
type Options struct {
	App  string   // the application's main package, such as "examples/shop"; empty for "weft central"
	Args []string // for the application
	// Config is weft.toml. Unless it has listeners or [functions], those get free ports.
	// Central services get free ports unless it gives their addresses.
	Config string
	// Deployed makes it a "weft up" although App is empty. Args then follow the flags.
	Deployed  bool
	Plain     bool     // build without the race detector, which makes a system cost several times as much
	PlainWeft bool     // the same for weft alone, where the application is what is tested
	Prefix    string   // a shell command that runs first, such as "ulimit -n 200"
	Flags     []string // for weft
	// Join makes it a "weft instance" that joins the central services at this address, with Token.
	Join, Token   string
	Home          string // that of an earlier system, to start on its state
	Database      string // the URL of PostgreSQL, from package pgtest; empty for SQLite
	StandardPorts bool   // for a network namespace: Config is taken as it is
}

// System is a running "weft up", "weft central" or "weft instance". Its Process is the controller.
type System struct {
	*Process
	Home  string // the working directory, which holds weft.toml
	Dir   string // the state directory
	Addr  string // "host:port" of the first listener, once Up has returned
	URL   string // the same, after "http://"
	Calls string // "host:port" of the function port, once Up has returned
	// Central is "host:port" of central services, and AdminURL their HTTP API, once Up has returned.
	Central, AdminURL string

	weft string
}

// Up starts a system and waits until all its processes are running.
func Up(tb testing.TB, options Options) *System {
	tb.Helper()
	s := Launch(tb, options)
	if s.Central = options.Join; options.Join == "" {
		central := s.AwaitOutput(`msg="central services are up" at=(\S+) admin=(\S+) `)
		s.Central, s.AdminURL = central[1], central[2]
	}
	if options.App != "" {
		s.AwaitOutput(`msg=joined `)
		s.AwaitServing()
		s.Calls = s.AwaitOutput(`msg="taking calls" at=(\S+) `)[1]
	}
	s.AwaitRunning()
	return s
}

// AwaitServing waits until an application serves, and sets URL and Addr.
func (s *System) AwaitServing() (url string) {
	s.tb.Helper()
	s.URL = s.AwaitOutput(`msg=serving .*at=(\S+)\n`)[1]
	s.Addr = strings.TrimPrefix(s.URL, "http://")
	return s.URL
}

// Launch starts a system and waits for nothing.
func Launch(tb testing.TB, options Options) *System {
	tb.Helper()
	compile := Build
	if options.Plain {
		compile = BuildPlain
	}
	s := &System{Home: cmp.Or(options.Home, tb.TempDir())}
	if options.PlainWeft {
		s.weft = BuildPlain(tb, "cmd/weft")
	} else {
		s.weft = compile(tb, "cmd/weft")
	}
	s.Dir = filepath.Join(s.Home, ".weft")
	config := options.Config
	if !strings.Contains(config, "listeners") {
		config += "\n[[http.listeners]]\naddress = \"127.0.0.1:0\"\n"
	}
	if options.Join != "" {
		config = withFreeAdminPort(config)
	}
	if config = WithFreePorts(config); options.StandardPorts {
		config = options.Config
	}
	if err := os.WriteFile(filepath.Join(s.Home, "weft.toml"), []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}
	script := cmp.Or(options.Prefix, ":") + ` && exec "$@"`
	command := append([]string{"central"}, options.Flags...)
	if options.Join != "" {
		command = slices.Concat([]string{"instance", "--central", options.Join}, options.Flags)
	} else if options.App != "" || options.Deployed {
		command = slices.Concat([]string{"up"}, options.Flags)
	}
	if options.App != "" {
		command = append(command, compile(tb, options.App))
	}
	cmd := exec.Command("sh", slices.Concat([]string{"-c", script, "sh", s.weft}, command, options.Args)...)
	if cmd.Dir = s.Home; options.Join != "" || options.Token != "" {
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+options.Token)
	}
	if options.Database != "" {
		cmd.Env = append(cmd.Environ(), "WEFT_DATABASE="+options.Database)
	}
	s.Process = Start(tb, cmd)
	return s
}

// WithFreePorts gives central services and the function port free ports in a weft.toml that names none for them.
func WithFreePorts(config string) string {
	const heading = "[central]\n"
	before, section, _ := strings.Cut(config, heading)
	if own, _, _ := strings.Cut(section, "\n["); !strings.Contains(own, "address") {
		section = "address = \"127.0.0.1:0\"\nadmin_address = \"127.0.0.1:0\"\n" + section
	}
	if !strings.Contains(config, "[functions]") {
		section += "\n[functions]\naddress = \"127.0.0.1:0\"\n"
	}
	return before + "\n" + heading + section
}

// withFreeAdminPort keeps an instance from 81NN.
func withFreeAdminPort(config string) string {
	const heading, setting = "[instance]\n", "admin_address = \"127.0.0.1:0\"\n"
	switch {
	case strings.Contains(config, heading):
		return strings.Replace(config, heading, heading+setting, 1)
	case strings.Contains(config, "instance."):
		return "instance." + setting + config
	}
	return config + "\n" + heading + setting
}

// Token returns the "admin" or the "client" token.
func (s *System) Token(name string) string {
	s.tb.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name+".token"))
	if err != nil {
		s.tb.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// NewToken creates a token and returns its secret.
func (s *System) NewToken(name string, scopes ...string) string {
	s.tb.Helper()
	secret, err := s.Command(append([]string{"token", "create", name}, scopes...)...).Output()
	testenv.Check(s.tb, err)
	return strings.TrimSpace(string(secret))
}

// Command returns a weft command that finds this system.
func (s *System) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.weft, args...)
	cmd.Dir = s.Home
	return cmd
}

// Run runs a weft command, which must succeed, and returns its output.
func (s *System) Run(args ...string) string {
	s.tb.Helper()
	return s.Begin(args...).Exits(0)
}

// Processes returns the rows of "weft ps", or none while the controller does not answer.
func (s *System) Processes() []server.ProcessStatus {
	rows, _ := server.Instance{Dir: s.Dir}.Processes(context.Background())
	return rows
}

// Await waits for a row with the given role that meets a condition.
func (s *System) Await(role, what string, condition func(server.ProcessStatus) bool) (found server.ProcessStatus) {
	s.tb.Helper()
	testenv.Eventually(s.tb, "the "+role+" "+what, func() bool {
		return slices.ContainsFunc(s.Processes(), func(row server.ProcessStatus) bool {
			found = row
			return string(row.Role) == role && condition(row)
		})
	})
	return found
}

// Running waits for a running process of a role, other than those listed, and returns its ID.
func (s *System) Running(role string, except ...int) int {
	s.tb.Helper()
	return s.Await(role, "to run", func(row server.ProcessStatus) bool {
		return row.State == "running" && !slices.Contains(except, row.PID)
	}).PID
}

// Crash kills a running process of a role, and waits until another runs.
func (s *System) Crash(role string) {
	s.tb.Helper()
	old := s.Running(role)
	testenv.Check(s.tb, syscall.Kill(old, syscall.SIGKILL))
	s.Running(role, old)
}

// AwaitRunning waits until every process is running and none starts or drains.
func (s *System) AwaitRunning() {
	s.tb.Helper()
	testenv.Eventually(s.tb, "all processes to run", func() bool {
		rows := s.Processes()
		return len(rows) > 0 && !slices.ContainsFunc(rows, func(row server.ProcessStatus) bool { return row.State != "running" })
	})
}
