// Package invalidation carries the invalidations of caches between instances.
//
// Central services keep the latest in a Hub, in memory. Each controller that has a cache polls
// it. An answer holds all that was announced before the poll was sent, or says that some of it is
// lost, so a controller always knows up to what time its caches are right. The next poll
// acknowledges the answer.
package invalidation

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/shm"
)

// The functions of central services, for controllers.
const (
	FunctionAnnounce = "weft.cache.announce" // a Notice, to nothing
	FunctionPoll     = "weft.cache.poll"     // a Poll, to News
)

const (
	// Hold is how long a poll waits for news. An instance in touch is never confirmed later than twice that.
	Hold = 500 * time.Millisecond
	// Patience is how long an announcement waits for a follower. It is not waited for again until it polls.
	Patience = time.Second
	// MaxKeys is the most that a Notice names.
	MaxKeys = 4096

	// maxAbsence ends before an instance's lease can. "weft caches clear" goes only to members, and not through the Hub.
	maxAbsence = protocol.DefaultTTL / 2
	// maxBacklog is in bytes of JSON, and keeps News below the limit of a reply.
	maxBacklog = 2 << 20
)

// Notice is one invalidation.
type Notice struct {
	App    string          `json:"app"`
	Region string          `json:"region"`
	Keys   []shm.KeyDigest `json:"keys,omitempty"` // none for the whole region
	// Origin is the follower that has applied it already.
	Origin string `json:"origin,omitzero"`
}

// CheckKeys says why one Notice cannot name keys.
func CheckKeys(keys []shm.KeyDigest) error {
	if len(keys) > MaxKeys {
		return fmt.Errorf("%d keys are over the limit of %d", len(keys), MaxKeys)
	}
	return nil
}

func (n Notice) size() int {
	const frame, key = 48, 21
	return frame + len(n.App) + len(n.Region) + len(n.Origin) + key*len(n.Keys)
}

// Cursor is a position among the notices. The zero Cursor is behind all.
type Cursor struct {
	Epoch string `json:"epoch"` // differs for each Hub
	Count uint64 `json:"count"`
	// Given is the age of the Hub when it gave the Cursor out.
	Given time.Duration `json:"given"`
}

// Poll asks for what comes after the notices that a follower has applied.
type Poll struct {
	Follower string `json:"follower"`
	Applied  Cursor `json:"applied"`
}

// News answers a Poll.
type News struct {
	Notices []Notice `json:"notices,omitempty"`
	// Missed says that the follower must clear all its caches instead.
	Missed bool   `json:"missed,omitzero"`
	Next   Cursor `json:"next"`
}

type follower struct {
	applied uint64
	polled  time.Time
}

// Hub is the latest notices, and who follows them.
type Hub struct {
	began     time.Time
	mu        sync.Mutex
	end       Cursor
	backlog   []Notice // up to end
	size      int
	followers map[string]follower
	// Each is closed and replaced at its event.
	announced, acknowledged chan struct{}
}

// NewHub returns one that no Cursor has seen.
func NewHub() *Hub {
	return &Hub{
		began: time.Now(), end: Cursor{Epoch: rand.Text()}, followers: map[string]follower{},
		announced: make(chan struct{}), acknowledged: make(chan struct{}),
	}
}

func (h *Hub) next() Cursor { return Cursor{h.end.Epoch, h.end.Count, time.Since(h.began)} }

func signal(event *chan struct{}) {
	close(*event)
	*event = make(chan struct{})
}

// await is called with the mutex, and reports whether the event came in time.
func (h *Hub) await(ctx context.Context, event <-chan struct{}) bool {
	h.mu.Unlock()
	defer h.mu.Lock()
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// Announce returns when every follower has applied a notice, or has had Patience to.
func (h *Hub) Announce(ctx context.Context, notice Notice) (none struct{}, _ error) {
	if err := CheckKeys(notice.Keys); err != nil {
		return none, err
	}
	waiting, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.backlog, h.size = append(h.backlog, notice), h.size+notice.size()
	for h.size > maxBacklog {
		h.size -= h.backlog[0].size()
		h.backlog[0], h.backlog = Notice{}, h.backlog[1:]
	}
	h.end.Count++
	count := h.end.Count
	signal(&h.announced)
	h.awaitFollowers(ctx)
	h.forgetSilent()
	lags := func(id string, f follower) bool { return f.applied < count && id != notice.Origin }
	for h.anyFollower(lags) {
		if h.await(waiting, h.acknowledged) {
			continue
		} else if ctx.Err() != nil {
			return none, ctx.Err()
		}
		maps.DeleteFunc(h.followers, lags)
		signal(&h.acknowledged)
	}
	return none, ctx.Err()
}

// awaitFollowers gives those of an earlier Hub, which this one does not know yet, Patience to poll.
func (h *Hub) awaitFollowers(ctx context.Context) {
	if known := h.began.Add(Patience); time.Now().Before(known) {
		ctx, cancel := context.WithDeadline(ctx, known)
		defer cancel()
		h.await(ctx, nil)
	}
}

func (h *Hub) anyFollower(is func(string, follower) bool) bool {
	for id, f := range h.followers {
		if is(id, f) {
			return true
		}
	}
	return false
}

func (h *Hub) forgetSilent() {
	limit := time.Now().Add(-Hold - Patience)
	maps.DeleteFunc(h.followers, func(_ string, f follower) bool { return f.polled.Before(limit) })
}

// Poll answers as soon as there is news, and after Hold without any.
func (h *Hub) Poll(ctx context.Context, poll Poll) (News, error) {
	ctx, cancel := context.WithTimeout(ctx, Hold)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := h.followers[poll.Follower]; !known {
		h.forgetSilent()
	}
	if poll.Applied.Epoch != h.end.Epoch || poll.Applied.Count > h.end.Count || time.Since(h.began)-poll.Applied.Given > maxAbsence {
		h.followers[poll.Follower] = follower{polled: time.Now()}
		return News{Missed: true, Next: h.next()}, nil
	}
	h.followers[poll.Follower] = follower{poll.Applied.Count, time.Now()}
	signal(&h.acknowledged)
	if poll.Applied.Count == h.end.Count {
		h.await(ctx, h.announced)
	}
	news, behind := News{Next: h.next()}, h.end.Count-poll.Applied.Count
	if news.Missed = behind > uint64(len(h.backlog)); !news.Missed {
		for _, notice := range h.backlog[len(h.backlog)-int(behind):] {
			if notice.Origin != poll.Follower {
				notice.Origin = ""
				news.Notices = append(news.Notices, notice)
			}
		}
	}
	return news, nil
}
