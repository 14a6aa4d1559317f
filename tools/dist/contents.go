package main

import (
	"bytes"
	"compress/gzip"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/weft/weft/internal/manual"
)

// This file says what a package holds.

//go:embed files
var sources embed.FS

var unitTemplate = template.Must(template.ParseFS(sources, "files/unit.tmpl"))

// Both packages have these below their prefix. The .deb also puts them into /etc/weft.
const (
	configFile      = "share/weft/weft.toml"
	environmentFile = "share/weft/environment"
)

// file has a path below the prefix, which is /usr or /usr/local.
type file struct {
	path    string
	content []byte
}

func (f file) mode() fs.FileMode {
	if strings.HasPrefix(f.path, "bin/") {
		return 0o755
	}
	return 0o644
}

func source(name string) []byte {
	content, err := sources.ReadFile("files/" + name)
	if err != nil {
		panic(err)
	}
	return content
}

func (r *release) contents(prefix string, binary []byte) []file {
	all := slices.Concat([]file{{"bin/weft", binary}}, units(prefix), r.shared)
	slices.SortFunc(all, func(a, b file) int { return strings.Compare(a.path, b.path) })
	return all
}

func units(prefix string) (all []file) {
	for _, unit := range []struct{ Name, Command, Description, After, Prefix string }{
		{"weft", "up", "Weft: central services and an instance", "", prefix},
		{"weft-central", "central", "Weft: central services", "", prefix},
		{"weft-instance", "instance", "Weft: an instance", "weft-central.service", prefix},
	} {
		var text bytes.Buffer
		if err := unitTemplate.Execute(&text, unit); err != nil {
			panic(err)
		}
		all = append(all, file{"lib/systemd/system/" + unit.Name + ".service", text.Bytes()})
	}
	return all
}

func sharedFiles(weft, manDir, version string) ([]file, error) {
	reference, err := os.ReadFile("docs/configuration.md")
	if err != nil {
		return nil, err
	}
	settings := manual.Settings(string(reference))
	all := []file{
		{configFile, []byte(manual.CommentedConfig(settings))},
		{environmentFile, source("environment")},
		{"share/weft/application-users.conf", source("application-users.conf")},
		{"share/man/man5/weft.toml.5.gz", gzipped([]byte(manual.ConfigPage(settings, version)))},
	}
	for shell, path := range map[string]string{
		"bash": "share/bash-completion/completions/weft", "zsh": "share/zsh/site-functions/_weft", "fish": "share/fish/vendor_completions.d/weft.fish",
	} {
		script, err := output(nil, weft, "completion", shell)
		if err != nil {
			return nil, err
		}
		all = append(all, file{path, script})
	}
	if _, err := output(nil, weft, "manual", manDir); err != nil {
		return nil, err
	}
	for pattern, into := range map[string]string{
		manDir + "/*.1": "share/man/man1/", "*.md": "share/doc/weft/", "docs/*.*": "share/doc/weft/docs/",
	} {
		paths, _ := filepath.Glob(pattern) // which is valid
		for _, path := range paths {
			f := file{path: into + filepath.Base(path)}
			if f.content, err = os.ReadFile(path); err != nil {
				return nil, err
			}
			if filepath.Ext(path) == ".1" {
				f = file{f.path + ".gz", gzipped(f.content)}
			}
			all = append(all, f)
		}
	}
	return all, nil
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content) // into memory
	w.Close()
	return packed.Bytes()
}
