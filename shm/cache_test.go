//go:build linux

package shm

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

// cacheUsers returns mappings of one cache, as processes would have them, and its descriptor.
func cacheUsers(t interface{ Cleanup(func()) }, size, users int, limits CacheLimits) (caches []*Cache, fd int) {
	fd = testenv.Must(CreateCache(size))
	t.Cleanup(func() { unix.Close(fd) })
	for range users {
		c := testenv.Must(OpenCache(fd, limits))
		t.Cleanup(c.Close)
		caches = append(caches, c)
	}
	return caches, fd
}

func newCache(tb testing.TB, size int) *Cache {
	caches, _ := cacheUsers(tb, size, 1, CacheLimits{})
	return caches[0]
}

func passTime(length time.Duration, caches ...*Cache) {
	for _, c := range caches {
		c.clock.offset += Time(length)
	}
}

func has(c *Cache, key string) bool {
	_, found := c.Get(nil, key)
	return found
}

// stamped is a value that shows its key and version, and whether it is whole.
func stamped(key string, version, size int) []byte {
	stamp := fmt.Sprintf("%s:%d:%d;", key, version, size)
	return bytes.Repeat([]byte(stamp), size/len(stamp)+1)
}

func versionOf(key string, value []byte) (version int, whole bool) {
	var size int
	_, err := fmt.Sscanf(string(value[:min(len(value), 64)]), key+":%d:%d;", &version, &size)
	return version, err == nil && size <= len(value) && bytes.Equal(value, stamped(key, version, size))
}

func TestCacheLayoutIsPinned(t *testing.T) {
	var h cacheHeader
	var r record
	layout := cacheLayout{1 << 20}
	trial, main := layout.logWords()
	got := fmt.Sprintln(CacheVersion,
		unsafe.Offsetof(h.secret), unsafe.Offsetof(h.generation), unsafe.Offsetof(h.clearedAt), unsafe.Offsetof(h.confirmedAt),
		unsafe.Offsetof(h.trial), unsafe.Offsetof(h.main), unsafe.Offsetof(h.main.swept), unsafe.Offsetof(h.taken), unsafe.Offsetof(h.lastSeat),
		unsafe.Offsetof(h.stripes), unsafe.Offsetof(h.stripes[0].damaged), unsafe.Offsetof(h.seats),
		"record", unsafe.Offsetof(r.sum), unsafe.Offsetof(r.expires), unsafe.Offsetof(r.generation), unsafe.Offsetof(r.valueSize), recordSize,
		"parts", layout.indexOffset(), layout.buckets(), layout.logsOffset(), trial, main, layout.offsetBits(),
		"hashes", DigestOf("key"), mix(1, 2))
	if want := "1 0 8 16 24 128 256 8 384 392 512 48 8704 record 8 16 24 28 32 parts 16896 2048 147968 11136 101376 17 hashes 4933520039084114740 14463298334041787502\n"; got != want {
		t.Errorf("the layout has changed, so CacheVersion must:\ngot  %swant %s", got, want)
	}
	if lapBits := placeBits - (cacheLayout{MaxCacheSize}).offsetBits(); lapBits < 11 {
		t.Errorf("the largest cache has %d bits for laps", lapBits)
	}
}

