package load

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
)

// Instance is where the application runs.
type Instance struct {
	Name, HTTP, Functions string

	harms atomic.Int64 // odd during one
}

// Harm excuses the instance's failures until it has answered after the call of end.
// Faults of central services and of the network to them are no harm.
func (i *Instance) Harm() (end func()) {
	i.harms.Add(1)
	return func() { i.harms.Add(1) }
}

// operationLimit ends a call or write that waits for a lease, so that its actor can try elsewhere.
const operationLimit = 2 * time.Second

func (l *Load) startCalls() error {
	var highest atomic.Uint64 // of the tokens that calls have returned
	for _, instance := range l.Instances {
		pool, err := client.NewPool([]string{instance.Functions}, client.PoolOptions{Token: l.Token, MaxSilence: patience})
		if err != nil {
			return err
		}
		l.probe(Calls, instance, func(text string) (string, error) {
			output, err := pool.Call(l.ctx, "echo", []byte(text))
			return string(output), err
		})
		l.probe(Requests, instance, func(text string) (string, error) {
			body, _, err := request(l.ctx, http.MethodGet, instance.HTTP, "/echo?text="+text, nil)
			return body, err
		})
		l.act("locking calls of "+instance.Name, 150*time.Millisecond, func(*rand.Rand) error { return l.callForToken(pool, &highest) })
	}
	return nil
}

// probe checks that an instance, once it has answered, goes on until it is itself harmed.
func (l *Load) probe(work Work, instance *Instance, echo func(string) (string, error)) {
	answeredAt := int64(-1)
	l.act(fmt.Sprintf("probe of %s for %s", instance.Name, work), 100*time.Millisecond, func(random *rand.Rand) error {
		text, began, harms := strconv.FormatUint(random.Uint64(), 36), time.Now(), instance.harms.Load()
		got, err := echo(text)
		switch {
		case err == nil && got != text:
			return fmt.Errorf("sent %q, and got %q", text, got)
		case err == nil:
			l.succeeded(work, began)
			if harms%2 == 0 {
				answeredAt = harms
			}
		case instance.harms.Load() == answeredAt:
			return fmt.Errorf("an instance that was not harmed failed: %w", err)
		default:
			l.count("calls and requests that failed on a harmed instance", 1)
		}
		return nil
	})
}

// callForToken checks that a worker's grant has a higher token than all that were known before.
func (l *Load) callForToken(pool *client.Pool, highest *atomic.Uint64) error {
	ctx, cancel := context.WithTimeout(l.ctx, operationLimit)
	defer cancel()
	began, before := time.Now(), highest.Load()
	output, err := pool.Call(ctx, "token", nil)
	if err != nil {
		l.count("calls that got no lock", 1)
		return nil
	}
	token, err := strconv.ParseUint(string(output), 10, 64)
	if err != nil || token <= before {
		return fmt.Errorf("a worker got the token %q after %d", output, before)
	}
	highest.CompareAndSwap(before, token)
	l.succeeded(LockingCalls, began)
	return nil
}

// direct ignores the proxy of the environment.
var direct = new(http.Transport)

// request returns the body and the cookies of a 200.
func request(ctx context.Context, method, address, path string, cookies []*http.Cookie) (string, []*http.Cookie, error) {
	r, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, nil)
	if err != nil {
		return "", nil, err
	}
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	reply, err := direct.RoundTrip(r)
	if err != nil {
		return "", nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %q", reply.Status, body)
	}
	return string(body), reply.Cookies(), err
}
