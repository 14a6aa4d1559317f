package calls

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestWhatCannotWorkFailsAtOnce(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	port.onCall(func(*fakeCall) { t.Error("a call was sent") })
	failure := func(options client.PoolOptions, input []byte) error {
		options.MaxWait = time.Hour
		return <-inBackground(t.Context(), poolOver(t, options, port), "who", input)
	}
	wantError(t, failure(client.PoolOptions{}, make([]byte, protocol.MaxCallPayload+1)), "the limit is 16777216", client.ErrCallTooLarge, client.ErrDidNotRun)
	wantError(t, failure(client.PoolOptions{System: "ERP"}, nil), "belongs to the system WFT, not ERP", client.ErrDidNotRun)
	wantError(t, failure(client.PoolOptions{Token: protocol.Token{Name: "test"}.Text()}, nil), "not valid", client.ErrCallForbidden, client.ErrDidNotRun)

	for text, addresses := range map[string][]string{"not 0": nil, `"host" is not the address`: {"host"}} {
		if _, err := client.NewPool(addresses, client.PoolOptions{Token: fakeToken.Text()}); err == nil {
			t.Errorf("%v is accepted", addresses)
		} else {
			systemtest.Contains(t, err.Error(), text)
		}
	}
}

func TestWaitingIsBoundedAndSaysWhy(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	port.drain(true)
	err := <-inBackground(t.Context(), poolOver(t, client.PoolOptions{MaxWait: 2 * time.Second}, port), "who", nil)
	wantError(t, err, "within 2s: the instance a at "+port.address+" is drained", client.ErrCallUnavailable, client.ErrDidNotRun)

	patient := poolOver(t, client.PoolOptions{MaxWait: time.Hour}, port)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	waiting := inBackground(t.Context(), patient, "who", nil)
	wantError(t, <-inBackground(ctx, patient, "who", nil), port.address, context.DeadlineExceeded, client.ErrDidNotRun)
	port.drain(false)
	testenv.Check(t, <-waiting)
}

func TestDeadlineIdentityAndCancellationTravel(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	kept, pool := keepCalls(port), poolOver(t, client.PoolOptions{}, port)
	ctx, cancel := context.WithTimeout(client.WithUser(t.Context(), "acme", "ada"), time.Hour)
	defer cancel()
	result := inBackground(ctx, pool, "keep", nil)
	call := <-kept
	if call.Tenant != "acme" || call.User != "ada" || call.Timeout > time.Hour || call.Timeout < time.Hour/2 {
		t.Errorf("the call came with %+v", call.CallHead)
	}
	cancel()
	<-call.cancelled
	wantError(t, <-result, "", context.Canceled, client.ErrMayHaveRun)

	// This port ignores deadlines.
	ctx, cancel = context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	wantError(t, <-inBackground(ctx, pool, "keep", nil), "", context.DeadlineExceeded, client.ErrMayHaveRun)
	<-(<-kept).cancelled
}

func TestAppendCallUsesTheCallersBuffer(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	port.onCall(func(call *fakeCall) { call.reply(call.input) })
	pool, buffer := poolOver(t, client.PoolOptions{}, port), append(make([]byte, 0, 1<<20), "kept"...)
	for _, size := range []int{0, 10, 200_000} {
		input := bytes.Repeat([]byte("x"), size)
		output, err := pool.AppendCall(t.Context(), buffer, "echo", input)
		if err != nil || string(output) != "kept"+string(input) || &output[0] != &buffer[0] {
			t.Errorf("%d bytes: got %.10q, %v", size, output, err)
		}
	}
}

func TestASlowFunctionIsNotSilence(t *testing.T) {
	t.Parallel()
	for _, limits := range []struct{ silence, idle time.Duration }{{3 * time.Second, 0}, {time.Hour, 3 * time.Second}} {
		port := newFakePort(t, "a")
		port.with(func() { port.server.IdleTimeout = limits.idle })
		port.onCall(func(call *fakeCall) { time.AfterFunc(4*time.Second, call.sign) })
		mustCall(t, poolOver(t, client.PoolOptions{MaxSilence: limits.silence, MaxIdle: 3 * time.Second}, port), "who")
	}
}

// slowLink carries about 1.3 MB a second.
type slowLink struct{ net.Conn }

func (l slowLink) Write(data []byte) (int, error) {
	time.Sleep(time.Duration(len(data)) * 750)
	return l.Conn.Write(data)
}

func (l slowLink) Read(into []byte) (int, error) {
	n, err := l.Conn.Read(into)
	time.Sleep(time.Duration(n) * 750)
	return n, err
}

func TestALongTransferIsNotSilence(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	port.onCall(func(call *fakeCall) { call.reply(call.input) })
	pool := poolOver(t, client.PoolOptions{MaxSilence: 3 * time.Second, Dial: func(ctx context.Context, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return slowLink{socket}, err
	}}, port)
	input := make([]byte, 6<<20)
	rand.Read(input)
	if output, err := pool.Call(t.Context(), "echo", input); err != nil || !bytes.Equal(output, input) {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
}

func TestTLSIsNeverLeftForAReferral(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate
	defer web.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: web.TLS.Certificates})
	testenv.Check(t, err)
	port, plain := serveFakePort(t, "a", listener), newFakePort(t, "b")
	trusting := poolOver(t, client.PoolOptions{TLS: web.Client().Transport.(*http.Transport).TLSClientConfig}, port)
	mustCall(t, trusting, "who")
	wary := openPool(t, client.PoolOptions{Token: fakeToken.Text()}, "tls://"+port.address)
	wantError(t, <-inBackground(t.Context(), wary, "who", nil), "certificate", client.ErrCallForbidden)

	port.onCall(func(call *fakeCall) {
		call.fail(&protocol.CallError{Reason: protocol.CallUnknown, Message: "not here", Elsewhere: []string{plain.address}})
	})
	wantError(t, <-inBackground(t.Context(), trusting, "who", nil), "not here", client.ErrCallUnknown)
}

func TestABrokenServerCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	for name, frame := range map[string][]byte{
		"stream":  protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallResult, Stream: 77}, nil),
		"failure": protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallFailure, Stream: 1}, nil),
		"length":  bytes.Repeat([]byte{0xff}, protocol.HeaderSize),
		"output":  bytes.Repeat(protocol.AppendFrame(nil, protocol.Header{Type: protocol.TypeCallOutput, Stream: 1}, make([]byte, 1<<20)), 17),
	} {
		port := newFakePort(t, name)
		var calls atomic.Int64
		port.onCall(func(call *fakeCall) {
			if calls.Add(1) == 1 {
				_, _ = call.conn.Write(frame)
			} else {
				call.conn.send(0xee, 0, []byte("from a later version"))
				call.sign()
			}
		})
		pool := poolOver(t, client.PoolOptions{}, port)
		wantError(t, <-inBackground(t.Context(), pool, "who", nil), name, client.ErrMayHaveRun, client.ErrCallLost)
		mustCall(t, pool, "who")
	}
}

func TestCloseEndsEverything(t *testing.T) {
	ports := fakePorts(t, 2)
	kept := keepCalls(ports[0])
	ports[1].kill()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	pool := poolOver(t, client.PoolOptions{Policy: client.RoundRobin}, ports...)
	shares(t, pool, 2, 2)
	result := inBackground(t.Context(), pool, "keep", nil)
	<-kept
	pool.Close()
	wantError(t, <-result, "closed", client.ErrMayHaveRun)
	wantError(t, <-inBackground(t.Context(), pool, "who", nil), "closed", client.ErrDidNotRun)
}
