package pcp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	textHead   = "pcp-action:MESSAGE\npcp-body-type:text\n"
	binaryHead = "pcp-action:MESSAGE\npcp-body-type:binary\n"
)

func same(a, b Message) bool {
	return slices.Equal(a.Fields, b.Fields) && bytes.Equal(a.Body, b.Body) && a.Binary == b.Binary
}

func TestGoldenText(t *testing.T) {
	for text, m := range map[string]Message{
		textHead + "\n": {},
		textHead + "add:5\nnone:\n\nZürich\n\nwest":  {Fields: []Field{{"add", "5"}, {"none", ""}}, Body: []byte("Zürich\n\nwest")},
		textHead + `a\:b\\n:c\n\:d\\` + "\nr:\r\n\n": {Fields: []Field{{`a:b\n`, "c\n:d\\"}, {"r", "\r"}}},
		binaryHead + "\nAP8K":                        {Body: []byte{0, 0xff, '\n'}, Binary: true},
	} {
		if written, err := m.Marshal(); err != nil || string(written) != text {
			t.Errorf("wrote %q, %v; want %q", written, err, text)
		}
		if read, err := Parse([]byte(text)); err != nil || !same(read, m) {
			t.Errorf("read %q as %+v, %v", text, read, err)
		}
	}
}

func TestUnambiguousLibertiesAreRead(t *testing.T) {
	m, err := Parse([]byte("pcp-body-type:binary\npcp-action:MESSAGE\nurl:http://a:80\n\nAP\r\n8K\n"))
	if err != nil || m.Get("url") != "http://a:80" || string(m.Body) != "\x00\xff\n" {
		t.Errorf("read as %+v, %v", m, err)
	}
}

func TestMalformedTextNamesTheCause(t *testing.T) {
	var many strings.Builder
	for i := range MaxFields + 1 {
		fmt.Fprintf(&many, "%d:\n", i)
	}
	for text, want := range map[string]string{
		"":                         "must begin with",
		textHead:                   "no empty line",
		"\n\n":                     "must begin with",
		"a:b\n\n":                  "must begin with",
		"\ufeff" + textHead + "\n": "must begin with",
		"a:b\n" + textHead + "\n":  "must begin with",
		strings.ReplaceAll(textHead+"\n", "\n", "\r\n"): "CRLF",
		"pcp-action:PING\npcp-body-type:text\n\n":       `"PING", not MESSAGE`,
		"pcp-action:MESSAGE\npcp-body-type:json\n\n":    `"json", not text or binary`,
		textHead + "add\n\n":                            `line 3, "add", has no colon`,
		textHead + `a\:b` + "\n\n":                      "has no colon",
		textHead + `path:C\temp` + "\n\n":               "has a backslash",
		textHead + `a:b\` + "\n\n":                      "has a backslash",
		textHead + ":b\n\n":                             "has no name",
		textHead + "a:1\nb:2\na:3\n\n":                  `"a" is there twice`,
		textHead + "PCP-user:root\n\n":                  "reserved",
		textHead + "pcp-body-type:binary\n\n":           "reserved",
		textHead + "a:\xff\n\n":                         "not UTF-8",
		textHead + "\n\xff":                             "text body is not UTF-8",
		binaryHead + "\n???":                            "not Base64",
		textHead + many.String() + "\n":                 "more than 4096 fields",
	} {
		if _, err := Parse([]byte(text)); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestAMessageThatCannotBeReadIsNotWritten(t *testing.T) {
	if written, err := (Message{}).With("pcp-action", "X").Append([]byte("kept")); !errors.Is(err, ErrMalformed) || string(written) != "kept" {
		t.Errorf("wrote %q, %v", written, err)
	}
}

func TestFieldsKeepTheirOrder(t *testing.T) {
	original := Message{}.With("a", "1").With("b", "2").With("c", "3")
	m, clone := original.With("b", "two"), original.Clone()
	m.Delete("a")
	m.Set("d", "")
	clone.Set("a", "one")
	if _, found := m.Lookup("d"); !found || !slices.Equal(m.Fields, []Field{{"b", "two"}, {"c", "3"}, {"d", ""}}) {
		t.Errorf("changed to %+v", m)
	}
	if original.Get("a") != "1" || original.Get("b") != "2" {
		t.Errorf("the original became %+v", original)
	}
}

func TestEveryMessageReadsBack(t *testing.T) {
	awkward := rapid.StringOf(rapid.RuneFrom([]rune("\\:\nn\r é\x00")))
	rapid.Check(t, func(t *rapid.T) {
		m := Message{Binary: rapid.Bool().Draw(t, "binary"), Body: []byte(awkward.Draw(t, "text"))}
		if m.Binary {
			m.Body = rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
		}
		for _, name := range rapid.SliceOf(awkward.Filter(func(s string) bool { return s != "" })).Draw(t, "names") {
			m.Set(name, awkward.Draw(t, "value"))
		}
		checkReadsBack(t.Fatalf, m)
	})
}

func checkReadsBack(fail func(string, ...any), m Message) {
	written, err := m.Marshal()
	if err != nil {
		fail("cannot write %+v: %v", m, err)
	}
	if read, err := Parse(written); err != nil || !same(read, m) {
		fail("%+v came back as %+v, %v", m, read, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(textHead + `a\:b:c\n\\` + "\n\nbody"))
	f.Add([]byte(binaryHead + "\nAP8K"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := Parse(data); err == nil {
			checkReadsBack(t.Fatalf, m)
		} else if !errors.Is(err, ErrMalformed) {
			t.Errorf("%v is not ErrMalformed", err)
		}
	})
}
