package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/tools/faults/internal/history"
)

// ledgerLength keeps lists short, and has daemons and sessions begin throughout a run.
const ledgerLength = 100

// list is a daemon or a session.
type list interface {
	add(ctx context.Context, number int) history.Outcome
	read(ctx context.Context) (string, error)
}

type ledger struct {
	history.Ledger
	list
	name string
}

// ledgerWriter fills one list after another.
type ledgerWriter struct {
	*Load
	name string
	work Work
	open func(ctx context.Context, name string, random *rand.Rand) (list, error)

	ledgers []*ledger
	audited int // of the ledgers that are finished
	stalled bool
}

func (l *Load) startLedgers() error {
	for i, host := range l.Hosts {
		c, err := l.dial(fmt.Sprint("sender ", i), i+1, client.WithDialer(host))
		if err != nil {
			return err
		}
		l.ledgers = append(l.ledgers,
			&ledgerWriter{Load: l, name: fmt.Sprint("daemon-", i), work: DaemonWrites, open: func(ctx context.Context, name string, random *rand.Rand) (list, error) {
				_, err := c.Daemons().Start(ctx, "ledger", client.DaemonOptions{Name: name})
				if errors.Is(err, client.ErrDaemonExists) { // by a try whose answer was lost
					err = nil
				}
				return daemonList{c.Daemons(), "ledger/" + name, random}, err
			}},
			&ledgerWriter{Load: l, name: fmt.Sprint("session-", i), work: SessionWrites, open: func(_ context.Context, _ string, random *rand.Rand) (list, error) {
				return &sessionList{instances: l.Instances, random: random}, nil
			}})
	}
	for _, w := range l.ledgers {
		l.act(w.name, 60*time.Millisecond, w.step)
	}
	return nil
}

// step leaves a list that does not answer to the audit, or writes would stand still for a dead worker's lease.
func (w *ledgerWriter) step(random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(w.ctx, operationLimit)
	defer cancel()
	defer func() { w.stalled = ctx.Err() != nil }()
	if count := len(w.ledgers); count == 0 || w.stalled || w.ledgers[count-1].Next() == ledgerLength {
		name := fmt.Sprint(w.name, "-", count)
		if list, err := w.open(ctx, name, random); err == nil {
			w.ledgers = append(w.ledgers, &ledger{list: list, name: name})
		}
		return nil
	}
	current := w.ledgers[len(w.ledgers)-1]
	if random.IntN(4) == 0 {
		if text, err := current.read(ctx); err == nil {
			return w.check(current, text)
		}
		return nil
	}
	began := time.Now()
	outcome := current.add(ctx, current.Next())
	if current.Wrote(outcome); outcome == history.Acknowledged {
		w.succeeded(w.work, began)
	} else {
		w.count("daemon and session writes that failed", 1)
	}
	return nil
}

func (w *ledgerWriter) check(l *ledger, text string) error {
	w.count("daemon and session reads checked", 1)
	if err := l.Read(text); err != nil {
		return fmt.Errorf("%s: %w; it holds:%s", l.name, err, text)
	}
	return nil
}

func (w *ledgerWriter) audit(ctx context.Context, all bool) error {
	if all {
		w.audited = 0
	}
	for _, l := range w.ledgers[w.audited:] {
		var text string
		if err := retry(ctx, func() (err error) {
			text, err = l.read(ctx)
			return err
		}); err != nil {
			return fmt.Errorf("%s cannot be read: %w", l.name, err)
		}
		if err := w.check(l, text); err != nil {
			return err
		}
	}
	w.audited = max(len(w.ledgers)-1, 0)
	return nil
}

type daemonList struct {
	daemons *client.Daemons
	address string
	random  *rand.Rand
}

// add sends or asks, or sends twice under one idempotency key.
func (d daemonList) add(ctx context.Context, number int) history.Outcome {
	message := pcp.Message{}.With("add", strconv.Itoa(number))
	var err error
	switch d.random.IntN(4) {
	case 0:
		_, err = d.daemons.Daemon(d.address).Ask(ctx, message)
	case 1:
		key := fmt.Sprint(d.address, "/", number)
		_, first := d.daemons.WithKey(key).Daemon(d.address).Send(ctx, message)
		if _, err = d.daemons.WithKey(key).Daemon(d.address).Send(ctx, message); first == nil || err != nil && errors.Is(first, client.ErrMayHaveRun) {
			err = first
		}
	default:
		_, err = d.daemons.Daemon(d.address).Send(ctx, message)
	}
	switch {
	case err == nil:
		return history.Acknowledged
	case errors.Is(err, client.ErrDidNotRun):
		return history.Refused
	}
	return history.Unknown
}

func (d daemonList) read(ctx context.Context) (string, error) {
	reply, err := d.daemons.Daemon(d.address).Ask(ctx, pcp.Message{})
	return string(reply.Body), err
}

type sessionList struct {
	instances []*Instance
	random    *rand.Rand
	at        int
	cookies   []*http.Cookie
}

// ask changes the instance now and then, so that the session is recalled, and read from the database.
func (s *sessionList) ask(ctx context.Context, method, path string) (string, error) {
	body, cookies, err := request(ctx, method, s.instances[s.at].HTTP, path, s.cookies)
	if err != nil || s.random.IntN(5) == 0 {
		s.at = (s.at + 1) % len(s.instances)
	}
	if err == nil && len(s.cookies) == 0 {
		s.cookies = cookies
	}
	return body, err
}

func (s *sessionList) add(ctx context.Context, number int) history.Outcome {
	if _, err := s.ask(ctx, http.MethodPost, fmt.Sprint("/ledger?add=", number)); err != nil {
		return history.Unknown
	}
	return history.Acknowledged
}

func (s *sessionList) read(ctx context.Context) (string, error) {
	return s.ask(ctx, http.MethodGet, "/ledger")
}