// The model says what a key may return. A cache may forget, but not what it has just stored.
func TestCacheAgainstAModel(t *testing.T) {
	type entry struct {
		value   []byte
		expires time.Duration
	}
	type load struct {
		Claim
		user  *Cache
		key   string
		stale bool
	}
	rapid.Check(t, func(t *rapid.T) {
		users, fd := cacheUsers(t, rapid.IntRange(MinCacheSize, 2*MinCacheSize).Draw(t, "size"), 2, CacheLimits{})
		model, now, version := map[string]entry{}, time.Duration(0), 0
		var loads []*load
		user := func() *Cache { return users[rapid.IntRange(0, 1).Draw(t, "user")] }
		key := func() string { return "k" + strconv.Itoa(rapid.IntRange(0, 7).Draw(t, "key")) }
		value := func(key string) []byte {
			version++
			return stamped(key, version, rapid.IntRange(0, users[0].maxValue-32).Draw(t, "size"))
		}
		end := func(key string) {
			for _, l := range loads {
				l.stale = l.stale || key == "" || key == l.key
			}
			if delete(model, key); key == "" {
				clear(model)
			}
		}
		stored := func(key string, value []byte, ttl time.Duration) {
			if model[key] = (entry{value, now + ttl}); !has(user(), key) {
				t.Fatalf("%s is missing at once", key)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				key, ttl := key(), time.Duration(rapid.IntRange(1, 4).Draw(t, "hours"))*time.Hour-time.Minute
				value := value(key)
				if err := user().Set(key, value, ttl); err != nil {
					t.Fatal(err)
				}
				end(key)
				stored(key, value, ttl)
			},
			"delete": func(*rapid.T) { key := key(); user().Delete(DigestOf(key)); end(key) },
			"clear":  func(*rapid.T) { user().Clear(); end("") },
			"shed":   func(*rapid.T) { _ = user().Shed(fd); end("") },
			"wait":   func(*rapid.T) { passTime(time.Hour, users...); now += time.Hour },
			"crowd": func(t *rapid.T) {
				c, filler := user(), make([]byte, rapid.IntRange(0, 4000).Draw(t, "size"))
				for i := range 150 {
					if _ = c.Set(strconv.Itoa(version+i), filler, 0); i%2 == 0 {
						has(c, strconv.Itoa(version+i))
					}
				}
			},
			"claim": func(*rapid.T) {
				l := &load{user: user(), key: key()}
				var outcome ClaimOutcome
				if l.Claim, outcome = l.user.Claim(l.key); outcome == ClaimWon {
					loads = append(loads, l)
				}
			},
			"fill": func(t *rapid.T) {
				if len(loads) == 0 {
					t.Skip()
				}
				l := loads[rapid.IntRange(0, len(loads)-1).Draw(t, "load")]
				value := value(l.key)
				if ok, _ := l.user.Fill(l.Claim, l.key, value, time.Minute); ok && l.stale {
					t.Fatalf("a stale load of %s was stored", l.key)
				} else if ok {
					end(l.key)
					stored(l.key, value, time.Minute)
				}
			},
			"": func(t *rapid.T) {
				key := key()
				if got, found := user().Get(nil, key); found && (!bytes.Equal(got, model[key].value) || now >= model[key].expires) {
					t.Fatalf("%s is %.30q at %v; the model has %.30q until %v", key, got, now, model[key].value, model[key].expires)
				}
			},
		})
	})
}

// Each key's source has a version. A reader must never see one older than the last whose invalidation has returned.
func TestConcurrentUsersReadNothingStale(t *testing.T) {
	const keys = 200
	users, _ := cacheUsers(t, MinCacheSize, 6, CacheLimits{})
	var source, invalidated [keys]atomic.Int64
	var all sync.WaitGroup
	for seed, c := range users {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(seed)))
			for range 4000 {
				k := random.IntN(1 + random.IntN(keys))
				key, least := "k"+strconv.Itoa(k), invalidated[k].Load()
				if k%len(users) == seed && random.IntN(3) == 0 {
					version := source[k].Add(1)
					c.Delete(DigestOf(key))
					invalidated[k].Store(version)
				} else if value, found := c.Get(nil, key); found {
					if version, whole := versionOf(key, value); !whole || int64(version) < least {
						t.Errorf("read %.30q after the invalidation of version %d", value, least)
						return
					}
				} else if claim, outcome := c.Claim(key); outcome == ClaimWon {
					_, _ = c.Fill(claim, key, stamped(key, int(source[k].Load()), random.IntN(4000)), 0)
				}
			}
		})
	}
	all.Wait()
	if stats := users[0].Stats(); stats.Hits == 0 || stats.Evictions == 0 || stats.Invalidations == 0 {
		t.Errorf("the test has missed its aim: %+v", stats)
	}
}

