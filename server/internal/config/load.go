package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DefaultFile is read from the working directory, if it is there.
const DefaultFile = "weft.toml"

// EnvDir names the state directory where no flag does.
const EnvDir = "WEFT_DIR"

// EnvDatabase holds the URL of PostgreSQL.
const EnvDatabase = "WEFT_DATABASE"

// Load returns the defaults, overridden by a file and then by the environment.
// Without a path it reads DefaultFile, which may be missing.
func Load(path string) (Config, error) {
	c := Default()
	optional := path == ""
	if optional {
		path = DefaultFile
	}
	switch raw, err := os.ReadFile(path); {
	case optional && errors.Is(err, fs.ErrNotExist):
	case optional && errors.Is(err, fs.ErrPermission) && workingDirectoryIsClosed():
	case err != nil:
		return c, fmt.Errorf("cannot read the configuration: %w; check --config", err)
	default:
		if err := c.decode(path, raw); err != nil {
			return c, err
		}
	}
	if dir := os.Getenv(EnvDir); dir != "" {
		c.Dir = dir
		c.Record(FromEnvironment, "dir")
	}
	if url := strings.TrimSpace(os.Getenv(EnvDatabase)); url != "" {
		c.Central.Database = url
		c.Record(FromEnvironment, "central.database")
	}
	return c, nil
}

// workingDirectoryIsClosed is usual after "sudo -u weft" in somebody's home.
func workingDirectoryIsClosed() bool {
	_, err := os.Lstat(".")
	return errors.Is(err, fs.ErrPermission)
}

func (c *Config) decode(path string, raw []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	defaultDir := c.Dir
	c.Dir = ""
	var stated document
	if err == nil {
		err = cmp.Or(c.decodeText(text), toml.Unmarshal(text, &stated))
	}
	if err != nil {
		return explain(path, text, err)
	}
	c.resolvePaths(filepath.Dir(path))
	c.Dir = cmp.Or(c.Dir, defaultDir)
	c.recordIf(FromFile, func(key toml.Key) bool { return has(stated, key) })
	return nil
}

// has ignores case in a key that it does not find, as the decoder does.
func has(table document, key toml.Key) bool {
	value, found := table[key[0]]
	if !found {
		for name, other := range table {
			if strings.EqualFold(name, key[0]) {
				value, found = other, true
			}
		}
	}
	inner, _ := value.(document)
	return found && (len(key) == 1 || has(inner, key[1:]))
}

var writtenConfig = sync.OnceValue(func() reflect.Type { return asWritten(reflect.TypeFor[Config]()) })

func (c *Config) decodeText(text []byte) error {
	// The decoder would take a bare 30 for 30 nanoseconds, so the first pass checks only types.
	for _, into := range []any{reflect.New(writtenConfig()).Interface(), c} {
		if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into); err != nil {
			return err
		}
	}
	return nil
}

// asWritten returns a type like t, with a string wherever t parses text.
func asWritten(t reflect.Type) reflect.Type {
	switch {
	case isText(t):
		return reflect.TypeFor[string]()
	case t.Kind() == reflect.Slice:
		return reflect.SliceOf(asWritten(t.Elem()))
	case t.Kind() == reflect.Map:
		return reflect.MapOf(t.Key(), asWritten(t.Elem()))
	case t.Kind() == reflect.Pointer:
		return asWritten(t.Elem())
	case t.Kind() == reflect.Struct:
		var fields []reflect.StructField
		for field := range t.Fields() {
			if field.IsExported() {
				fields = append(fields, reflect.StructField{Name: field.Name, Type: asWritten(field.Type), Tag: field.Tag})
			}
		}
		return reflect.StructOf(fields)
	}
	return t
}

// resolvePaths makes the file's paths relative to the file, wherever Weft is started.
func (c *Config) resolvePaths(base string) {
	resolve := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(base, path)
	}
	c.Dir, c.App.Binary, c.HTTP.AccessLog = resolve(c.Dir), resolve(c.App.Binary), resolve(c.HTTP.AccessLog)
	c.Central.Certificate, c.Central.Key = resolve(c.Central.Certificate), resolve(c.Central.Key)
	c.Deploy.DropDir = resolve(c.Deploy.DropDir)
	// These are also read by other instances, and by processes in other directories.
	whole := func(path string) string {
		if absolute, err := filepath.Abs(resolve(path)); path != "" && err == nil {
			return absolute
		}
		return path
	}
	for name, path := range c.App.Secrets {
		c.App.Secrets[name] = whole(path)
	}
	for name, source := range c.App.DataSources {
		source.DSNFile = whole(source.DSNFile)
		c.App.DataSources[name] = source
	}
	for name, address := range c.App.Listeners {
		if path, isUnix := (Listener{Address: address}).UnixPath(); isUnix {
			c.App.Listeners[name] = unixPrefix + whole(path)
		}
	}
	for _, program := range c.Programs {
		if len(program.Command) > 0 && strings.Contains(program.Command[0], "/") {
			program.Command[0] = whole(program.Command[0])
		}
	}
	if c.App.Binary != "" && !strings.Contains(c.App.Binary, "/") {
		c.App.Binary = "./" + c.App.Binary // a bare name would be looked for on PATH
	}
	for i, l := range c.HTTP.Listeners {
		if path, isUnix := l.UnixPath(); isUnix {
			c.HTTP.Listeners[i].Address = unixPrefix + resolve(path)
		}
	}
}

// filePaths returns the values that name files, among those that the database can hold.
func (c *Config) filePaths() []string {
	paths := append(slices.Collect(maps.Values(c.App.Secrets)), c.HTTP.AccessLog)
	for _, source := range c.App.DataSources {
		paths = append(paths, source.DSNFile)
	}
	for _, address := range c.App.Listeners {
		if path, isUnix := (Listener{Address: address}).UnixPath(); isUnix {
			paths = append(paths, path)
		}
	}
	return paths
}
