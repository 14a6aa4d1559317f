package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weft/weft/protocol"
)

// maxValueSize is the kernel's limit on one argument or variable of a program.
const maxValueSize = 128 << 10

// CanonicalKey checks a key as an operator typed it. For an application, "app." may be left out.
func CanonicalKey(scope Scope, typed string) (string, error) {
	key, _, err := typedKey(scope, typed)
	return JoinKey(key...), err
}

func typedKey(scope Scope, typed string) (toml.Key, reflect.Type, error) {
	key, err := splitKey(typed)
	if err != nil {
		return nil, nil, err
	}
	if top, _ := lookUp(key[:1]); top == nil && scope.App != "" {
		key = slices.Insert(key, 0, "app")
	}
	value, _ := lookUp(key)
	if value == nil {
		return nil, nil, errors.New(unknownKey(key))
	}
	return key, value, nil
}

// NewSetting makes a setting to store from the words of a command line: text needs no
// quotes, and a list is its elements, or one word in TOML.
func NewSetting(scope Scope, typed string, words ...string) (Setting, error) {
	key, kind, err := typedKey(scope, typed)
	if err != nil {
		return Setting{}, err
	}
	s := Setting{Scope: scope, Key: JoinKey(key...), Source: FromDatabase}
	if err := s.checkPlace(kind); err != nil {
		return s, err
	}
	switch isList := kind.Kind() == reflect.Slice; {
	case isList && len(words) == 1 && strings.HasPrefix(words[0], "["):
		s.Value = words[0]
	case isList:
		s.Value = encode(reflect.ValueOf(words))
	case len(words) != 1:
		return s, fmt.Errorf("%s takes one value; put quotes around one that has spaces", s.Key)
	case isText(kind) || kind.Kind() == reflect.String:
		s.Value = encode(reflect.ValueOf(words[0]))
	default:
		s.Value = strings.ToLower(strings.TrimSpace(words[0]))
		if number, err := strconv.Atoi(s.Value); err == nil {
			s.Value = strconv.Itoa(number) // TOML allows no leading zero
		} else if s.Value != "true" && s.Value != "false" {
			return s, fmt.Errorf("%s must be %s", s.Key, strings.TrimSuffix(strings.TrimSuffix(describe(s.Key, kind), " without quotes"), ","))
		}
	}
	s.Value, err = s.canonicalValue()
	return s, err
}

// canonicalValue also makes sure that the value is only that, and sets no other key.
func (s Setting) canonicalValue() (canonical string, err error) {
	if len(s.Value) > maxValueSize {
		return "", fmt.Errorf("the value of %s is over the limit of %v", s.Key, Size(maxValueSize))
	}
	var alone document
	if toml.Unmarshal([]byte("v = "+s.Value), &alone) != nil || len(alone) != 1 {
		return "", fmt.Errorf(`the value of %s is not one in TOML; write a list like ["a", "b"], or give each element as an argument`, s.Key)
	}
	var c Config
	if err := c.decodeText([]byte(s.Key + " = " + s.Value)); err != nil {
		return "", errors.New(explainSetting(err, s))
	}
	for _, path := range c.filePaths() {
		if path != "" && !filepath.IsAbs(path) {
			return "", fmt.Errorf("%s names a file; give the whole path, as it is on the instances", s.Key) // the value may be the secret itself
		}
	}
	c.Record(s.Source, s.Key)
	if len(c.Local) != 1 {
		return "", fmt.Errorf("%.100q is not a key as Weft writes it", s.Key)
	}
	return c.Local[0].Value, nil
}

// checkPlace refuses a key that the database cannot hold, or not for this scope.
func (s Setting) checkPlace(value reflect.Type) error {
	switch {
	case s.Under("app.name", "app.binary"):
		return fmt.Errorf("%s cannot be set; deploy a binary with weft deploy --name", s.Key)
	case !s.Under("app", "cache", "http", "deploy", "functions") || s.Under("http.listeners", "http.loops", "http.io_uring", "functions.address", "deploy.drop_dir"):
		return fmt.Errorf("%s is needed before the database can be reached; set it in %s on that host, and restart", s.Key, DefaultFile)
	case isTable(value):
		return fmt.Errorf("%s is a table; set one of its keys, as in %[1]s.%s", s.Key, anyName)
	case s.App != "" && !s.Under("app"):
		return fmt.Errorf("%s is not one application's; leave out --app", s.Key)
	case s.App == "" && s.Under("app.routes", "app.instances", "app.args", "app.daemons", "app.listeners"):
		return fmt.Errorf("%s differs for each application; name one with --app", s.Key)
	case s.Instance != "" && s.Under("deploy", "app.instances", "app.daemons"):
		return fmt.Errorf("%s is the same on all instances; leave out --instance", s.Key)
	}
	return nil
}

func (s Setting) check() error {
	_, value, err := typedKey(Scope{}, s.Key)
	if err == nil {
		err = s.checkPlace(value)
	}
	if err == nil {
		_, err = s.canonicalValue()
	}
	if err == nil && s.App != "" {
		err = protocol.CheckPlainName("an application", s.App)
	}
	if err == nil && s.Instance != "" {
		err = protocol.CheckPlainName("an instance", s.Instance)
	}
	return err
}

// CheckStored checks all settings of the database: each alone, unless it has passed before, and together for each scope that one of them has.
func CheckStored(stored []Setting, passed ...Setting) error {
	scopes, checked := map[Scope]bool{}, map[Setting]bool{}
	for _, s := range passed {
		checked[s] = true
	}
	for _, s := range stored {
		if scopes[s.Scope] = true; checked[s] {
			continue
		}
		if err := s.check(); err != nil {
			return err
		}
	}
	for scope := range maps.Keys(scopes) {
		c := Default()
		c.Instance.Name = scope.Instance
		err := c.CompleteWithoutApp()
		if err == nil && scope.App == "" {
			_, err = c.ForInstance(stored)
		}
		if err == nil {
			_, err = c.ForApp(cmp.Or(scope.App, "*"), nil, nil, stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
