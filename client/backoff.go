package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	firstRetry   = 5 * time.Millisecond
	lastRetry    = 250 * time.Millisecond
	refusedRetry = 8 * time.Second // in place of lastRetry, for a token that stays refused

	// While a cluster may be electing a leader, electionRetry takes the place of lastRetry.
	electionRetry = 40 * time.Millisecond
	electionTime  = 3 * time.Second
)

// backoff spaces the attempts at one address.
type backoff struct {
	pause        time.Duration
	refusal      error // of the token, in this round
	refusedSince time.Time
	eagerUntil   time.Time
}

func newBackoff(inCluster bool) (b backoff) {
	if inCluster {
		b.eagerUntil = time.Now().Add(electionTime)
	}
	return b
}

func (b *backoff) note(err error) {
	if errors.Is(err, ErrUnauthorized) || errors.Is(err, ErrForbidden) {
		if b.refusal = err; b.refusedSince.IsZero() {
			b.refusedSince = time.Now()
		}
	}
}

// refusedForGood reports whether the token has been refused for longer than a replacement takes.
func (b *backoff) refusedForGood() bool {
	return b.refusal != nil && time.Since(b.refusedSince) >= tokenGrace
}

// next ends a round, and returns the longest pause before the next.
func (b *backoff) next() time.Duration {
	longest := lastRetry
	if b.refusedForGood() {
		longest = refusedRetry
	} else if b.refusal == nil {
		if b.refusedSince = (time.Time{}); time.Now().Before(b.eagerUntil) {
			longest = electionRetry
		}
	}
	b.pause, b.refusal = min(max(2*b.pause, firstRetry), longest), nil
	return b.pause
}

// wait ends a round, and reports whether ctx has outlasted the pause, which news ends early.
func (b *backoff) wait(ctx context.Context, news <-chan struct{}) bool {
	pause := b.next()
	select {
	case <-time.After(pause/2 + rand.N(pause/2)):
		return true
	case <-news:
		b.pause = 0
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
