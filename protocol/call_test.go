package protocol

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

// Clients are written from the manual, so its examples must be what is sent.
func TestCallFramesAreAsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	key := Token{}.CallKey().Secret
	failure := NotRun(CallUnknown, "no")
	failure.Elsewhere = []string{"b:1"}
	for name, frame := range map[string][]byte{
		"key":     key[:],
		"call":    append(AppendCall(nil, 1, &CallHead[string]{Timeout: time.Second, Function: "echo", User: "u"}, 2), "hi"...),
		"failure": AppendFrame(nil, Header{Type: TypeCallFailure, Stream: 1}, failure.Append(nil)),
		"server":  AppendFrame(nil, Header{Type: TypeCallServer}, (&CallServer{System: "WFT", Instance: "a_00", IdleTimeout: time.Minute}).Append(nil)),
	} {
		if text := hex.EncodeToString(frame); !strings.Contains(strings.ReplaceAll(string(manual), " ", ""), "`"+text+"`") {
			t.Errorf("the manual lacks the %s %s", name, text)
		}
	}
}

func TestCallErrorIsOneOutcomeAndOneReason(t *testing.T) {
	expired, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	kinds := []error{ErrDidNotRun, ErrMayHaveRun, CallLost, CallUnavailable, context.DeadlineExceeded, context.Canceled}
	for failure, want := range map[*CallError][]error{
		NotRun(CallUnavailable, "full"): {ErrDidNotRun, CallUnavailable},
		MaybeRun(CallLost, "gone"):      {ErrMayHaveRun, CallLost},
		Interrupted(expired, true):      {ErrMayHaveRun, context.DeadlineExceeded},
	} {
		var got []error
		for _, kind := range kinds {
			if errors.Is(failure, kind) {
				got = append(got, kind)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%v is %v", failure, got)
		}
	}
}

// FuzzCallPayloads checks that whatever decodes means the same when it is sent on.
func FuzzCallPayloads(f *testing.F) {
	call := AppendCall(nil, 1, &CallHead[string]{Timeout: 5, Function: "f", Tenant: "t", User: "u"}, 0)[HeaderSize:]
	f.Add(append(call, "input"...))
	f.Add(append(AppendLinkCall(nil, "client"), call...))
	f.Add((&CallError{Reason: CallUnknown, Message: "m", Elsewhere: []string{"a", "b"}}).Append(nil))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var head, headAgain CallHead[string]
		if input, err := head.Decode(payload); err == nil {
			if again, err := headAgain.Decode(append(head.Append(nil), input...)); err != nil || head != headAgain || !bytes.Equal(input, again) {
				t.Errorf("%+v became %+v, %v", head, headAgain, err)
			}
		}
		if _, caller, rest, err := CutLinkCall(payload); err == nil {
			if _, callerAgain, restAgain, err := CutLinkCall(append(AppendLinkCall(nil, string(caller)), rest...)); err != nil ||
				!bytes.Equal(caller, callerAgain) || !bytes.Equal(rest, restAgain) {
				t.Errorf("the caller %q became %q, %v", caller, callerAgain, err)
			}
		}
		var failure, failureAgain CallError
		if failure.Decode(payload) == nil && (failureAgain.Decode(failure.Append(nil)) != nil || !reflect.DeepEqual(failure, failureAgain)) {
			t.Errorf("%+v became %+v", failure, failureAgain)
		}
	})
}
