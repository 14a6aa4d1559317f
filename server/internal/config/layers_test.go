package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

var (
	shop      = Scope{App: "shop"}
	web1      = Scope{Instance: "web1"}
	shopOnWeb = Scope{App: "shop", Instance: "web1"}
)

func stored(scope Scope, key string, words ...string) Setting {
	return testenv.Must(NewSetting(scope, key, words...))
}

// local reads text as the file of the instance web1, which has been given no binary.
func local(t *testing.T, text string) Config {
	t.Helper()
	c := Default()
	testenv.Check(t, c.decode(DefaultFile, []byte("instance.name = 'web1'\n"+text)))
	testenv.Check(t, c.CompleteWithoutApp())
	return c
}

func explained(t *testing.T, c Config, app, key string, settings []Setting) string {
	t.Helper()
	values, err := c.Explain(app, []string{"-v"}, map[string]string{"A": "released"}, settings)
	testenv.Check(t, err)
	i := slices.IndexFunc(values, func(s Setting) bool { return s.Key == key })
	if i < 0 {
		return "not listed"
	}
	return values[i].Value + " " + values[i].Origin()
}

func TestEachSourceOverridesThoseBeforeIt(t *testing.T) {
	given := Setting{Scope: shop, Key: "app.workers", Value: "2", Source: FromGiven}
	others := []Setting{stored(Scope{App: "other"}, "workers", "99"), stored(Scope{Instance: "web2"}, "app.workers", "99")}
	check := func(c Config, settings []Setting, want string) {
		t.Helper()
		if got := explained(t, c, "shop", "app.workers", append(settings, others...)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check(local(t, ""), nil, "1 default")
	settings := []Setting{given}
	check(local(t, ""), settings, "2 given")
	c := local(t, "app.workers = 3")
	check(c, settings, "3 file")
	c.App.Workers = 4
	c.Record(FromFlag, "app.workers")
	check(c, settings, "4 flag")
	for _, step := range []struct {
		scope         Scope
		value, origin string
	}{{Scope{}, "5", "the system"}, {web1, "6", "web1"}, {shop, "7", "shop"}, {shopOnWeb, "8", "shop on web1"}} {
		settings = slices.Insert(settings, 0, stored(step.scope, "app.workers", step.value))
		check(c, settings, step.value+" database, for "+step.origin)
	}
	if lost := c.Overridden([]string{"shop"}, settings); len(lost) != 1 || lost[0].Value != "4" || lost[0].Source != FromFlag {
		t.Errorf("overridden: %+v", lost)
	}
}

func TestAFileDescribesOnlyTheApplicationThatItNames(t *testing.T) {
	c := local(t, "[app]\nname = 'shop'\nworkers = 3\nhang_timeout = '7s'\nsecrets.KEY = 'key.txt'\nenv.B = 'local'")
	own, other := testenv.Must(c.ForApp("shop", nil, map[string]string{"A": "released"}, nil)), testenv.Must(c.ForApp("other", nil, nil, nil))
	if own.Workers != 3 || !filepath.IsAbs(own.Secrets["KEY"]) || own.Env["A"] != "released" || own.Env["B"] != "local" {
		t.Errorf("its own: %+v", own)
	}
	if other.Workers != 1 || len(other.Secrets)+len(other.Env) != 0 || other.HangTimeout != Duration(7*time.Second) {
		t.Errorf("another: %+v", other)
	}
}

func TestAListenersSocketIsRelativeToTheFile(t *testing.T) {
	c := Default()
	testenv.Check(t, c.decode("/etc/shop/weft.toml", []byte("[app.listeners]\na = 'unix:run/a.sock'\nb = ':9000'")))
	if got := c.App.Listeners; got["a"] != "unix:/etc/shop/run/a.sock" || got["b"] != ":9000" {
		t.Errorf("%v", got)
	}
}

func TestWhatWentIntoAReleaseDoesNotOverrideTheNext(t *testing.T) {
	c := mustParse(t, "[app]\nargs = ['old']\nenv.A = 'old'\nroutes = ['/a/']\nworkers = 2")
	c.App.Workers = 3
	c.Record(FromFlag, "app.workers")
	if app := testenv.Must(c.ForApp("shop", []string{"new"}, nil, nil)); app.Args[0] != "new" || len(app.Env) != 0 {
		t.Errorf("%+v", app)
	}
	want := []Setting{{shop, "app.routes", "['/a']", FromGiven}, {shop, "app.workers", "3", FromGiven}}
	if got := c.Given(); !slices.Equal(got, want) || CheckStored(got) != nil {
		t.Errorf("given %+v: %v", got, CheckStored(got))
	}
}

func TestKeysOfOneTableComeFromSeveralSources(t *testing.T) {
	c := local(t, "[app.data_sources.'a.b']\ndriver = 'pgx'\ndsn = 'password=hunter2'")
	settings := []Setting{stored(shop, "data_sources.'a.b'.max_connections", "5"), stored(shop, "env.B", "two words"), stored(web1, "http.idle_timeout", "90s")}
	if got := testenv.Must(c.ForApp("shop", nil, nil, settings)).DataSources["a.b"]; got.Driver != "pgx" || got.MaxConnections != 5 {
		t.Errorf("%+v", got)
	}
	for _, want := range [][3]string{
		{"shop", "app.data_sources.'a.b'.dsn", "'(hidden)' file"},
		{"shop", "app.env.A", "'released' release"},
		{"shop", "app.args", "['-v'] release"},
		{"shop", "app.env.B", "'two words' database, for shop"},
		{"shop", "http.idle_timeout", "not listed"},
		{"", "http.idle_timeout", "'1m30s' database, for web1"},
		{"", "central.database", "'' default"},
	} {
		if got := explained(t, c, want[0], want[1], settings); got != want[2] {
			t.Errorf("%s is %s, want %s", want[1], got, want[2])
		}
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, bad := range []struct {
		scope      Scope
		line, want string
	}{
		{shop, "wrokers 2", "did you mean app.workers?"},
		{shop, "workers=2", "is not a key"},
		{shop, "workers many", "app.workers must be a whole number"},
		{shop, "workers 1.5", "app.workers must be a whole number"},
		{shop, "workers 0", "app.workers is 0; choose from 1"},
		{shop, "workers 1 2", "takes one value"},
		{shop, "hang_timeout 30", "write it with a unit"},
		{shop, "memory_limit 512", "app.memory_limit is 512B; choose from 1MiB"},
		{shop, "workers .5", "app.workers must be a whole number"},
		{shop, "workers 0300", "app.workers is 300; choose from 1"},
		{shop, "memory_limit 1,5GB", "has a comma"},
		{shop, "memory_limit lots", "is not a size"},
		{shop, "routes http://a/b", "has a scheme or a port"},
		{shop, "routes /a,/b", "has a comma"},
		{shop, "routes /a/*", "covers all below it"},
		{shop, "routes [/a]", "is not one in TOML"},
		{shop, "routes []\napp.user='root'", "is not one in TOML"},
		{shop, "instances a,b", "cannot name an instance"},
		{shop, "secrets.KEY key.txt", "give the whole path"},
		{shop, "listeners.grpc unix:grpc.sock", "give the whole path"},
		{shop, "listeners.grpc 9000", `write the address as "host:port"`},
		{shop, "env x", "is a table"},
		{shop, "binary /bin/x", "weft deploy"},
		{shop, "http.idle_timeout 1s", "leave out --app"},
		{Scope{}, "app.routes /a", "name one with --app"},
		{Scope{}, "central.max_locks 5", "set it in weft.toml"},
		{Scope{}, "http.liveness_path /_weft/ready", "are the same"},
		{Scope{}, "deploy.keep_releases 1", "choose from 2"},
		{web1, "deploy.probation 1s", "leave out --instance"},
		{Scope{App: "a/b"}, "workers 1", "cannot name an application"},
	} {
		words := strings.Split(bad.line, " ")
		s, err := NewSetting(bad.scope, words[0], words[1:]...)
		if err == nil {
			err = CheckStored([]Setting{s})
		}
		if err == nil || !strings.Contains(err.Error(), bad.want) {
			t.Errorf("%q: got %v, want %s", bad.line, err, bad.want)
		}
	}
}

func TestStoredTextStaysText(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("a.\"'\\\n\r #[]é\x7f")))
	rapid.Check(t, func(t *rapid.T) {
		name, value, args := "x"+text.Draw(t, "name"), text.Draw(t, "value"), append([]string{"-"}, rapid.SliceOf(text).Draw(t, "args")...)
		settings := []Setting{stored(shop, JoinKey("env", name), value), stored(shop, "args", args...)}
		app, err := Default().ForApp("shop", nil, nil, settings)
		if err != nil || CheckStored(settings) != nil || len(app.Env) != 1 || app.Env[name] != value || !slices.Equal(app.Args, args) {
			t.Fatalf("%+v became %+v, %v", settings, app, err)
		}
	})
}

func TestAMistypedLineDoesNotShowItsPassword(t *testing.T) {
	for _, text := range []string{"central.database = postgres://u:hunter2@db/weft", "central.database = 'mysql://u:hunter2@db'", "[app.data_sources.a]\ndsn = “hunter2”"} {
		if _, err := parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzSetting(f *testing.F) {
	f.Add("env.A", "b")
	f.Add("routes", `["/a"]`)
	f.Add("http.queue_length", "5")
	f.Fuzz(func(t *testing.T, key, word string) {
		if s, err := NewSetting(shop, key, word); err == nil && s.check() != nil {
			t.Errorf("%+v was made and is refused: %v", s, s.check())
		}
	})
}
