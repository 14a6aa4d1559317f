package protocol

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const (
	someIDs     = "0123456789abcdef0123456789abcdef-1122334455667788"
	someParent  = "00-" + someIDs + "-01"
	otherParent = "00-" + someIDs + "-00"
)

func TestParseTraceParent(t *testing.T) {
	for given, want := range map[string]string{
		someParent:                  someParent,
		" \t" + otherParent + " ":   otherParent,
		"cc-" + someIDs + "-fd":     someParent,
		"01-" + someIDs + "-00-new": otherParent,

		"":                         "",
		someParent[:54]:            "",
		someParent + "-new":        "",
		"01-" + someIDs + "-01new": "",
		"ff-" + someIDs + "-01":    "",
		"0g-" + someIDs + "-01":    "",
		"00-" + someIDs + "-0G":    "",
		"00_" + someIDs + "-01":    "",

		strings.ToUpper(someParent):                                        "",
		"00-" + strings.Repeat("0", 32) + "-1122334455667788-01":           "",
		"00-0123456789abcdef0123456789abcdef-0000000000000000-01":          "",
		"00-0123456789abcdef0123456789abcde-f1122334455667788-01":          "",
		someParent + ",00-0123456789abcdef0123456789abcdef-11223344556677": "",
	} {
		trace := ParseTrace(given, "a=1")
		if trace.Parent() != want || trace.Valid() != (want != "") || trace.Valid() != (trace.State() == "a=1") || trace.Sampled() != (want == someParent) {
			t.Errorf("%q became %q with %q", given, trace.Parent(), trace.State())
		}
	}
	if id := ParseTrace(someParent).ID(); id != someIDs[:32] {
		t.Error(id)
	}
}

func TestParseTraceState(t *testing.T) {
	members := func(count, size int) (list []string) {
		for i := range count {
			list = append(list, fmt.Sprintf("k%02d=%s", i, strings.Repeat("v", size)))
		}
		return list
	}
	joined := func(list ...string) string { return strings.Join(list, ",") }
	long := "long=" + strings.Repeat("v", 200)
	for given, want := range map[string]string{
		"a=1, ,\tb@c=x y ,\n7*/_-= z": "a=1,b@c=x y,7*/_-= z",
		"a=1\nab=2":                   "a=1,ab=2",

		"a": "", "a=": "", "=1": "", "A=1": "", "@a=1": "", "a =1": "", "a=1=2": "", "a=1\na=2": "", "b=1,a=\x7f": "", "a=é": "",

		"a=" + strings.Repeat("v", 257):         "",
		joined(members(32, 1)...):               joined(members(32, 1)...),
		joined(members(33, 1)...):               "",
		joined(members(10, 100)...):             joined(members(4, 100)...),
		long + "," + joined(members(4, 100)...): joined(members(4, 100)...),
		long + "," + joined(members(2, 100)...): long + "," + joined(members(2, 100)...),
	} {
		if trace := ParseTrace(someParent, strings.Split(given, "\n")...); trace.State() != want || !trace.Valid() {
			t.Errorf("%q became %q", given, trace.State())
		}
	}
}

func FuzzParseTrace(f *testing.F) {
	f.Add(someParent, "a=1, b@c=2")
	f.Add("cc-"+someIDs+"-ff-more", "")
	parents := regexp.MustCompile(`(?s)^[ \t]*(00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}[ \t]*|([0-9a-e][1-9a-f]|[1-9a-f]0|f[1-9a-e])-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-.*|[ \t]*))$`)
	states := regexp.MustCompile(`^(,[a-z0-9][a-z0-9_*/@-]*=[ -+\--<>-~]*[!-+\--<>-~])+$`)
	f.Fuzz(func(t *testing.T, parent, state string) {
		trace := ParseTrace(parent, state)
		fields := strings.Split(parent, "-")
		if valid := parents.MatchString(parent) && strings.Trim(fields[1], "0") != "" && strings.Trim(fields[2], "0") != ""; trace.Valid() != valid {
			t.Fatalf("%q became %q", parent, trace)
		}
		if trace.Size() > MaxTrace || trace.State() != "" && !states.MatchString(","+trace.State()) || receivedTrace(trace.text) != trace {
			t.Fatalf("%q became %q", state, trace.State())
		}
	})
}

func TestATraceFollowsWhatEarlierVersionsRead(t *testing.T) {
	trace := ParseTrace(someParent, "a=1")
	for name, encode := range map[string]func(Trace) []byte{
		"request": func(t Trace) []byte { return (&DaemonRequest{Data: []byte("x"), Trace: t}).Append(nil)[HeaderSize:] },
		"event":   func(t Trace) []byte { return (&DaemonEvent{Data: []byte("x"), Trace: t}).Append(nil)[HeaderSize:] },
		"opening": func(t Trace) []byte {
			return (&MessageFrame{Type: TypeOpenMessages, Traces: t.Valid()}).Append(nil)[HeaderSize:]
		},
	} {
		if with, without := string(encode(trace)), string(encode(Trace{})); with == without || !strings.HasPrefix(with, without) {
			t.Errorf("the %s is %q, and with a trace %q", name, without, with)
		}
	}
	call := (&CallHead[string]{Function: "f", Trace: trace}).Append(nil)
	for text, want := range map[string]Trace{trace.text: trace, "nonsense": {}} {
		payload := append(AddLinkCallTrace(AppendLinkCall(nil, "who"), []byte(text)), call...)
		if _, caller, rest, err := CutLinkCall(payload); err != nil || string(caller) != "who" || string(rest) != string(call) || LinkCallTrace(payload) != want {
			t.Errorf("%q has %q, %q, %v and %v", payload, caller, rest, LinkCallTrace(payload), err)
		}
	}
}
