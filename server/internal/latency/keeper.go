//go:build linux

package latency

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/shm"
)

// tiers keep the slowest of each period, so that neither a later spike nor any amount of fast traffic displaces a request.
var tiers = [...]struct{ period, age time.Duration }{{time.Minute, time.Hour}, {time.Hour, Remembered}}

const (
	// Remembered is how long the slowest requests of an hour are kept.
	Remembered = 72 * time.Hour
	// maxSpans is what 32 applications fill, with about 40 MB. Beyond it the oldest go early.
	maxSpans = 32 * (60 + 72)
)

// Keeper has the figures of all ICMs that an instance has had. The zero value is ready. It is not safe for concurrent use.
type Keeper struct {
	sources []*Source
	retired map[string]Traffic // of the ICMs that have exited
	slowest map[span][]*Slow
}

// span is one period of one application.
type span struct {
	app   string
	tier  int
	start int64 // Unix time
}

// Source is the timings of one ICM.
type Source struct {
	timings          *shm.Timings
	instance, prefix string
	fetched          map[*shm.TimingRow]uint64
}

// Watch adds an ICM. The IDs of its requests are prefix and a number.
func (k *Keeper) Watch(timings *shm.Timings, instance, prefix string) *Source {
	source := &Source{timings: timings, instance: instance, prefix: prefix, fetched: map[*shm.TimingRow]uint64{}}
	k.sources = append(k.sources, source)
	return source
}

// Retire keeps what an ICM that has exited leaves behind. Its timings may then be closed.
func (k *Keeper) Retire(source *Source) {
	if k.retired == nil {
		k.retired = map[string]Traffic{}
	}
	k.fetch(source)
	source.addTraffic(k.retired)
	k.sources = slices.DeleteFunc(k.sources, func(other *Source) bool { return other == source })
}

func (s *Source) eachRow(visit func(app string, row *shm.TimingRow)) {
	for loop := range s.timings.Loops {
		for i := range shm.TimingRows {
			row := &s.timings.Loops[loop][i]
			name, used := row.Name.Read()
			if !used {
				break
			}
			visit(string(name), row)
		}
	}
}

func (s *Source) addTraffic(byApp map[string]Traffic) {
	s.eachRow(func(app string, row *shm.TimingRow) {
		if _, known := byApp[app]; !known && len(byApp) >= 2*shm.TimingRows {
			app = OtherApps
		}
		byApp[app] = Sum(app, byApp[app], readTraffic(row))
	})
}

func readTraffic(row *shm.TimingRow) Traffic {
	t := newTraffic("")
	for outcome := range Outcome(outcomes) {
		if count := row.Outcomes[outcome].Load(); count > 0 {
			t.Outcomes[outcome.String()] = count
		}
	}
	for stage := range Stages {
		h := Histogram{Sum: time.Duration(row.Sums[stage].Load())}
		for bucket := range Buckets {
			h.addTo(bucket, row.Buckets[bucket][stage].Load())
		}
		if h.Count > 0 {
			t.Stages[stage] = h
		}
	}
	return t
}

// Traffic returns that of each application, in the order of their names. Its counts only rise.
func (k *Keeper) Traffic() []Traffic {
	byApp := map[string]Traffic{}
	maps.Copy(byApp, k.retired)
	for _, source := range k.sources {
		source.addTraffic(byApp)
	}
	all := []Traffic{}
	for _, app := range slices.Sorted(maps.Keys(byApp)) {
		all = append(all, byApp[app])
	}
	return all
}

// Fetch takes the new notes of slow requests, and forgets old ones. Call it several times a minute.
func (k *Keeper) Fetch(now time.Time) {
	for _, source := range k.sources {
		k.fetch(source)
	}
	maps.DeleteFunc(k.slowest, func(s span, _ []*Slow) bool { return s.expiry() <= now.Unix() })
	if excess := len(k.slowest) - maxSpans; excess > 0 {
		for _, s := range slices.SortedFunc(maps.Keys(k.slowest), func(a, b span) int { return cmp.Compare(a.start, b.start) })[:excess] {
			delete(k.slowest, s)
		}
	}
}

func (s span) expiry() int64 {
	return s.start + int64((tiers[s.tier].period + tiers[s.tier].age).Seconds())
}

func (k *Keeper) fetch(source *Source) {
	source.eachRow(func(app string, row *shm.TimingRow) {
		noted := row.Noted.Load() // it rises again after a note that is half written now
		if noted == source.fetched[row] {
			return
		}
		source.fetched[row] = noted
		for i := range row.Notes {
			if text, whole := row.Notes[i].Read(); whole {
				if slow, ok := source.decode(app, text); ok {
					k.keep(slow)
				}
			}
		}
	})
}

func (s *Source) decode(app string, text []byte) (*Slow, bool) {
	var n note
	c := wire.Codec{Buf: text, Reading: true}
	if n.code(&c); c.Finish() != nil || n.Outcome >= outcomes {
		return nil, false
	}
	id := s.prefix + strconv.FormatUint(n.Number, 10)
	slow := &Slow{
		At: time.UnixMicro(n.unixMicro), Instance: s.instance, App: app, ID: id, RequestID: cmp.Or(n.RequestID, id), TraceID: n.TraceID,
		Method: n.Method, Host: n.Host, Path: n.Path, Status: n.Status, Outcome: n.Outcome.String(), Client: n.Client, Queue: n.Queue, Worker: n.Worker,
		Total: n.split[Total], LockWait: max(n.split[LockWait], 0), Stages: map[Stage]time.Duration{},
	}
	for stage := range LockWait {
		if n.split[stage] != Unknown {
			slow.Stages[stage] = n.split[stage]
		}
	}
	return slow, true
}

func (k *Keeper) keep(slow *Slow) {
	if k.slowest == nil {
		k.slowest = map[span][]*Slow{}
	}
	for tier := range tiers {
		s := span{slow.App, tier, slow.At.Truncate(tiers[tier].period).Unix()}
		kept := k.slowest[s]
		if slices.ContainsFunc(kept, func(other *Slow) bool { return other.ID == slow.ID }) {
			continue
		}
		place, _ := slices.BinarySearchFunc(kept, slow, func(a, b *Slow) int { return cmp.Or(cmp.Compare(b.Total, a.Total), -1) })
		if place < Kept {
			k.slowest[s] = slices.Insert(kept[:min(len(kept), Kept-1)], place, slow)
		}
	}
}

// Slow returns the slowest of the requests that have been fetched.
func (k *Keeper) Slow(filter SlowFilter) []Slow {
	chosen, seen := []Slow{}, map[string]bool{}
	for _, kept := range k.slowest {
		for _, slow := range kept {
			if filter.matches(slow) && !seen[slow.ID] {
				chosen, seen[slow.ID] = append(chosen, *slow), true
			}
		}
	}
	return filter.Slowest(chosen)
}
