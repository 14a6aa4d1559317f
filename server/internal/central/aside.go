package central

import (
	"errors"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

// maxAside bounds the long searches that one connection runs at a time.
const maxAside = 8

// aside is a lock request whose long search runs on a goroutine of its own, so
// that the connection's other owners go on.
type aside struct {
	owner uint64
	done  chan struct{}
}

// lock runs a request for locks, aside if that takes a long search.
func (c *connection) lock(r *enqueue.Request) (uint64, error) {
	if err := c.server.MayTake(c.grant(), r.Locks); err != nil {
		return 0, err
	}
	r.Quick = len(c.aside) < maxAside
	token, err := c.server.table.Lock(&c.batch, r)
	if err != enqueue.ErrLongSearch { //nolint:errorlint // it is never wrapped, and every request passes here
		return token, err
	}
	own, done := *r, make(chan struct{})
	own.Quick, own.Locks, own.Under = false, slices.Clone(r.Locks), slices.Clone(r.Under)
	c.aside = append(c.aside, aside{r.Owner, done})
	go func() { // the connection waits for it before it ends
		defer close(done)
		b := enqueue.Batch{Now: time.Now(), Pause: c.server.newPacer(restOfSurveys).pause}
		if token, err := c.server.table.Lock(&b, &own); !errors.Is(err, enqueue.ErrWaiting) {
			b.Notices = append(b.Notices, enqueue.Notice{To: c, Reply: enqueue.NewReply(own.Call, token, err)})
		}
		_ = c.server.commit(&b) // a failure has stopped the server
	}()
	return 0, enqueue.ErrWaiting
}

// awaitAside keeps an owner's requests in order.
func (c *connection) awaitAside(r *protocol.Request) {
	c.aside = slices.DeleteFunc(c.aside, func(a aside) bool {
		if a.owner == r.Owner && r.Type != protocol.TypeRenew {
			<-a.done
		}
		return waits.Over(a.done)
	})
}

func (c *connection) awaitAllAside() {
	for _, a := range c.aside {
		<-a.done
	}
}
