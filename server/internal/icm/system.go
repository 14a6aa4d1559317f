package icm

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/balance"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/directory"
	"github.com/weft/weft/server/internal/schedule"
)

// system is the latest directory, indexed by function.
type system struct {
	directory.Directory
	serving map[string][]directory.Instance
}

func newSystem(encoded []byte) (*system, error) {
	next := &system{serving: map[string][]directory.Instance{}}
	if err := json.Unmarshal(encoded, &next.Directory); err != nil {
		return nil, fmt.Errorf("reading the directory: %w", err)
	}
	for _, other := range next.Others {
		for _, function := range other.Functions {
			next.serving[function] = append(next.serving[function], other)
		}
	}
	return next, nil
}

func (m *icm) tellCallers() {
	m.inEveryLoop(func(l *loop) { each(l, (*callConn).followSystem) })
}

func (l *loop) callState() protocol.CallState {
	switch m := l.icm; {
	case m.unready.Load() || m.system.Load().Drained:
		return protocol.CallsDrained
	case m.draining.Load():
		return protocol.CallsMoving
	case l.vacant():
		return protocol.CallsVacant
	}
	return protocol.CallsOpen
}

// vacant ends with a worker's offer, before the next directory says so.
func (l *loop) vacant() bool { return l.icm.system.Load().Vacant && l.plan.Workers == 0 }

// placeCall lets a call wait for an application that has yet to name its functions, unless others can serve it.
func (l *loop) placeCall(function []byte, turn uint32) (*schedule.Place, error) {
	place, err := l.plan.Call(function, turn)
	if errors.Is(err, schedule.ErrNoFunction) && l.plan.Unknown() != nil && (l.plan.Workers == 0 || l.icm.system.Load().serving[string(function)] == nil) {
		return l.plan.Unknown(), nil
	}
	return place, err
}

// refer says where a call can go that has no place here, for the reason given.
func (l *loop) refer(function string, reason error) *protocol.CallError {
	system := l.icm.system.Load()
	others := system.serving[function]
	if len(others) == 0 && !errors.Is(reason, schedule.ErrNoFunction) {
		return protocol.NotRun(protocol.CallUnavailable, "%v", reason)
	}
	if len(others) == 0 {
		known := slices.AppendSeq(l.plan.Functions(), maps.Keys(system.serving))
		slices.Sort(known)
		return protocol.NotRun(protocol.CallUnknown, "%s", nearmatch.Unknown("function", function, slices.Compact(known)))
	}
	ready := slices.DeleteFunc(slices.Clone(others), func(other directory.Instance) bool { return other.Obstacle != "" })
	if len(ready) == 0 {
		return outOfService(function, others)
	}
	others = balance.Order(&l.picker, ready, func(other directory.Instance) balance.Load { return balance.Load{Active: other.Load} })
	failure := protocol.NotRun(protocol.CallUnknown, "the function %q runs on other instances, not on %s", function, system.Instance)
	for _, other := range others[:min(len(others), protocol.MaxElsewhere)] {
		failure.Elsewhere = append(failure.Elsewhere, other.Address)
	}
	return failure
}

// outOfService names the instances that have a function, so that the caller can wait for one of them.
func outOfService(function string, others []directory.Instance) *protocol.CallError {
	var names, addresses []string
	for _, other := range others[:min(len(others), protocol.MaxElsewhere)] {
		if names = append(names, other.Name+", which "+other.Obstacle); other.Address != "" {
			addresses = append(addresses, other.Address)
		}
	}
	failure := protocol.NotRun(protocol.CallUnavailable, "the function %q runs only on %s", function, strings.Join(names, ", and on "))
	failure.Elsewhere = addresses
	return failure
}
