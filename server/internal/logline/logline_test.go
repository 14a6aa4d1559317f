package logline

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		`time=2027-01-02T10:13:00.120Z level=WARN msg="it is late" a=1 "b c"="d e"`:     `4|it is late a=1 "b c"="d e"|[{a 1} {b c d e}]`,
		`level=ERROR+4 msg="a\nb" level=inner time=3s`:                                  `2|"a\nb" level=inner time=3s|[{level inner} {time 3s}]`,
		`{"time":"2027-01-02T10:13:00Z","level":"debug","msg":"m","a":"b","n":{"o":1}}`: `7|m a="b" n={"o":1}|[{a b} {n {"o":1}}]`,
		`2027/01/02 10:13:02 ERROR it broke order=7 why="no stock"`:                     `3|it broke order=7 why="no stock"|[{order 7} {why no stock}]`,
		`2027/01/02 10:13:02.123456 error budget is a=1`:                                `6|error budget is a=1|[]`,
		`<5>noted`:                   `5|noted|[]`,
		`panic: boom`:                `3|panic: boom|[]`,
		`<8>no priority`:             `6|<8>no priority|[]`,
		`time=now or never`:          `6|time=now or never|[]`,
		`level=LOUD msg=x`:           `6|level=LOUD msg=x|[]`,
		`level=WARN msg="open`:       `6|level=WARN msg="open|[]`,
		`{"level":"WARN"}`:           `6|{"level":"WARN"}|[]`,
		`2027/13/02 10:13:02 WARN x`: `6|2027/13/02 10:13:02 WARN x|[]`,
		``:                           `6||[]`,
	} {
		r := Parse(line)
		if got := fmt.Sprintf("%d|%s|%v", Priority(r.Level), r.Summary, r.Attributes); got != want {
			t.Errorf("%s\nbecame %s", line, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`level=INFO msg="a" b=c`, `x" level=ERROR y="`)
	f.Add(`{"level":"INFO","msg":"a"}`, "\n<0>")
	f.Add(`2027/01/02 10:13:02 WARN a b=c`, "")
	f.Fuzz(func(t *testing.T, message, value string) {
		Parse(message)
		var text, json bytes.Buffer
		slog.New(slog.NewTextHandler(&text, nil)).Warn(message, "key", value)
		slog.New(slog.NewJSONHandler(&json, nil)).Warn(message, "key", value)
		for _, line := range []string{text.String(), json.String()} {
			r := Parse(strings.TrimSuffix(line, "\n"))
			if r.Level != slog.LevelWarn || len(r.Attributes) != 1 || strings.Contains(r.Summary, "\n") || utf8.ValidString(value) && r.Attributes[0].Value != value {
				t.Fatalf("%s became %+v", line, r)
			}
		}
	})
}
