package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weft/weft/server/internal/control"
)

// supervision are the keys of a local [app] that apply to every process of the instance, whichever application it names.
var supervision = []string{"app.start_timeout", "app.hang_timeout", "app.stream_grace", "app.shutdown_timeout"}

// Under reports whether the setting is one of these keys, or in one of these tables.
func (s Setting) Under(tables ...string) bool {
	return slices.ContainsFunc(tables, func(table string) bool {
		rest, found := strings.CutPrefix(s.Key, table)
		return found && (rest == "" || rest[0] == '.')
	})
}

// Record notes that a key has got its present value from a source.
func (c *Config) Record(source Source, key string) {
	parts, err := splitKey(key)
	if value := valueAt(reflect.ValueOf(c).Elem(), parts); err == nil && JoinKey(parts...) == key && value.IsValid() && !isTable(value.Type()) {
		c.Local = append(c.Local, Setting{Key: key, Value: encode(value), Source: source})
	}
}

func (c *Config) recordIf(source Source, stated func(toml.Key) bool) {
	eachValue(nil, reflect.ValueOf(*c), func(key toml.Key, value reflect.Value) {
		if stated(key) {
			c.Local = append(c.Local, Setting{Key: JoinKey(key...), Value: encode(value), Source: source})
		}
	})
}

// Given returns what the file and flags say of the application, apart from what makes its release.
func (c Config) Given() (given []Setting) {
	for _, s := range c.Local {
		if s.Under("app") && !s.Under("app.name", "app.binary", "app.args", "app.env") {
			given = slices.DeleteFunc(given, func(earlier Setting) bool { return earlier.Key == s.Key })
			given = append(given, Setting{Scope: Scope{App: c.App.Name}, Key: s.Key, Value: s.Value, Source: FromGiven})
		}
	}
	return given
}

// rank orders settings so that each overrides those before it.
func (s Setting) rank() int {
	rank := 4 * slices.Index([]Source{FromDefault, FromRelease, FromGiven, FromFile, FromEnvironment, FromFlag, FromDatabase}, s.Source)
	if s.App != "" {
		rank += 2
	}
	if s.Instance != "" {
		rank++
	}
	return rank
}

// Covers reports whether a setting with this scope applies to an application on an instance.
func (s Scope) Covers(app, instance string) bool {
	return (s.App == "" || s.App == app) && (s.Instance == "" || s.Instance == instance)
}

// layers returns the settings that apply to the instance, or to one of its applications, from the weakest on.
func (c Config) layers(app string, stored []Setting) []Setting {
	layers := slices.DeleteFunc(slices.Clone(c.Local), func(s Setting) bool {
		switch {
		case app == "" || !s.Under("app") || s.Under(supervision...):
			return false
		case s.Under("app.name", "app.binary") || c.App.Name != "" && c.App.Name != app:
			return true
		}
		return c.App.Binary != "" && s.Under("app.args", "app.env") // those went into a release, which a deploy replaces
	})
	for _, s := range stored {
		if s.Covers(app, c.Instance.Name) {
			layers = append(layers, s)
		}
	}
	slices.SortStableFunc(layers, func(a, b Setting) int { return a.rank() - b.rank() })
	return slices.DeleteFunc(slices.Clone(layers), func(s Setting) bool {
		return s.Under("app.data_sources") && slices.ContainsFunc(layers, func(other Setting) bool { return other.Excludes(s) && other.rank() > s.rank() })
	})
}

func (c *Config) apply(s Setting) error {
	if err := c.decodeText([]byte(s.Key + " = " + s.Value)); err != nil {
		return fmt.Errorf("%s: %s", s.Origin(), explainSetting(err, s))
	}
	return nil
}

// applyAll decodes many settings at a time, which takes a fraction of the time. Where that fails,
// because a key comes twice or a value is wrong, they go one by one.
func (c *Config) applyAll(settings []Setting) error {
	const together = 64 // the decoder compares each key with all before it
	var text []byte
	for group := range slices.Chunk(settings, together) {
		text = text[:0]
		for _, s := range group {
			text = fmt.Appendf(text, "%s = %s\n", s.Key, s.Value)
		}
		if c.decodeText(text) == nil {
			continue
		}
		for _, s := range group {
			if err := c.apply(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// ForApp returns the settings with which a release, that has args and env, runs on this instance.
func (c Config) ForApp(name string, args []string, env map[string]string, stored []Setting) (App, error) {
	resolved := Config{App: defaultApp()}
	resolved.App.Name, resolved.App.Args, resolved.App.Env = name, slices.Clone(args), maps.Clone(env)
	if err := resolved.applyAll(slices.DeleteFunc(c.layers(name, stored), func(s Setting) bool { return !s.Under("app") })); err != nil {
		return resolved.App, err
	}
	for name, source := range resolved.App.DataSources {
		source.MaxConnections = cmp.Or(source.MaxConnections, control.DefaultMaxConnections)
		resolved.App.DataSources[name] = source
	}
	return resolved.App, resolved.App.check()
}

// ForInstance returns c with the stored settings that are not one application's. Of App, only the timeouts change.
func (c Config) ForInstance(stored []Setting) (Config, error) {
	for _, s := range c.layers("", stored) {
		if s.Source == FromDatabase && (!s.Under("app") || s.Under(supervision...)) {
			if err := c.apply(s); err != nil {
				return c, err
			}
		}
	}
	return c, c.check()
}

// Explain lists the values in force for an application, or for the instance if name is empty, each with its source.
func (c Config) Explain(name string, args []string, env map[string]string, stored []Setting) (values []Setting, err error) {
	origins := map[string]Setting{}
	resolved := Config{App: App{Args: args, Env: env}}
	resolved.recordIf(FromRelease, func(key toml.Key) bool {
		return key[0] == "app" && (key[1] == "env" || key[1] == "args" && len(args) > 0)
	})
	for _, s := range append(resolved.Local, c.layers(name, stored)...) {
		origins[s.Key] = s
	}
	if name == "" {
		resolved, err = c.ForInstance(stored)
	} else {
		resolved.App, err = c.ForApp(name, args, env, stored)
	}
	eachValue(nil, reflect.ValueOf(resolved), func(key toml.Key, value reflect.Value) {
		s := origins[JoinKey(key...)]
		s.Key, s.Value, s.Source = JoinKey(key...), encode(value), cmp.Or(s.Source, FromDefault)
		if s.Under("app") == (name != "") && !s.Under("app.name", "app.binary") {
			values = append(values, s.Masked())
		}
	})
	return values, err
}

// Overridden returns the local settings that a stored one overrides with another value, for any of these applications.
func (c Config) Overridden(apps []string, stored []Setting) (overridden []Setting) {
	for _, app := range append([]string{""}, apps...) {
		local := map[string]Setting{}
		for _, s := range c.layers(app, stored) {
			if s.Source != FromDatabase && s.Source != FromGiven && s.Under("app") == (app != "") {
				local[s.Key] = s
			} else if lost, found := local[s.Key]; found && lost.Value != s.Value {
				lost.App = app
				overridden = append(overridden, lost.Masked())
				delete(local, s.Key)
			}
		}
	}
	return overridden
}
