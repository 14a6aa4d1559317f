package adminapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weft/weft/protocol"
)

// readBody decodes a request's body, of which an empty one stands for {}.
func readBody[T any](c call) (body T, err error) {
	if c.URL.RawQuery != "" {
		return body, invalid("this call takes no query; put its settings in the JSON body")
	}
	text, err := readAll(c)
	if err != nil {
		return body, err
	}
	return decode[T](text)
}

func readAll(c call) ([]byte, error) {
	text, err := io.ReadAll(c.Body)
	if large, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, protocol.Exceeded("body_bytes", "a body may have at most %d bytes", large.Limit)
	} else if err != nil {
		return nil, invalid("the body did not arrive whole")
	}
	return text, nil
}

func decode[T any](text []byte) (body T, err error) {
	// The decoder would turn bad text into U+FFFD, and so different keys into one.
	if !utf8.Valid(text) || hasLoneSurrogate(text) {
		return body, invalid("the body is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, invalid("%s has a JSON %s where %s belongs", cmp.Or(wrong.Field, "the body"), wrong.Value, describe(wrong.Type))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return body, invalid("the body is not the JSON that this call takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, invalid("the body goes on after its JSON object")
	}
	return body, nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct:
		return "an object"
	}
	return "a whole number"
}

// hasLoneSurrogate reports whether a \u escape stands for half a character.
func hasLoneSurrogate(text []byte) bool {
	unit := func(escape []byte) rune {
		if len(escape) < 6 || escape[0] != '\\' || escape[1] != 'u' {
			return 0
		}
		value, _ := strconv.ParseUint(string(escape[2:6]), 16, 16) // the decoder refuses other digits
		return rune(value)
	}
	for i := bytes.IndexByte(text, '\\'); i >= 0; i = bytes.IndexByte(text, '\\') {
		skip := 2
		if first := unit(text[i:]); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, unit(text[i+6:])) == utf8.RuneError {
				return true
			}
			skip = 12
		}
		text = text[min(i+skip, len(text)):]
	}
	return false
}

// parseDuration returns unset for a field that was left out.
func parseDuration(field string, text *string, unset time.Duration) (time.Duration, error) {
	if text == nil {
		return unset, nil
	}
	duration, err := time.ParseDuration(*text)
	if err != nil || duration < 0 {
		return 0, invalid(`%s is %.64q; write a duration with its unit, like "500ms" or "30s"`, field, *text)
	}
	return duration, nil
}

// lock is a lock in a request.
type lock struct {
	Name  string    `json:"name"`
	Key   []*string `json:"key"`
	Mode  *string   `json:"mode"`
	Scope *string   `json:"scope"`
	Test  bool      `json:"test"`
}

var scopes = map[string]protocol.Scope{"owner": protocol.ScopeOwner, "transaction": protocol.ScopeTransaction, "both": protocol.ScopeBoth}

func parseLocks(written []lock) (locks []protocol.Lock, err error) {
	locks = make([]protocol.Lock, len(written))
	for i, l := range written {
		locks[i] = protocol.Lock{Key: protocol.NewPattern(l.Name, l.Key), Mode: protocol.Exclusive, Test: l.Test}
		if l.Mode != nil {
			if locks[i].Mode, err = protocol.ParseMode(*l.Mode); err != nil {
				return nil, invalid("locks[%d]: %.200s", i, err)
			}
		}
		if l.Scope != nil {
			var known bool
			if locks[i].Scope, known = scopes[*l.Scope]; !known {
				return nil, invalid("locks[%d]: unknown scope %.64q; use owner, transaction or both", i, *l.Scope)
			}
		}
	}
	return locks, protocol.CheckLocks(locks)
}
