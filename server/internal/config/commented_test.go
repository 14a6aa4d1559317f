package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/internal/manual"
	"github.com/weft/weft/internal/testenv"
)

func TestCommentedConfigurationHoldsEveryKeyAndItsDefault(t *testing.T) {
	file := manual.CommentedConfig(manual.Settings(string(testenv.Must(os.ReadFile("../../../docs/configuration.md")))))
	read := func(text string) (c Config) {
		c = Default()
		if err := c.decode("weft.toml", []byte(text)); err != nil {
			t.Errorf("%v in:\n%.300s", err, text)
		}
		return c
	}
	if c := read(file); !reflect.DeepEqual(c, Default()) {
		t.Errorf("as it is shipped, it sets %+v", c.Local)
	}

	missing, table := knownKeys(), ""
	for _, line := range regexp.MustCompile(`(?m)^#?\[+(\S+?)\]+$|^#(\w+) = ?(.*)$`).FindAllStringSubmatch(file, -1) {
		if line[1] != "" {
			table = line[1] + "."
			continue
		}
		key, value := table+line[2], line[3]
		if missing[key] == nil {
			t.Errorf("%s is there twice, or is no key", key)
		}
		delete(missing, key)
		c := Default()
		if value != "" {
			c = read(key + " = " + value)
		}
		if c.Local = nil; !strings.Contains(key, anyName) && !reflect.DeepEqual(c, Default()) {
			t.Errorf("the default of %s is not %s", key, value)
		}
	}
	for key, value := range missing {
		if value.Kind() == reflect.Map || value.Kind() == reflect.Slice {
			value = value.Elem()
		}
		if !isTable(value) {
			t.Errorf("%s is missing; give it a row in docs/configuration.md", key)
		}
	}
}
