//go:build linux

package worker

import (
	"bytes"
	"errors"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
)

// call is the part of an exchange that only a function call has.
type call struct {
	head     protocol.CallHead[string]
	token    string
	input    []byte
	deadline time.Time
}

// decodeCall copies the input unless payload is the worker's own memory.
func (x *exchange) decodeCall(payload []byte, owned bool) error {
	serial, token, rest, err := protocol.CutLinkCall(payload)
	if err != nil {
		return err
	}
	c := &call{token: string(token)}
	c.head.Trace = protocol.LinkCallTrace(payload)
	if c.input, err = c.head.Decode(rest); !owned {
		c.input = bytes.Clone(c.input)
	}
	if c.head.Timeout > 0 {
		c.deadline = time.Now().Add(c.head.Timeout)
	}
	x.call, x.head.Serial = c, serial
	return err
}

func (x *exchange) serveCall(memory *scratch) {
	w, c := x.link.worker, x.call
	w.counters[counters.Calls].Add(1)
	ctx := client.WithCaller(&x.context, client.Caller{Token: c.token, Tenant: c.head.Tenant, User: c.head.User})
	var output []byte
	err := errGoexit
	defer func() {
		// The locks go first, so that the caller's next call finds them free.
		x.context.end()
		x.scope.End()
		x.answerCall(output, err, memory)
		x.release()
	}()
	output, err = w.functions.Call(client.WithTrace(ctx, c.head.Trace), c.head.Function, c.input)
}

var errGoexit error = protocol.MaybeRun(protocol.CallFailed, "the function ended its goroutine")

func (x *exchange) answerCall(output []byte, err error, memory *scratch) {
	flags := protocol.FlagEnd
	if failure, failed := errors.AsType[*protocol.CallError](err); failed {
		memory.out = failure.Append(memory.out[:0])
		output, flags = memory.out, flags|protocol.FlagFailed
	}
	if sendReply(x, flags, nil, output, "") != nil {
		// Either the caller has left, or the worker was halted and the caller must not take a part for the whole.
		lost := protocol.MaybeRun(protocol.CallLost, "the worker was closed while it ran the call")
		x.link.send(x, protocol.TypeHTTPReply, protocol.FlagEnd|protocol.FlagFailed, lost.Append(nil))
	}
}
