package server

import (
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/latency"
)

type (
	// Snapshot is an instance at one moment.
	Snapshot = controller.Snapshot
	// ProcessFigures is a process in a Snapshot.
	ProcessFigures = controller.ProcessFigures
	// RingStatus is a pair of rings in a Snapshot.
	RingStatus = controller.RingStatus
	// Traffic is the requests of an application, by outcome and by the time in each Stage.
	Traffic = latency.Traffic
	// Stage is a part of a request's time.
	Stage = latency.Stage
	// SlowRequest is a row of "weft slow".
	SlowRequest = latency.Slow
	// SlowFilter chooses among those.
	SlowFilter = latency.SlowFilter
)

// The actions of an Oversight that read an instance's shared memory.
const (
	ActionSnapshot = controller.ActionSnapshot
	ActionSlow     = controller.ActionSlow
)

// The stages, in the order of a request.
const (
	StageNetwork    = latency.Network
	StageKernelWait = latency.KernelWait
	StageQueue      = latency.Queue
	StageRing       = latency.Ring
	StageHandler    = latency.Handler
	StageWriteOut   = latency.WriteOut
	StageLockWait   = latency.LockWait
	StageTotal      = latency.Total
)

// MaxSlowListed bounds a listing of slow requests.
const MaxSlowListed = latency.MaxSlowListed

// ErrNoInstance says that a state directory has central services alone.
var ErrNoInstance = controller.ErrNoInstance

// SumTraffic returns all together, under the name of an application or none.
func SumTraffic(app string, all ...Traffic) Traffic { return latency.Sum(app, all...) }
