package soak

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/weft/weft/bench/internal/soaksite"
	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
)

// step is one operation, with the check of its answer. Turn counts from 0.
type step func(ctx context.Context, turn int) error

// work is a kind of load, which goes to each application of each system.
type work struct {
	name      string
	perSecond int
	begin     func(*target) step
}

var mix = []work{
	{"HTTP", 40, (*target).requests},
	{"Streams", 1, (*target).streams},
	{"WebSockets", 1, (*target).webSockets},
	{"Calls", 40, (*target).calls},
	{"Locks", 10, (*target).locks},
	{"Locks in workers", 4, (*target).workerLocks},
	{"Clients that come and go", 1, (*target).visitors},
	{"Messages", 20, (*target).messages},
	{"Requests to a topic", 4, (*target).topicRequests},
	{"Daemons that last", 3, func(t *target) step { return t.daemons("lasting", 0) }},
	{"Daemons that end", 2, func(t *target) step { return t.daemons("brief", 10) }},
	{"Sessions", 4, (*target).sessions},
	{"Cache", 15, (*target).cache},
}

// target is an application, with the clients that reach it.
type target struct {
	*system
	app     string
	web     *http.Transport
	central *client.Client
	pool    *client.Pool
	// lockHeld and lockToken are shared by the targets of a system, which contend for one lock.
	lockHeld  *atomic.Int32
	lockToken *atomic.Uint64
}

// noise returns text that does not compress well, of up to the given length.
func noise(most int) []byte {
	var text []byte
	length := 1 + mathrand.N(most)
	for len(text) < length {
		text = strconv.AppendUint(text, mathrand.Uint64(), 36)
	}
	return text[:length]
}

func (t *target) request(ctx context.Context, path string, body []byte) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, t.URL(path), bytes.NewReader(body)) // the URL is valid
	r.Host = hostOf(t.app)
	return r
}

// fetch returns up to limit bytes of the body of a 200.
func (t *target) fetch(r *http.Request, jar http.CookieJar, limit int64) ([]byte, error) {
	reply, err := (&http.Client{Transport: t.web, Jar: jar}).Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, limit))
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.200q", reply.Status, body)
	}
	return body, err
}

const whole = 1 << 30

func (t *target) expect(r *http.Request, limit int64, want []byte) error {
	got, err := t.fetch(r, nil, limit)
	if err != nil {
		return err
	}
	return same(got, want)
}

// size is mostly small.
func size(turn int) int {
	if turn%100 == 0 {
		return 256 << 10
	}
	return 1 << 10
}

func (t *target) requests() step {
	return func(ctx context.Context, turn int) error {
		body := noise(size(turn))
		r := t.request(ctx, soaksite.EchoPath, body)
		r.Close = turn%10 == 0
		return t.expect(r, whole, body)
	}
}

// streams drops every other one halfway.
func (t *target) streams() step {
	return func(ctx context.Context, turn int) error {
		events := fmt.Appendf(nil, "%s\n%s\n%s\n%s\n", noise(100), noise(100), noise(100), noise(100))
		r := t.request(ctx, soaksite.StreamPath, events)
		if turn%2 == 0 {
			return t.expect(r, int64(len(events)/2), events[:len(events)/2])
		}
		return t.expect(r, whole, events)
	}
}

func (t *target) webSockets() step {
	return func(ctx context.Context, _ int) error {
		options := websocket.DialOptions{Host: hostOf(t.app), HTTPClient: &http.Client{Transport: t.web}}
		conn, _, err := websocket.Dial(ctx, t.URL(soaksite.WebSocketPath), &options) //nolint:bodyclose // Dial owns the body
		if err != nil {
			return err
		}
		defer func() { _ = conn.CloseNow() }()
		return echoes(1<<10, func(message []byte) ([]byte, error) {
			if err := conn.Write(ctx, websocket.MessageBinary, message); err != nil {
				return nil, err
			}
			_, reply, err := conn.Read(ctx)
			return reply, err
		})
	}
}

func echoes(size int, echo func([]byte) ([]byte, error)) error {
	input := noise(size)
	output, err := echo(input)
	if err != nil {
		return err
	}
	return same(output, input)
}

func (t *target) calls() step {
	return func(ctx context.Context, turn int) error {
		return echoes(size(turn), func(input []byte) ([]byte, error) { return t.pool.Call(ctx, t.app+soaksite.EchoFunction, input) })
	}
}

// locks takes new keys of some length beside the contended one, so that the journal is compacted every few minutes.
func (t *target) locks() step {
	const keys, keyLength = 32, 500
	padding := strings.Repeat("k", keyLength/2)
	return func(ctx context.Context, _ int) error {
		set := []client.Request{client.Exclusive("contended")}
		for range keys {
			set = append(set, client.Exclusive("orders", rand.Text(), padding, padding))
		}
		lock, err := t.central.Lock(ctx, set...)
		if err != nil {
			return err
		}
		holders, before := t.lockHeld.Add(1), t.lockToken.Swap(lock.Token())
		time.Sleep(time.Millisecond)
		t.lockHeld.Add(-1)
		if lock.SafeFor() > 0 && (holders > 1 || lock.Token() <= before) {
			err = fmt.Errorf("%w: a lock has %d holders, and the token %d after %d", errWrong, holders, lock.Token(), before)
		}
		return errors.Join(err, lock.Unlock(ctx))
	}
}

