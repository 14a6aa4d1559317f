package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

type (
	// Setting is one key's value from one source.
	Setting = config.Setting
	// Scope is what a stored setting applies to.
	Scope = config.Scope
)

// The sources that a command records for the settings that it overrides.
const (
	FromEnvironment = config.FromEnvironment
	FromFlag        = config.FromFlag
)

// NewSetting makes a setting to store from the words of a command line.
func NewSetting(scope Scope, key string, words ...string) (Setting, error) {
	return config.NewSetting(scope, key, words...)
}

// SettingKey checks a key, or the name of a table, as an operator typed it.
func SettingKey(scope Scope, typed string) (string, error) { return config.CanonicalKey(scope, typed) }

// Value is a setting that is in force.
type Value struct {
	Setting   Setting
	App       string // empty for a setting of the instances themselves
	Instances []string
}

// Values asks the instances in a scope for their values of a key, of a table, or of all if key is empty.
// It returns what it has got beside an error.
func Values(ctx context.Context, deployer Deployer, scope Scope, key string) (values []Value, err error) {
	owners, err := ownersOf(ctx, deployer, scope, key)
	for _, scope.App = range owners {
		answers, failure := deployer.Values(ctx, scope)
		if failure != nil {
			return values, failure
		}
		for _, answer := range answers {
			if answer.Error != "" {
				err = errors.Join(err, fmt.Errorf("%s: %s", answer.Instance, answer.Error))
			}
		}
		values = append(values, merge(scope.App, key, answers)...)
	}
	return values, err
}

// ownersOf lists the applications that have a key, and "" if the instances themselves have it.
func ownersOf(ctx context.Context, deployer Deployer, scope Scope, key string) (owners []string, err error) {
	switch isApps := (Setting{Key: key}).Under("app"); {
	case scope.App != "" && key != "" && !isApps:
		return nil, fmt.Errorf("%s is not one application's; leave out --app", key)
	case scope.App != "" || key != "" && !isApps:
		return []string{scope.App}, nil
	case key == "":
		owners = []string{""}
	}
	apps, err := deployer.Apps(ctx)
	for _, app := range apps {
		if scope.Instance == "" || slices.ContainsFunc(app.Instances, func(on catalog.AppInstance) bool { return on.Instance == scope.Instance }) {
			owners = append(owners, app.Name)
		}
	}
	return owners, err
}

// merge makes one row of a value that several instances have from the same source.
func merge(app, key string, answers []catalog.InstanceValues) (values []Value) {
	rows := map[Setting]int{}
	for _, answer := range answers {
		for _, setting := range answer.Values {
			if key != "" && !setting.Under(key) {
				continue
			}
			if _, found := rows[setting]; !found {
				rows[setting], values = len(values), append(values, Value{Setting: setting, App: app})
			}
			row := &values[rows[setting]]
			row.Instances = append(row.Instances, answer.Instance)
		}
	}
	slices.SortStableFunc(values, func(a, b Value) int { return cmp.Compare(a.Setting.Key, b.Setting.Key) })
	return values
}
