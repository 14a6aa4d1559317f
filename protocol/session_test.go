package protocol

import (
	"reflect"
	"testing"
)

func FuzzSessionFrames(f *testing.F) {
	session := &Session{User: "alice", Created: 1, Used: 2, Expires: 3, Issued: 4, Stamp: 5, Values: "values"}
	f.Add((&SessionRequest{Seq: 1, Op: SessionWrite, Key: 2, Session: session}).Append(nil)[HeaderSize:])
	f.Add((&SessionRequest{Seq: 1, Op: SessionLock, Key: 2, Lock: Lock{Key: NewKey("orders", "1"), Mode: Exclusive}, Label: "alice"}).Append(nil)[HeaderSize:])
	f.Add((&SessionReply{Seq: 1, Key: 2, Session: session, Err: Errorf(CodeUnavailable, "away"), Doubt: true}).Append(nil)[HeaderSize:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		var request, requestAgain SessionRequest
		if request.Decode(payload) == nil && (requestAgain.Decode(request.Append(nil)[HeaderSize:]) != nil || !reflect.DeepEqual(request, requestAgain)) {
			t.Fatalf("%+v came back as %+v", request, requestAgain)
		}
		var reply, replyAgain SessionReply
		if reply.Decode(payload) == nil && (replyAgain.Decode(reply.Append(nil)[HeaderSize:]) != nil || !reflect.DeepEqual(reply, replyAgain)) {
			t.Fatalf("%+v came back as %+v", reply, replyAgain)
		}
	})
}
