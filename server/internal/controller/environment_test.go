package controller

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/config"
)

func TestSecretLosesOneLineEnding(t *testing.T) {
	path, longest := filepath.Join(t.TempDir(), "secret"), strings.Repeat("x", maxSecretSize)
	for content, want := range map[string]string{
		"a\n": "a", "a\r\n": "a", "a\n\n": "a\n", "a \r": "a \r", "a\nb": "a\nb", longest: longest,
		"\ufeffa\r\n": "a", "\xff\xfea\x00\n\x00": "a", "\xe9\xff": "\xe9\xff",
	} {
		testenv.Check(t, os.WriteFile(path, []byte(content), 0o600))
		if got, err := readSecret(path); got != want || err != nil {
			t.Errorf("%.20q gave %.20q, %v", content, got, err)
		}
	}
}

func TestBadSecretIsNamedButNotShown(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "large"), []byte(strings.Repeat("hunter2", maxSecretSize)), 0o600))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "binary"), []byte("hunter2\x00"), 0o600))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "blank"), []byte("\n"), 0o600))
	for name, want := range map[string]string{"missing": "no such file", "blank": "is empty", "pipe": "not a regular file", ".": "not a regular file", "large": "64 KiB", "binary": "NUL"} {
		path := filepath.Join(dir, name)
		_, err := readSecret(path)
		if text := fmt.Sprint(err); !strings.Contains(text, path) || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSecretsAreReadAtEachStart(t *testing.T) {
	r := newRig(t)
	r.set("shop", "app.secrets.KEY", fmt.Sprintf("%q", r.write("key", "hunter1\n")))
	r.must("shop", shop(1))
	r.write("key", "hunter2\n")
	r.expectAnswer("/?do=env&it=KEY", "hunter1")
	testenv.Must(r.restart("shop"))
	r.must("shop", shop(1))
	r.expectAnswer("/?do=env&it=KEY", "hunter2")

	r.erase("key")
	_, err := r.restart("shop")
	r.expectError(err, "the old one serves on", "app.secrets.KEY: cannot read "+r.path("key"))
	r.expectAnswer("/?do=env&it=KEY", "hunter2")
	if shown := fmt.Sprint(r.said, r.status(), testenv.Must(r.explain(t.Context(), "shop"))); strings.Contains(shown, "hunter") {
		t.Errorf("a secret is in %s", shown)
	}
}

func TestAssignmentHasTheDataSources(t *testing.T) {
	r := newRig(t)
	u := &unit{name: "shop/1", recipe: &recipe{release: 4, settings: config.App{Name: "shop", ReadyPath: "/up", DataSources: map[string]config.DataSource{
		"orders": {Driver: "pgx", DSNFile: r.write("dsn", " postgres://db \n\n"), MaxConnections: 3},
	}}}}
	got := testenv.Must(r.credential(u, false)).Assignment
	if source := got.DataSources["orders"]; got.App != "shop" || got.Release != 4 || got.ReadyPath != "/up" || got.Step ||
		source.Driver != "pgx" || source.DSN != "postgres://db" || source.MaxConnections != 3 {
		t.Errorf("got %+v", got)
	}
	r.erase("dsn")
	_, err := r.credential(u, false)
	r.expectError(err, "app.data_sources.orders.dsn_file: cannot read "+r.path("dsn"))
}
