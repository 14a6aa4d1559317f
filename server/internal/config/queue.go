package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/schedule"
)

// Queue overrides what an application's code declares for a queue, or declares one. Nil leaves a value to the code.
type Queue struct {
	Parallel   *int             `toml:"parallel"`
	Length     *int             `toml:"length"`
	Wait       *Duration        `toml:"wait"`
	Timeout    *Duration        `toml:"timeout"`
	TripAfter  *int             `toml:"trip_after"`
	ProbeEvery *Duration        `toml:"probe_every"`
	StallAfter *Duration        `toml:"stall_after"`
	Routes     *[]schedule.Rule `toml:"routes"`
	Functions  *[]schedule.Rule `toml:"functions"`
	Callers    *[]schedule.Rule `toml:"callers"`
}

// check is given the table's key, such as "app.queues.reports".
func (q Queue) check(key string) error {
	if err := q.declaration("").Check(); err != nil {
		return fmt.Errorf("%s.%w", key, err)
	}
	return nil
}

func (q Queue) declaration(name string) schedule.Declaration {
	rules := func(list *[]schedule.Rule) []schedule.Rule {
		if list == nil {
			return nil
		}
		return append([]schedule.Rule{}, *list...)
	}
	return schedule.Declaration{
		Name: name, Parallel: q.Parallel, Length: q.Length, TripAfter: q.TripAfter,
		Wait: (*time.Duration)(q.Wait), Timeout: (*time.Duration)(q.Timeout),
		ProbeEvery: (*time.Duration)(q.ProbeEvery), StallAfter: (*time.Duration)(q.StallAfter),
		Routes: rules(q.Routes), Functions: rules(q.Functions), Callers: rules(q.Callers),
	}
}

// Declarations returns configured queues in the order of their names.
func Declarations(queues map[string]Queue) (declarations []schedule.Declaration) {
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		declarations = append(declarations, queues[name].declaration(name))
	}
	return declarations
}
