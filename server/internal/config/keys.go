package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// anyName stands, in the pattern of a key, for a name that users choose.
const anyName = "NAME"

// isBare reports whether a part of a key needs no quotes.
func isBare(part string) bool {
	return part != "" && !strings.ContainsFunc(part, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Struct && !isText(t)
}

// fieldKey returns "" for a field that is no setting.
func fieldKey(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
	if name == "-" {
		return ""
	}
	return name
}

func fieldOf(table reflect.Type, key string) (_ reflect.StructField, found bool) {
	for field := range table.Fields() {
		if key != "" && fieldKey(field) == key {
			return field, true
		}
	}
	return reflect.StructField{}, false
}

// knownKeys maps the pattern of every key to the type of its value.
func knownKeys() map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	var add func(prefix string, table reflect.Type)
	add = func(prefix string, table reflect.Type) {
		for field := range table.Fields() {
			key, inner := prefix+fieldKey(field), field.Type
			if key == prefix {
				continue
			}
			if keys[key] = inner; inner.Kind() == reflect.Map {
				key += "." + anyName
			}
			if inner.Kind() == reflect.Map || inner.Kind() == reflect.Slice {
				inner = inner.Elem()
			}
			if isTable(inner) && inner.Kind() == reflect.Struct {
				add(key+".", inner)
			}
		}
	}
	add("", reflect.TypeFor[Config]())
	return keys
}

// FixedKeys lists, in order, the keys of values that are in no list and under no name that users choose.
func FixedKeys() (fixed []string) {
	eachValue(nil, reflect.ValueOf(Default()), func(key toml.Key, _ reflect.Value) { fixed = append(fixed, JoinKey(key...)) })
	slices.Sort(fixed)
	return fixed
}

// lookUp returns the type of a key's value, or nil, and the pattern of as much of the key as is known.
func lookUp(key toml.Key) (value reflect.Type, pattern toml.Key) {
	value = reflect.TypeFor[Config]()
	for _, part := range key {
		if value.Kind() == reflect.Slice {
			value = value.Elem()
		}
		if value.Kind() == reflect.Map {
			value, pattern = value.Elem(), append(pattern, anyName)
			continue
		}
		if !isTable(value) {
			return nil, pattern
		}
		field, found := fieldOf(value, part)
		if !found {
			return nil, pattern
		}
		if value, pattern = field.Type, append(pattern, part); value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
	}
	return value, pattern
}

// JoinKey writes a dotted key, with quotes around the parts that need them.
func JoinKey(parts ...string) string {
	quoted := slices.Clone(parts)
	for i, part := range parts {
		if !isBare(part) {
			quoted[i] = encode(reflect.ValueOf(part))
		}
	}
	return strings.Join(quoted, ".")
}

// document is TOML of any shape.
type document = map[string]any

func splitKey(dotted string) (key toml.Key, err error) {
	if parts := strings.Split(dotted, "."); !slices.ContainsFunc(parts, func(part string) bool { return !isBare(part) }) {
		return parts, nil
	}
	var table document
	if strings.ContainsAny(dotted, "\r\n") || toml.Unmarshal([]byte(dotted+" = 0"), &table) != nil || len(table) == 0 {
		return nil, fmt.Errorf("%.100q is not a key; write one like app.workers, and its value apart from it", dotted)
	}
	for len(table) == 1 {
		for part, inner := range table {
			key = append(key, part)
			table, _ = inner.(document) // nil at the value
		}
	}
	return key, nil
}

// encode writes a value as TOML, on one line.
func encode(value reflect.Value) string {
	var text strings.Builder
	_ = toml.NewEncoder(&text).SetTablesInline(true).Encode(document{"v": value.Interface()}) // plain data
	return strings.TrimSuffix(strings.TrimPrefix(text.String(), "v = "), "\n")
}

// valueAt returns what is set at a key, or the zero Value.
func valueAt(value reflect.Value, key toml.Key) reflect.Value {
	for _, part := range key {
		if !value.IsValid() || !isTable(value.Type()) {
			return reflect.Value{}
		} else if value.Kind() == reflect.Map {
			value = value.MapIndex(reflect.ValueOf(part).Convert(value.Type().Key()))
		} else if field, found := fieldOf(value.Type(), part); found {
			value = value.FieldByIndex(field.Index)
		} else {
			return reflect.Value{}
		}
		value = reflect.Indirect(value)
	}
	return value
}

// eachValue visits all that is set below a table, and is not a table itself.
func eachValue(key toml.Key, value reflect.Value, visit func(toml.Key, reflect.Value)) {
	switch key = slices.Clip(key); {
	case value.Kind() == reflect.Pointer:
		if !value.IsNil() {
			eachValue(key, value.Elem(), visit)
		}
	case !isTable(value.Type()):
		visit(key, value)
	case value.Kind() == reflect.Map:
		for _, name := range slices.SortedFunc(slices.Values(value.MapKeys()), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
			eachValue(append(key, name.String()), value.MapIndex(name), visit)
		}
	default:
		for field, inner := range value.Fields() {
			if name := fieldKey(field); name != "" {
				eachValue(append(key, name), inner, visit)
			}
		}
	}
}
