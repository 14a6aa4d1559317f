package config

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Source is where a value comes from.
type Source string

// The sources. Each overrides those before it.
const (
	FromDefault Source = "default"
	// FromRelease is the arguments and environment that were deployed with the binary.
	FromRelease Source = "release"
	// FromGiven is the rest of what "weft up" or a drop folder said of an application.
	FromGiven       Source = "given"
	FromFile        Source = "file"
	FromEnvironment Source = "environment"
	FromFlag        Source = "flag"
	// FromDatabase is what "weft config set" stored.
	FromDatabase Source = "database"
)

// Scope is what a stored setting applies to. An empty field means all.
type Scope struct {
	App      string `json:"app,omitzero"`
	Instance string `json:"instance,omitzero"`
}

// Setting is one key's value from one source.
type Setting struct {
	Scope
	Key    string `json:"key"`   // dotted, as in "app.env.REGION"
	Value  string `json:"value"` // in TOML
	Source Source `json:"source"`
}

// Origin says where the setting comes from, as in "database, for shop on web1_00".
func (s Setting) Origin() string {
	switch {
	case s.Source != FromDatabase:
		return string(s.Source)
	case s.App != "" && s.Instance != "":
		return "database, for " + s.App + " on " + s.Instance
	}
	return "database, for " + cmp.Or(s.App, s.Instance, "the system")
}

// Masked returns the setting without its value, if that may hold a password.
func (s Setting) Masked() Setting {
	if secret := s.Key == "central.database" || s.Under("app.data_sources") && strings.HasSuffix(s.Key, ".dsn"); secret && s.Value != "''" {
		s.Value = "'(hidden)'"
	}
	return s
}

// JSON returns the value in JSON.
func (s Setting) JSON() json.RawMessage {
	var alone document
	_ = toml.Unmarshal([]byte("v = "+s.Value), &alone) // null then
	encoded, _ := json.Marshal(alone["v"])
	return encoded
}