func TestOneOfManyWinsAClaim(t *testing.T) {
	users, _ := cacheUsers(t, 16<<20, 4, CacheLimits{})
	var wins [20_000]atomic.Int32
	var all sync.WaitGroup
	for _, c := range users {
		all.Go(func() {
			for k := range wins {
				for outcome, key := ClaimAgain, strconv.Itoa(k); outcome == ClaimAgain && !has(c, key); {
					var claim Claim
					if claim, outcome = c.Claim(key); outcome == ClaimWon {
						wins[k].Add(1)
						_, _ = c.Fill(claim, key, nil, 0)
					}
				}
			}
		})
	}
	all.Wait()
	others := 0
	for k := range wins {
		if wins[k].Load() != 1 {
			others++
		}
	}
	if others > 8 { // two keys of one bucket with one tag displace each other
		t.Errorf("%d keys were not loaded exactly once", others)
	}
}

func TestAClaimEnds(t *testing.T) {
	for name, end := range map[string]func(loader, other *Cache){
		"when its process is silent": func(loader, other *Cache) { passTime(MaxSilence, loader, other) },
		"when it takes too long":     func(loader, other *Cache) { passTime(time.Minute, loader, other); loader.Beat() },
		"at a clearing":              func(loader, other *Cache) { passTime(time.Millisecond, loader, other); other.Clear() },
		"at a deletion":              func(_, other *Cache) { other.Delete(DigestOf("key")) },
	} {
		users, _ := cacheUsers(t, MinCacheSize, 2, CacheLimits{Load: time.Minute})
		loader, other := users[0], users[1]
		first, _ := loader.Claim("key")
		passTime(30*time.Second, users...)
		loader.Beat()
		if seen, outcome := other.Claim("key"); outcome != ClaimLost || seen.ID() != first.ID() || !other.Stands(seen) {
			t.Fatalf("a second claim has outcome %d", outcome)
		}
		end(loader, other)
		passTime(time.Millisecond, users...)
		second, outcome := other.Claim("key")
		if stored, _ := loader.Fill(first, "key", nil, 0); outcome != ClaimWon || stored || !other.Stands(second) {
			t.Errorf("%s: the next claim has outcome %d, and the first stored: %v", name, outcome, stored)
		}
	}
}

func TestAnUnconfirmedCacheClearsItself(t *testing.T) {
	users, _ := cacheUsers(t, MinCacheSize, 1, CacheLimits{Unconfirmed: time.Minute})
	c := users[0]
	for range 2 {
		testenv.Check(t, c.Set("key", nil, 0))
		passTime(40*time.Second, c)
		c.Confirm(c.clock.Now())
		if passTime(40*time.Second, c); !has(c, "key") {
			t.Fatal("a confirmed entry is gone")
		}
		if passTime(40*time.Second, c); has(c, "key") {
			t.Fatal("an unconfirmed entry stays")
		}
	}
}

// The writer stops between reserving and copying, and goes on when its room is others'.
func TestALateWriterCausesOnlyMisses(t *testing.T) {
	c := newCache(t, MinCacheSize)
	place := c.reserve(&c.main, wordsFor(8000))
	for i := 0; c.main.head.Load() < c.main.words*3/2; i++ {
		key := "k" + strconv.Itoa(i%1000)
		testenv.Check(t, c.Set(key, stamped(key, 1, 100), 0))
		has(c, key)
	}
	for i := 0; i < 8000; i += 200 {
		c.bodyAt(place)[i]++
	}
	for i := range 1000 {
		key := "k" + strconv.Itoa(i)
		if value, found := c.Get(nil, key); found && !bytes.Equal(value, stamped(key, 1, 100)) {
			t.Errorf("%s is %q", key, value)
		}
	}
	if c.Stats().Damaged == 0 {
		t.Error("no damage was noticed")
	}
}

func TestNonsenseInTheMemoryCrashesNobody(t *testing.T) {
	for seed := range uint64(6) {
		c, random := newCache(t, MinCacheSize), rand.New(rand.NewPCG(seed, 0))
		words := view[uint64](c.memory, len(c.memory)/wordSize)
		for range 3000 {
			key := "k" + strconv.Itoa(random.IntN(300))
			words[random.IntN(1+random.IntN(len(words)))] ^= 1 << random.IntN(64)
			words[random.IntN(4000)/60] ^= random.Uint64() & -uint64(random.IntN(500)/499) // seldom, a cursor
			if value, found := c.Get(nil, key); !found {
				_ = c.Set(key, stamped(key, 1, random.IntN(2000)), 0)
			} else if _, whole := versionOf(key, value); !whole {
				t.Fatalf("seed %d: %s is %.40q", seed, key, value)
			}
		}
	}
}

