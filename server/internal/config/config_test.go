package config

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
)

// parse reads text as the weft.toml of "weft up ./shop".
func parse(text string) (Config, error) {
	c := Default()
	if err := c.decode(DefaultFile, []byte(text)); err != nil {
		return c, err
	}
	if c.App.Binary == "" {
		c.App.Binary = "./shop"
	}
	return c, c.Complete()
}

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	c, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const sample = `# production
number = 7
[app]
args = ["-region", "Zürich west"]
workers = 2
shutdown_timeout = "1m 30s"
env = { GREETING = "café" }
[[http.listeners]]
address = "unix:/run/weft.sock"
mode = "666"
proxy_from = ["unix"]
[[http.listeners]]
address = ":80"
proxy_from = ["10.0.0.0/24", "::1"]
`

func TestFileOverridesOnlyWhatItNames(t *testing.T) {
	c := mustParse(t, sample)
	if c.Number != 7 || c.App.Workers != 2 || c.App.ShutdownTimeout != Duration(90*time.Second) ||
		c.App.Args[1] != "Zürich west" || c.App.Env["GREETING"] != "café" || len(c.HTTP.Listeners) != 2 {
		t.Errorf("misread as %+v", c)
	}
	if mode, _ := c.HTTP.Listeners[0].Permissions(); mode != 0o666 {
		t.Errorf("mode %o", mode)
	}
	if c.Dir != ".weft" || c.App.Slots != Default().App.Slots {
		t.Errorf("defaults were lost: %+v", c)
	}
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "BOM": "\ufeff" + sample, "UTF-16": utf16, "no last newline": strings.TrimSpace(sample),
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, mustParse(t, sample)) {
			t.Errorf("%s: misread as %+v", name, got)
		}
	}
}

func TestSettingsThatFollowFromOthers(t *testing.T) {
	if got := mustParse(t, "number = 7").HTTP.Listeners; len(got) != 1 || got[0].Address != "127.0.0.1:8007" {
		t.Errorf("listeners %+v", got)
	}
	if got := mustParse(t, "number = 7").Central; got.Address != "127.0.0.1:3207" || got.AdminAddress != "127.0.0.1:8107" {
		t.Errorf("central services %+v", got)
	}
	for binary, want := range map[string]string{
		"bin/shop": "shop", "./my shop (2)": "my-shop-2", "/opt/店": "app", ".hidden": "hidden", strings.Repeat("a", 70): strings.Repeat("a", 64),
	} {
		if got := mustParse(t, fmt.Sprintf("app.binary = %q", binary)).App.Name; got != want {
			t.Errorf("%s is named %q, want %q", binary, got, want)
		}
	}
}

func TestMistakesGetOneLineWithCauseAndCure(t *testing.T) {
	const listener = "[[http.listeners]]\n"
	for text, want := range map[string]string{
		"[app]\nwrokers = 2":               `weft.toml:2: unknown key "app.wrokers"; did you mean app.workers?`,
		"workers = 2":                      `weft.toml:1: unknown key "workers"; did you mean app.workers?`,
		"[htp]\nloops = 2":                 `did you mean http?`,
		"[http]\ncolour = 2":               `docs/configuration.md lists the keys`,
		listener + `addrss = ":80"`:        `did you mean http.listeners.address?`,
		"[app]\nstream_grace = 10":         `weft.toml:2: app.stream_grace must be a duration in quotes, like "30s"`,
		"[http]\ndrain_delay = 1.5":        `weft.toml:2: http.drain_delay must be a duration in quotes`,
		"[app]\nhang_timeout = 30s":        `durations in straight quotes`,
		"[app]\nhang_timeout = '30'":       `weft.toml:2: app.hang_timeout: "30" is not a duration; write it with a unit`,
		"[app]\nhang_timeout = '-1s'":      `app.hang_timeout is -1s; choose from 1s to`,
		"[app]\nworkers = '2'":             `app.workers must be a whole number without quotes`,
		"[app]\nworkers = 0":               `app.workers is 0; choose from 1 to 256`,
		"[app]\nworkers = 1\nworkers = 2":  `weft.toml:3: workers: key workers is already defined`,
		"[app]\nargs = '-v'":               `app.args must be a list of texts`,
		"[app]\nname = 'a/b'":              `"a/b" cannot name an application`,
		"[app]\nbinary = “shop”":           `weft.toml:2: unexpected character outside ASCII`,
		"[[app]]":                          `app must be a table, under the heading [app]`,
		"[app.env]\nPORT = 80":             `weft.toml:2: app.env.PORT must be text in quotes`,
		"[app.env]\n'A=B' = 'c'":           `cannot name a variable`,
		`app.env.A = "\u0000"`:             `has a NUL`,
		`app.args = ["\u0000"]`:            `has a NUL`,
		"number = 07":                      `leave out the zero`,
		"system = 'a b'":                   `"a b" cannot name a system`,
		"listen = '10.0.0.1:80'":           `without a port`,
		"instance.name = 'a/1'":            `"a/1" cannot name an instance`,
		"instance.advertise = '0.0.0.0'":   `give one address of this host`,
		"instance.agent_address = '8200'":  `write it as "host:port"`,
		"number = 100":                     `number is 100; choose from 0 to 99`,
		"# old\rnumber = 1\r":              `LF or CRLF`,
		"http.listeners = [':80']":         `written as [[http.listeners]]`,
		"http.liveness_path = 'healthz'":   `write a path like "/healthz"`,
		"http.liveness_path = '/a?b'":      `write a path like "/healthz"`,
		"http.liveness_path = '/é'":        `write a path like "/healthz"`,
		"central.address = '3200'":         `central.address is "3200"; write it as "host:port"`,
		"central.address = 3200":           `central.address must be text in quotes`,
		"central.admin_address = ':65536'": `central.admin_address is ":65536"`,
		"central.always_tls = 'yes'":       `must be true or false`,
		"central.certificate = 'a.pem'":    `go together`,
		"central.max_locks = 0":            `central.max_locks is 0; choose from 1`,
		"central.max_ttl = '5s'":           `central.max_ttl is 5s; choose from 10s`,

		"http.liveness_path = '/_weft/ready'":                    `are the same`,
		listener + "address = '8000'":                            `write the address as "host:port"`,
		listener + "address = 'http://localhost:80'":             `write the address as "host:port"`,
		listener + "address = 'unix:'":                           `write the address as "host:port"`,
		listener + "address = ':80'\nmode = '660'":               `mode is for a Unix socket`,
		listener + "address = 'unix:s'\nmode = 'rw'":             `written like "660"`,
		listener + "address = ':80'\nproxy_from = ['lb']":        `weft.toml:3: http.listeners.proxy_from: "lb" is not an IP address`,
		listener + "address = ':80'\nproxy_from = [1]":           `weft.toml:3: http.listeners.proxy_from must be a list of texts`,
		listener + "address = 'unix:s'\nproxy_from = [{}]":       `must be a list of texts`,
		listener + "address = ':80'\nproxy_from = ['unix']":      `proxy_from takes addresses for a TCP listener`,
		strings.Repeat(listener+"address = ':80'\n", 65):         `http.listeners is 65; choose from 1 to 64`,
		listener + "address = ':80'\nproxy_from = " + tooManyIPs: `proxy_from lists is 513`,
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80q:\n got %v\nwant %s", text, err, want)
		}
	}
}

