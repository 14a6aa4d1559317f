package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// This file is what a reload makes of the file. The newly installed binary reads it, since that may have keys
// which the running one lacks, and the running one decides what it can apply.

// Unapplied is a key whose value in the file is not in force.
type Unapplied struct {
	Key string `json:"key"`
	// Reason follows the key in a sentence, and names the cure.
	Reason string `json:"reason"`
}

// Reloaded is a configuration after a reload.
type Reloaded struct {
	Config
	// Newer are the ICM's settings whose keys only the installed binary knows.
	Newer     []Setting
	Applied   []string
	Unapplied []Unapplied
}

// From returns the local settings that come from any of these sources.
func (c Config) From(sources ...Source) []Setting {
	return slices.DeleteFunc(slices.Clone(c.Local), func(s Setting) bool { return !slices.Contains(sources, s.Source) })
}

// Apply sets values in order, without recording them.
func (c *Config) Apply(settings []Setting) error {
	for _, s := range settings {
		if err := c.apply(s); err != nil {
			return err
		}
	}
	return nil
}

// ReadAgain returns what a file says, if that is valid together with the settings that override it.
func ReadAgain(path string, overriding []Setting) ([]Setting, error) {
	c, err := Load(path)
	if err != nil {
		return nil, err
	}
	if err = cmp.Or(c.Apply(overriding), c.CompleteWithoutApp()); err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(path, DefaultFile), err)
	}
	return c.From(FromFile), nil
}

// Reload returns r with the ICM's settings from file. stored only explains why one has no effect.
func (r Reloaded) Reload(file, stored []Setting) (Reloaded, error) {
	fresh, next := Default(), Reloaded{Config: r.Config, Applied: []string{}, Unapplied: []Unapplied{}}
	for _, s := range file {
		if !s.Under("http", "functions") {
			continue
		}
		if !isKnown(s.Key) {
			next.Newer = append(next.Newer, s)
		} else if err := fresh.apply(s); err != nil {
			return r, err
		}
	}
	if len(fresh.HTTP.Listeners) == 0 {
		fresh.HTTP.Listeners = []Listener{{Address: r.standardAddress(httpPortBase)}}
	}
	fresh.Functions.Address = r.Functions.Address
	next.HTTP, next.Functions = fresh.HTTP, fresh.Functions
	applies := func(s Setting) bool { return s.Under("http", "functions") && s.Key != "functions.address" }
	next.Local = slices.Concat(
		slices.DeleteFunc(slices.Clone(file), func(s Setting) bool { return !applies(s) || !isKnown(s.Key) }),
		slices.DeleteFunc(slices.Clone(r.Local), func(s Setting) bool { return s.Source == FromFile && applies(s) }))

	for _, key := range changedKeys(append(r.From(FromFile), r.Newer...), file) {
		winners := slices.DeleteFunc(r.layers("", stored), func(s Setting) bool { return s.Key != key || s.rank() <= Setting{Source: FromFile}.rank() })
		switch s := (Setting{Key: key}); {
		case len(winners) > 0:
			next.Unapplied = append(next.Unapplied, Unapplied{key, whyOverridden(winners[len(winners)-1])})
		case applies(s):
			next.Applied = append(next.Applied, key)
		default:
			next.Unapplied = append(next.Unapplied, Unapplied{key, whyNotReloaded(s)})
		}
	}
	return next, next.check()
}

func isKnown(dotted string) bool {
	key, err := splitKey(dotted)
	value, _ := lookUp(key)
	return err == nil && value != nil
}

// changedKeys takes a key that is left out for one with its default.
func changedKeys(before, after []Setting) (changed []string) {
	var values [2]map[string]string
	for i, settings := range [][]Setting{before, after} {
		values[i] = map[string]string{}
		eachValue(nil, reflect.ValueOf(Default()), func(key toml.Key, value reflect.Value) { values[i][JoinKey(key...)] = encode(value) })
		for _, s := range settings {
			values[i][s.Key] = s.Value
		}
	}
	all := maps.Clone(values[0])
	maps.Copy(all, values[1])
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return values[0][key] == values[1][key] })
}

func whyOverridden(winner Setting) string {
	switch winner.Source {
	case FromDatabase:
		return "is overridden by a stored setting; weft config unset removes that"
	case FromFlag:
		return "is overridden by a flag"
	}
	return "is overridden by the environment"
}

func whyNotReloaded(s Setting) string {
	switch {
	case !isKnown(s.Key):
		return "is unknown to the running controller, and needs a restart of weft"
	case s.checkPlace(reflect.TypeFor[string]()) == nil:
		return "is not the ICM's; change it with weft config set, or restart weft"
	}
	return "needs a restart of weft"
}