func (t *target) workerLocks() step {
	var last uint64
	return func(ctx context.Context, _ int) error {
		output, err := t.pool.Call(ctx, t.app+soaksite.TokenFunction, []byte(t.app))
		if err != nil {
			return err
		}
		before := last
		if last, err = strconv.ParseUint(string(output), 10, 64); err != nil || last <= before {
			return fmt.Errorf("%w: a worker got the token %q after %d", errWrong, output, before)
		}
		return nil
	}
}

// visitors leave a lock and a subscription for the end of their lease to clear away.
func (t *target) visitors() step {
	return func(ctx context.Context, _ int) error {
		c, err := t.Dial(ctx)
		if err != nil {
			return err
		}
		if _, err = c.Lock(ctx, client.Exclusive("visit", rand.Text())); err == nil {
			_, err = c.Subscribe(ctx, rand.Text())
		}
		return errors.Join(err, c.Close())
	}
}

// messages sends one, and reads up to it. A gap is a failure even with its notice, unless a kill excuses it.
func (t *target) messages() step {
	var (
		subscription *client.Subscription
		seen         sequence
		acknowledged int
	)
	return func(ctx context.Context, turn int) (err error) {
		if subscription == nil {
			if subscription, err = t.central.Subscribe(ctx, t.app); err != nil {
				return err
			}
		}
		receivers, err := t.central.Send(ctx, client.ToTopic(t.app), fmt.Append(nil, turn+1, acknowledged))
		if err != nil {
			return err
		}
		if acknowledged = turn + 1; receivers == 0 {
			return errors.New("a message had no receiver")
		}
		for seen.last < acknowledged {
			m, err := subscription.Next(ctx)
			if err != nil {
				return err
			}
			if m.Missed {
				seen.missed = true
				return errors.New("messages were missed")
			}
			var number, earlier int
			if _, err := fmt.Sscan(string(m.Data), &number, &earlier); err != nil {
				return fmt.Errorf("%w: the message %.40q", errWrong, m.Data)
			}
			if err := seen.received(number, earlier); err != nil {
				return err
			}
		}
		return nil
	}
}

// topicRequests go to the workers that no deploy ends while they have one.
func (t *target) topicRequests() step {
	return func(ctx context.Context, _ int) error {
		return echoes(1<<10, func(input []byte) ([]byte, error) {
			return t.central.Request(ctx, client.ToTopic(steadyApp+soaksite.EchoTopic), input)
		})
	}
}

// daemons sends to a counter, and asks it now and then. After life messages, unless that is 0, it starts another.
func (t *target) daemons(name string, life int) step {
	var (
		daemon  *client.Daemon
		counter tally
	)
	class := t.app + ":" + soaksite.DaemonClass
	return func(ctx context.Context, turn int) error {
		switch {
		case daemon == nil:
			_, err := t.central.Daemons().Start(ctx, class, client.DaemonOptions{Name: name})
			if err != nil && !errors.Is(err, client.ErrDaemonExists) { // by a try whose answer was lost
				return err
			}
			daemon, counter = t.central.Daemons().Daemon(class+"/"+name), tally{}
			return nil
		case life > 0 && counter.most >= life:
			if err := daemon.StopAndWait(ctx); err != nil && !errors.Is(err, client.ErrDaemonUnknown) {
				return err
			}
			daemon = nil
			return nil
		}
		message := pcp.Message{Body: noise(16 << 10)}
		if turn%3 != 0 && counter.most != life-1 {
			_, err := daemon.Send(ctx, message)
			counter.added(err)
			return err
		}
		reply, err := daemon.Ask(ctx, message)
		if counter.added(err); err != nil {
			return err
		}
		return counter.read(reply.Get(soaksite.DaemonCount))
	}
}

// sessions counts in one for a while, and then logs out or leaves it to expire.
func (t *target) sessions() step {
	const life = 10
	var (
		jar     *cookiejar.Jar
		counter tally
	)
	return func(ctx context.Context, _ int) error {
		if counter.least == 0 {
			jar, _ = cookiejar.New(nil) // it has no errors
			counter = tally{}
		}
		if counter.least >= life {
			if counter = (tally{}); mathrand.N(2) == 0 {
				_, err := t.fetch(t.request(ctx, soaksite.LogoutPath, nil), jar, whole)
				return err
			}
			return nil
		}
		count, err := t.fetch(t.request(ctx, soaksite.CountPath, nil), jar, whole)
		if counter.added(err); err != nil {
			return err
		}
		return counter.read(string(count))
	}
}

// cache reads more keys than fit, and now and then checks that an invalidated value is gone.
func (t *target) cache() step {
	const keys = 2000
	return func(ctx context.Context, turn int) error {
		key := fmt.Sprint("key", mathrand.N(keys))
		value := bytes.Repeat([]byte(key), 200)
		if turn%10 == 0 {
			key, value = "changing&fresh", noise(1<<10)
		}
		return t.expect(t.request(ctx, soaksite.CachePath+"?key="+key, value), whole, value)
	}
}