var tooManyIPs = "[" + strings.Repeat("'::1',", maxProxyPeers+1) + "]"

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv(EnvDir, "")
	load := func(path, text string) Config {
		t.Helper()
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	if c, err := Load(""); err != nil || !reflect.DeepEqual(c, Default()) {
		t.Errorf("without a file: %+v, %v", c, err)
	}
	if _, err := Load("missing.toml"); err == nil || !strings.Contains(err.Error(), "check --config") {
		t.Errorf("a named file may be missing: %v", err)
	}
	c := load("etc/a.toml", "dir = 'state'\napp.binary = 'shop'\n[http]\naccess_log = '/log'\nlisteners = [{address = 'unix:s'}]")
	if got := fmt.Sprintln(c.Dir, c.App.Binary, c.HTTP.AccessLog, c.HTTP.Listeners[0].Address); got != "etc/state etc/shop /log unix:etc/s\n" {
		t.Errorf("paths are not relative to the file: %s", got)
	}
	if dir := load("etc/a.toml", "").Dir; dir != ".weft" {
		t.Errorf("the default directory moved to %s", dir)
	}
	if binary := load("b.toml", "app.binary = './test'").App.Binary; binary != "./test" {
		t.Errorf("./test became %s, which is also on PATH", binary)
	}
	t.Setenv(EnvDir, "from-env")
	if dir := load("b.toml", "dir = 'state'").Dir; dir != "from-env" {
		t.Errorf("$WEFT_DIR lost to %s", dir)
	}
}

func TestOnlyListedPeersSendProxyHeaders(t *testing.T) {
	c := mustParse(t, "[[http.listeners]]\naddress = ':80'\nproxy_from = ['10.0.0.7/24', '::1', '::ffff:192.0.2.0/120', 'fe80::/10']")
	for peer, want := range map[string]bool{
		"10.0.0.1": true, "::ffff:10.0.0.1": true, "::1": true, "192.0.2.9": true, "fe80::1%eth0": true, "10.0.1.1": false, "127.0.0.1": false,
	} {
		if got := c.HTTP.Listeners[0].ExpectsProxy(netip.MustParseAddr(peer)); got != want {
			t.Errorf("%s: %t", peer, got)
		}
	}
	if c.HTTP.Listeners[0].ExpectsProxy(netip.Addr{}) || !mustParse(t, sample).HTTP.Listeners[0].ExpectsProxy(netip.Addr{}) {
		t.Error(`only "unix" stands for the peer of a Unix socket`)
	}
}

func TestSettingsReachTheICMUnchanged(t *testing.T) {
	sent := mustParse(t, sample).HTTP
	encoded, _ := json.Marshal(sent)
	var received HTTP
	if err := json.Unmarshal(encoded, &received); err != nil || !reflect.DeepEqual(sent, received) {
		t.Errorf("sent %+v, received %+v, %v", sent, received, err)
	}
}

func TestManualListsEveryKeyAndItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	keys := knownKeys()
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-zA-Z_.]+)` \\| (?:`([^`]+)` \\|)?").FindAllStringSubmatch(string(page), -1) {
		key, stated := row[1], row[2]
		if keys[key] == nil {
			t.Errorf("the manual lists %s twice, or there is no such key", key)
		}
		delete(keys, key)
		if stated == "" || strings.Contains(key, anyName) {
			continue
		}
		c := Default()
		if err := toml.Unmarshal([]byte(key+" = "+stated), &c); err != nil || !reflect.DeepEqual(c, Default()) {
			t.Errorf("the default of %s is not %s (%v)", key, stated, err)
		}
	}
	for key, value := range keys {
		if value.Kind() == reflect.Map {
			value = value.Elem()
		}
		if !isTable(value) {
			t.Errorf("the manual does not list %s", key)
		}
	}
	for _, example := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		mustParse(t, example[1])
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sample)
	f.Add("[app]\nwrokers = 2")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text); err != nil && err.Error() == "" {
			t.Error("an error without words")
		}
	})
}
