package store_test

import (
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func TestTheOldestEventsAreDropped(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		check(t, exec(t, s, `INSERT INTO events VALUES (1, 0, 'queue', '', 'dropped', ''), (3, 0, 'queue', '', 'kept', ''), ($1, 0, 'worker', '', '', '')`, store.MaxEvents))
		added := store.Event{Time: time.Now(), Kind: "queue", Subject: "a\x00\xff"}
		check(t, s.AddEvents(t.Context(), []store.Event{added, added}))
		events := testenv.Must(s.Events(t.Context(), store.EventFilter{Kind: "queue", Before: store.MaxEvents + 2, Limit: 9}))
		if len(events) != 2 || events[0].Subject != "a??" || events[1].Subject != "kept" {
			t.Errorf("the events are %+v", events)
		}
	})
}
