package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// debSpec is the part of nfpm's configuration that Weft uses. JSON is YAML to it.
type debSpec struct {
	Name          string            `json:"name"`
	Arch          string            `json:"arch"`
	Version       string            `json:"version"`
	VersionSchema string            `json:"version_schema"`
	Section       string            `json:"section"`
	Maintainer    string            `json:"maintainer"`
	Homepage      string            `json:"homepage"`
	Description   string            `json:"description"`
	Depends       []string          `json:"depends"`
	Suggests      []string          `json:"suggests"`
	Contents      []debEntry        `json:"contents"`
	Scripts       map[string]string `json:"scripts"`
}

type debEntry struct {
	Source      string `json:"src"`
	Destination string `json:"dst"`
	Type        string `json:"type,omitempty"`
	Info        struct {
		Mode fs.FileMode `json:"mode"`
	} `json:"file_info"`
}

func (r *release) writeDeb(path, nfpm, arch string, binary []byte) error {
	spec := debSpec{
		Name: "weft", Arch: arch, Version: debianVersion(r.Version), VersionSchema: "none", Section: "httpd",
		Maintainer: "The Weft authors", Homepage: "https://github.com/weft/weft",
		Description: "application server for Go\nWeft serves net/http programs with supervised workers, deploys that drop no\nrequest, cluster-wide locks, messages, daemons and sessions.",
		Depends:     []string{"passwd"}, Suggests: []string{"haproxy"}, Scripts: map[string]string{},
	}
	staged := map[string][]byte{}
	stage := func(content []byte) string {
		name := filepath.Join(r.scratch, fmt.Sprint("staged-", len(staged)))
		staged[name] = content
		return name
	}
	add := func(content []byte, destination, kind string, mode fs.FileMode) {
		entry := debEntry{Source: stage(content), Destination: destination, Type: kind}
		entry.Info.Mode = mode
		spec.Contents = append(spec.Contents, entry)
	}
	for _, f := range r.contents("/usr", binary) {
		// Debian's zsh looks for packages' completions in a place of its own.
		add(f.content, "/usr/"+strings.Replace(f.path, "zsh/site-functions", "zsh/vendor-completions", 1), "", f.mode())
		switch f.path {
		case configFile:
			add(f.content, "/etc/weft/weft.toml", "config", 0o640)
		case environmentFile:
			add(f.content, "/etc/weft/environment", "config", 0o600)
		}
	}
	for key, name := range map[string]string{"postinstall": "postinst", "preremove": "prerm", "postremove": "postrm"} {
		spec.Scripts[key] = stage(source(name))
	}
	encoded, _ := json.Marshal(spec) // plain data
	config := stage(encoded)
	for name, content := range staged {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			return err
		}
	}
	_, err := output([]string{fmt.Sprint("SOURCE_DATE_EPOCH=", r.Time.Unix())}, nfpm, "package", "--packager", "deb", "--config", config, "--target", path)
	return err
}
