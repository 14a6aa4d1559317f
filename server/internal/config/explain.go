package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weft/weft/internal/nearmatch"
)

// explain turns an error of the decoder into one line with the place, the cause and the cure.
func explain(path string, text []byte, err error) error {
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := strict.Errors[0].Position()
		return fmt.Errorf("%s:%d: %s", path, line, unknownKey(strict.Errors[0].Key()))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("%s:%d: %s", path, line, badValue(bad, text, line))
	}
	return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "toml: "))
}

// explainSetting is explain for a value that stands in no file.
func explainSetting(err error, s Setting) string {
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return unknownKey(strict.Errors[0].Key())
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok && len(bad.Key()) > 0 {
		return badValue(bad, nil, 0)
	}
	return s.Key + ": " + strings.TrimPrefix(err.Error(), "toml: ")
}

func unknownKey(key toml.Key) string {
	// Comparing last parts also finds a key that stands under the wrong heading.
	byLastPart := map[string][]string{}
	var lastParts []string
	for known := range knownKeys() {
		last := known[strings.LastIndexByte(known, '.')+1:]
		byLastPart[last], lastParts = append(byLastPart[last], known), append(lastParts, last)
	}
	cure := "docs/configuration.md lists the keys"
	if near := nearmatch.Find(key[len(key)-1], lastParts); len(near) > 0 {
		meant := slices.Sorted(slices.Values(byLastPart[near[0]]))
		_, table := lookUp(key[:len(key)-1])
		if here := strings.Join(table, ".") + "." + near[0]; slices.Contains(meant, here) {
			meant = []string{here}
		}
		cure = nearmatch.Suggest(meant)
	}
	return fmt.Sprintf("unknown key %q; %s", strings.Join(key, "."), cure)
}

func badValue(bad *toml.DecodeError, text []byte, line int) string {
	cause, key := strings.TrimPrefix(bad.Error(), "toml: "), strings.Join(bad.Key(), ".")
	if wanted, _ := lookUp(bad.Key()); key != "" && wanted != nil && strings.HasPrefix(cause, "cannot ") {
		return key + " must be " + describe(key, wanted)
	}
	if key != "" {
		return key + ": " + cause
	}
	lines := strings.Split(string(text), "\n")
	typed := strings.TrimSpace(lines[min(max(line, 1), len(lines))-1])
	cure := "write key = value, with text and durations in straight quotes, and # before a comment"
	switch {
	case strings.Contains(typed, "\r"):
		cure = "save the file with LF or CRLF line endings"
	case strings.Contains(cause, "leading zero"):
		cure = "leave out the zero"
	}
	typed = fromPassword.ReplaceAllString(typed, "$1 ...")
	return fmt.Sprintf("%s in %.60q; %s", firstByte.ReplaceAllString(cause, "outside ASCII"), typed, cure)
}

// fromPassword matches the end of a line, from a key whose value may hold a password.
var fromPassword = regexp.MustCompile(`(?s)\b((?:dsn|database)\s*[=:]).*`)

// firstByte matches how the decoder misnames a curly quote or a no-break space.
var firstByte = regexp.MustCompile(`U\+00[C-F][0-9A-F] '.'`)

func describe(key string, value reflect.Type) string {
	switch kind := value.Kind(); {
	case value == reflect.TypeFor[Duration]():
		return `a duration in quotes, like "30s"`
	case value == reflect.TypeFor[Size]():
		return `a size in quotes, like "512MiB"`
	case isText(value):
		return "text in quotes"
	case kind == reflect.Int:
		return "a whole number without quotes"
	case kind == reflect.Bool:
		return "true or false, without quotes"
	case kind == reflect.String:
		return "text in quotes"
	case value == reflect.TypeFor[[]Listener]():
		return "written as [[" + key + "]], once for each"
	case kind == reflect.Slice:
		return `a list of texts, like ["a", "b"]`
	}
	return "a table, under the heading [" + key + "]"
}
