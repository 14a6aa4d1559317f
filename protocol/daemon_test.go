package protocol

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
	"time"
)

type daemonFrame interface {
	Append([]byte) []byte
	Decode([]byte) error
}

// daemonFrames has one of each, with every field in use, and its bytes.
var daemonFrames = []struct {
	frame daemonFrame
	bytes string
}{
	{&DaemonOpening{Lease: LeaseID{1}, Hosts: true}, "11000000a000000000000100000000000000000000000000000001"},
	{&DaemonRequest{Slot: 1, Seq: 2, Key: "k", Op: DaemonOpSend, Target: "d", Name: "n", Tenant: "t", User: "u", Wait: true, After: 3, Limit: 4, Data: []byte("m")},
		"12000000a200000000000102016b020164016e01740175010304016d"},
	{&DaemonReply{Slot: 1, Seq: 2, DaemonOutcome: DaemonOutcome{ID: "d", Number: 3, Data: []byte("m"),
		Err: &DaemonError{Reason: DaemonFull, MayHaveRun: true, Message: "e", Early: true}}},
		"0d000000a300000000000102010b01016501016403016d"},
	{&DaemonHost{App: "a", Instance: "i", Release: 1, Started: 2, Classes: []string{"c"}, Leaving: DaemonEventBeforeRestart,
		Autostarts: []DaemonAutostart{{Class: "c", Name: "n", PerInstance: true, Params: []byte("p")}}},
		"12000000a40000000000016101690102010163010163016e01017007"},
	{&DaemonEvent{ID: "d", Token: 1, Kind: DaemonEventError, First: true, Number: 2, Name: "n", At: 3, Attempts: 4, Asked: true, Data: []byte("m"),
		Open:    &DaemonOpen{Class: "c", Name: "n", Creator: DaemonCaller{Token: "k"}, Params: []byte("p"), Saved: []byte("s"), Version: 5, Resume: true},
		From:    DaemonCaller{Token: "k", Tenant: "t", User: "u", Daemon: "o"},
		Failure: &DaemonFailure{Code: 103, Reason: "r", Time: time.UnixMicro(6).UTC(), Event: "e", MessageID: "i", Parked: true, Stack: "s"}},
		"31000000a5000000000001640105010163016e016b0000000170017305010102016e0304016b01740175016f01016d016701720601650169010173"},
	{&DaemonResult{ID: "d", Token: 1, Verdict: DaemonDone, Kind: DaemonEventMessage, Number: 2, DaemonEffects: DaemonEffects{
		Saved: []byte("s"), Reply: []byte("r"), Sends: []DaemonSend{{To: "o", Data: []byte("m")}}, Restart: true, Stop: true,
		Timers: []DaemonTimerChange{{Name: "t", Due: 3, Relative: true, Data: []byte("m")}}, Topics: []DaemonTopicChange{{Name: "n", Subscribed: true}}}},
		"1d000000a60000000000016401010302000173017201016f016d0101740301016d01016e010101"},
}

func emptyLike(frame daemonFrame) daemonFrame {
	return reflect.New(reflect.TypeOf(frame).Elem()).Interface().(daemonFrame)
}

func TestDaemonFramesKeepTheirBytes(t *testing.T) {
	for _, example := range daemonFrames {
		encoded, decoded := example.frame.Append(nil), emptyLike(example.frame)
		if got := fmt.Sprintf("%x", encoded); got != example.bytes {
			t.Errorf("%T is %s, want %s", decoded, got, example.bytes)
		}
		payload := encoded[HeaderSize:]
		for cut := range payload {
			if emptyLike(decoded).Decode(payload[:cut]) == nil {
				t.Errorf("%T is read from %d of its %d bytes", decoded, cut, len(payload))
			}
		}
		err := decoded.Decode(payload)
		if clear(payload); err != nil || !reflect.DeepEqual(decoded, example.frame) {
			t.Errorf("got %+v (%v), want %+v", decoded, err, example.frame)
		}
	}
}

func FuzzDaemonFrames(f *testing.F) {
	for i, example := range daemonFrames {
		f.Add(uint8(i), example.frame.Append(nil)[HeaderSize:])
	}
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		first := emptyLike(daemonFrames[int(kind)%len(daemonFrames)].frame)
		if first.Decode(payload) != nil {
			return
		}
		encoded, second := first.Append(nil), emptyLike(first)
		if err := second.Decode(encoded[HeaderSize:]); err != nil || !bytes.Equal(second.Append(nil), encoded) {
			t.Fatalf("%+v comes back as %+v (%v)", first, second, err)
		}
	})
}
