package process

import (
	"bytes"
	"os"
	"strconv"
	"time"
)

// Usage is what the kernel says of a process.
type Usage struct {
	CPU      time.Duration `json:"cpu_ns"`
	Resident int64         `json:"resident_bytes"`
	// Paused says that a signal or a debugger has stopped it.
	Paused bool `json:"paused,omitzero"`
}

// UsageOf returns the zero value for a process that has gone.
func UsageOf(pid int) Usage {
	// The fields of proc_pid_stat(5) after the name, and the unit of its times on every supported architecture.
	const state, user, system, resident, tick = 0, 11, 12, 21, 10 * time.Millisecond
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= resident {
		return Usage{}
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(string(fields[field]), 10, 64) // the kernel writes numbers
		return n
	}
	return Usage{
		CPU: time.Duration(number(user)+number(system)) * tick, Resident: number(resident) * int64(os.Getpagesize()),
		Paused: bytes.EqualFold(fields[state], []byte("t")),
	}
}
