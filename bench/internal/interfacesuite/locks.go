package interfacesuite

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strconv"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// keySet is the keys of the locks that are taken together, all of one name.
type keySet func(size int) [][]string

const lockName = "orders"

func lockOperations() []operation {
	oneKey := func(size int) [][]string { return [][]string{{text(size)}} }
	fields := func(size int) [][]string { return [][]string{numbered("field", size)} }
	many := func(size int) [][]string { return slices.Collect(slices.Chunk(numbered("order", size), 1)) }
	return []operation{
		{unit: "bytes of key", sizes: [...]int{8, 100, 1000}, jobs: append(cycles(oneKey), commandCycle(oneKey))},
		{unit: "fields", sizes: [...]int{1, 2, 16}, jobs: cycles(fields)},
		{unit: "locks at once", sizes: [...]int{2, 100, 1000}, jobs: cycles(many)},
		{unit: "callers", sizes: [...]int{10, 1000, 10_000}, jobs: []job{viaClient("Pass a lock down a line", passDown)}},
		{unit: "waiters", sizes: [...]int{10, 1000, 10_000}, grow: addWaiters, jobs: []job{
			listing("List waiters", func(ctx context.Context, s *system) iter.Seq2[client.Row, error] {
				return s.client.Waiters(ctx, client.Filter{})
			}),
			paging("List waiters", "/v1/waiters", "mode"), running("List waiters", "locks --waiters"),
		}},
		{unit: "held locks", sizes: [...]int{100, 20_000, 200_000}, grow: adding(64, holdLock), jobs: []job{
			listing("List locks", func(ctx context.Context, s *system) iter.Seq2[client.Row, error] {
				return s.client.Locks(ctx, client.Filter{})
			}),
			paging("List locks", "/v1/locks", "mode"), running("List locks", "locks"), running("List locks as JSON", "locks --json"),
			getting("Find one lock", "/v1/locks?name=stock&key=7&key=bolt"), running("Find one lock", "locks stock 7 bolt"),
			getting("Search locks", "/v1/locks/search?text=777"), getting("Count the locks of a name", "/v1/locks/search?name=stock"),
			getting("Count locks", "/v1/stats"), running("Count locks", "locks --stats"),
			running("Lock a wildcard", "lock stock --any nut -- true"),
		}},
		{unit: "shared holders", sizes: [...]int{10, 5000, 50_000}, grow: adding(64, func(ctx context.Context, s *system, _ int) error {
			return outcome(s.client.Lock(ctx, client.Shared("prices")))
		}), jobs: []job{
			viaClient(cycleName, func(s *system, _ int) step { return cycle(s.client.Lock, []client.Request{client.Shared("prices")}) }),
			viaClient("Be refused", func(s *system, _ int) step {
				return func(ctx context.Context) error {
					if _, err := s.client.TryLock(ctx, client.Exclusive("prices")); !errors.Is(err, client.ErrConflict) {
						return errors.Join(errors.New("there was no conflict"), err)
					}
					return nil
				}
			}),
		}},
	}
}

func (keys keySet) requests(size int) (requests []client.Request) {
	for _, key := range keys(size) {
		requests = append(requests, client.Exclusive(lockName, key...))
	}
	return requests
}

const cycleName = "Lock and unlock"

func cycles(keys keySet) []job {
	return []job{
		viaClient(cycleName, func(s *system, size int) step { return cycle(s.client.Lock, keys.requests(size)) }),
		viaApp(cycleName, func(size int) step { return cycle(app.Lock, keys.requests(size)) }),
		viaAPI(cycleName, func(s *system, size int) step { return apiCycle(s, keys(size)) }),
	}
}

func commandCycle(keys keySet) job {
	return viaCLI(cycleName, func(s *system, size int) step {
		return s.weft(nil, slices.Concat([]string{"lock", lockName}, keys(size)[0], []string{"--", "true"})...)
	})
}

func cycle[Held interface{ Unlock(context.Context) error }](lock func(context.Context, ...client.Request) (Held, error), requests []client.Request) step {
	return func(ctx context.Context) error {
		held, err := lock(ctx, requests...)
		if err != nil {
			return err
		}
		return held.Unlock(ctx)
	}
}

// apiCycle has an owner of its own, which holds nothing between cycles, and ends with its lease.
func apiCycle(s *system, keys [][]string) step {
	var locks []object
	for _, key := range keys {
		locks = append(locks, object{"name": lockName, "key": key})
	}
	var made struct{ Owner string }
	answer, err := s.ask(s.run, http.MethodPost, "/v1/owners", nil)
	if err == nil {
		err = json.Unmarshal(answer, &made)
	}
	if err != nil {
		return failed(err)
	}
	path, body := "/v1/owners/"+made.Owner, object{"locks": locks}
	return steps(s.api(http.MethodPost, path+"/lock", body), s.api(http.MethodPost, path+"/unlock", body))
}

// passDown has all callers ask for one lock at once, and release it as they get it.
func passDown(s *system, callers int) step {
	turn := cycle(s.client.Lock, []client.Request{client.Exclusive("turn")})
	all := adding(callers, func(ctx context.Context, _ *system, _ int) error { return turn(ctx) })
	return func(ctx context.Context) error { return all(ctx, s, 0, callers) }
}

func holdLock(ctx context.Context, s *system, n int) error {
	return outcome(s.client.Lock(ctx, client.Exclusive("stock", strconv.Itoa(n), "bolt")))
}

// addWaiters has them all wait for one lock, until the client closes.
func addWaiters(ctx context.Context, s *system, from, to int) error {
	wanted := client.Exclusive("popular")
	if from == 0 {
		if _, err := s.client.Lock(ctx, wanted); err != nil {
			return err
		}
	}
	for range to - from {
		go func() { _, _ = s.client.Lock(ctx, wanted) }() // one that fails is missed below
	}
	return s.Until(ctx, func() error {
		stats, err := s.client.Stats(ctx)
		if err != nil {
			return err
		}
		return atLeast(int(stats.Waiters), to, "waiters")
	})
}