func TestCacheLimits(t *testing.T) {
	c := newCache(t, MinCacheSize)
	longest, largest := strings.Repeat("k", MaxCacheKey), make([]byte, MaxCacheValue(MinCacheSize))
	for i := range 100 {
		key := longest[3:] + strconv.Itoa(100+i)
		if testenv.Check(t, c.Set(key, largest, 0)); !has(c, key) {
			t.Fatalf("the largest entry is missing in round %d", i)
		}
	}
	if testenv.Check(t, c.Set("", nil, 0)); !has(c, "") {
		t.Error("the empty entry is missing")
	}
	if err := c.Set("", append(largest, 0), 0); !errors.Is(err, ErrOversized) || has(c, "") {
		t.Errorf("a large value: %v; the old one stays: %v", err, has(c, ""))
	}
	if err := c.Set(longest+"k", nil, 0); !errors.Is(err, ErrOversized) {
		t.Errorf("a long key: %v", err)
	}
	for _, size := range []int{-1, MinCacheSize - 1, MaxCacheSize + 1} {
		if _, err := CreateCache(size); err == nil {
			t.Errorf("a cache has %d bytes", size)
		}
	}
}

// touch reads keys and stores those that it misses. It returns the share of hits.
func touch(c *Cache, from, count int, ttl time.Duration) float64 {
	hits := 0
	for i := from; i < from+count; i++ {
		if key := strconv.Itoa(i); has(c, key) {
			hits++
		} else {
			_ = c.Set(key, make([]byte, 100+i%7*100), ttl)
		}
	}
	return float64(hits) / float64(count)
}

func TestEviction(t *testing.T) {
	const popular, scan = 5000, 50_000 // the cache holds about 8,000
	c := newCache(t, 4<<20)
	expect := func(when string, from int) {
		t.Helper()
		if ratio := touch(c, from, popular, time.Hour); ratio < 0.97 {
			t.Errorf("%s, %.2f of the popular keys are there", when, ratio)
		}
	}
	touch(c, 0, popular, time.Hour)
	expect("in a new cache", 0)
	touch(c, 1e6, scan, time.Hour)
	expect("after a scan", 0)
	for range 8 {
		touch(c, 2e6, popular, time.Hour)
	}
	expect("after others have become popular", 2e6)
	c.Clear()
	touch(c, 3e6, popular, time.Hour)
	expect("after a clearing", 3e6)
}

func TestHitsAndWritesDoNotAllocate(t *testing.T) {
	c, value := newCache(t, MinCacheSize), make([]byte, 100)
	if n := testing.AllocsPerRun(5000, func() { _ = c.Set("key", value, time.Hour); value, _ = c.Get(value[:0], "key") }); n != 0 || len(value) != 100 {
		t.Errorf("%v allocations, %d bytes", n, len(value))
	}
}

func TestShedGivesMemoryBack(t *testing.T) {
	users, fd := cacheUsers(t, 4<<20, 1, CacheLimits{})
	touch(users[0], 0, 20_000, 0)
	before := testenv.Must(CacheMemory(fd))
	testenv.Check(t, users[0].Shed(fd))
	if after := testenv.Must(CacheMemory(fd)); before < 3<<20 || after > 128<<10 {
		t.Errorf("it took %d bytes, and then %d", before, after)
	}
}

func BenchmarkCacheHit(b *testing.B) {
	c, value := newCache(b, 16<<20), make([]byte, 100)
	keys := make([]string, 1024)
	for i := range keys {
		keys[i] = fmt.Sprintf("key:%012d", i)
		_ = c.Set(keys[i], value, 0)
	}
	for i := 0; b.Loop(); i++ {
		value, _ = c.Get(value[:0], keys[i%len(keys)])
	}
}
