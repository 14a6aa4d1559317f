package haproxy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/routing"
)

var usual = Options{HTTPS: ":443", HTTP: ":80", Functions: ":3443", Certificate: "/site.pem", Retries: 3}

// instance has default settings, but for its listeners.
func instance(name, host string, listeners ...Listener) Instance {
	if listeners == nil {
		listeners = []Listener{{Address: "127.0.0.1:8000"}}
	}
	return Instance{
		Name: name, Host: host, Network: "10.0.0.9", Listeners: listeners, Functions: "127.0.0.1:3300",
		LivenessPath: "/_weft/live", ReadinessPath: "/_weft/ready", Patience: time.Hour,
		Applications: []Application{{Name: "shop", Cookie: "weft_shop", Routes: []routing.Route{{}}}},
	}
}

func TestChoicesAndAdvice(t *testing.T) {
	network := Listener{Address: "10.0.0.9:8000"}
	socket := Listener{Address: "unix:/run/weft/http.sock", Group: 990, ProxyFrom: []string{"unix"}}
	complete := instance("a", "one", socket, Listener{Address: "[fd00::1]:8000", ProxyFrom: []string{"fd00::/64"}})
	complete.Agent, complete.Functions, complete.DrainDelay = "[fd00::1]:8200", "[fd00::1]:3300", 3*time.Second
	unchecked := instance("b", "two", network)
	unchecked.ReadinessPath, unchecked.Agent = "", "127.0.0.1:8200"
	for name, c := range map[string]struct {
		instances  []Instance
		has, lacks []string
	}{
		"defaults": {
			[]Instance{instance("a", "one")},
			[]string{"server a 127.0.0.1:8000\n", "uri /_weft/live", "server a 127.0.0.1:3300 track weft/a", "Run HAProxy on one", `proxy_from = ["127.0.0.1"]`, "group haproxy"},
			[]string{"stick", "agent", "drain_delay", "use_backend"},
		},
		"one host": {[]Instance{instance("a", "one", network, socket)}, []string{"unix@/run/weft/http.sock send-proxy-v2", "gid 990"}, nil},
		"two hosts": {
			[]Instance{unchecked, complete},
			[]string{
				"server a fd00::1:8000 send-proxy-v2", "agent-addr fd00::1 agent-port 8200", "reach a from fd00::/64", "server b 10.0.0.9:8000\n",
				`agent_address = "10.0.0.9:8200"`, "b gets no calls", "weft config set http.readiness_path", "stick on req.cook(weft_shop)",
			},
			[]string{"unix@", "httpchk", "127.0.0.1", "Run HAProxy on"},
		},
	} {
		config := testenv.Must(Write(c.instances, usual))
		for _, part := range slices.Concat(c.has, c.lacks) {
			if found := strings.Contains(config.Text, part); found != slices.Contains(c.has, part) {
				t.Errorf("%s: %q is there: %v\n%s", name, part, found, config.Text)
			}
		}
		expectAccepted(t, c.instances)
	}
}

// expectAccepted has HAProxy check the configuration, without the ports that need a certificate or root.
func expectAccepted(t *testing.T, instances []Instance) string {
	t.Helper()
	text := testenv.Must(Write(instances, Options{HTTP: "127.0.0.1:8080", Retries: 1})).Text
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
	check := exec.Command(testenv.Program(t, "haproxy"), "-c", "-dW", "-f", path)
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s\n%s", err, output, text)
	}
	return text
}

func TestIPv4HasItsOwnSocket(t *testing.T) {
	text := testenv.Must(Write([]Instance{instance("a", "one")}, Options{HTTP: "[::]:80"})).Text
	if !strings.Contains(text, "bind :80\n    bind :::80 v6only\n") {
		t.Error(text)
	}
}

func TestNamesStayText(t *testing.T) {
	const odd = "a\"b'c\\ #${X}),\nbackend injected\x1b"
	first, second := instance("a", odd, Listener{Address: "unix:/it's #\n\"1\""}), instance("b", odd)
	first.ReadinessPath, second.ReadinessPath, first.Network = odd, odd, odd
	first.Applications = append(first.Applications, Application{Name: "x", Cookie: odd, Routes: []routing.Route{{Host: odd, Prefix: odd}}})
	if text := expectAccepted(t, []Instance{first, second}); strings.Contains(text, "\nbackend injected") || strings.Contains(text, "\x1b") {
		t.Error(text)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	with := func(change func(*Options)) Options {
		options := usual
		change(&options)
		return options
	}
	one := []Instance{instance("a", "one")}
	for want, c := range map[string]struct {
		instances []Instance
		options   Options
	}{
		"no instance":             {nil, usual},
		"--listen 10.0.0.9 for b": {[]Instance{instance("a", "one"), instance("b", "two")}, usual},
		"an instance":             {[]Instance{instance("a\nb", "one")}, usual},
		`gives "h ssl:1"`:         {[]Instance{instance("a", "one", Listener{Address: "h ssl:1"})}, usual},
		"without $":               {[]Instance{instance("a", "one", Listener{Address: "unix:/$HOME"})}, usual},
		`--https is "443"`:        {one, with(func(o *Options) { o.HTTPS = "443" })},
		"are both :443":           {one, with(func(o *Options) { o.HTTP = ":443" })},
		"are both :80":            {one, with(func(o *Options) { o.HTTPS = "[::]:080" })},
		"--retries is -1":         {one, with(func(o *Options) { o.Retries = -1 })},
	} {
		if _, err := Write(c.instances, c.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
