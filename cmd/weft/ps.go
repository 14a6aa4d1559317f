package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func psCommand() *cobra.Command {
	return listingCommand("ps", "List the system's processes, and why any of them last ended", server.System.AllProcesses, printProcesses)
}

func printProcesses(processes []server.ProcessStatus) {
	processes = slices.Clone(processes)
	for i, p := range processes {
		processes[i].Instance = cmp.Or(p.Instance, p.Member)
	}
	// One instance needs no column to tell it from others.
	several := slices.ContainsFunc(processes, func(p server.ProcessStatus) bool { return p.Instance != processes[0].Instance })
	columns := func(instance string, cells ...string) []string {
		if several {
			return append([]string{cmp.Or(instance, "-")}, cells...)
		}
		return cells
	}
	table := newTable(os.Stdout, columns("INSTANCE", "NAME", "ROLE", "PID", "STATE", "UPTIME", "RESTARTS", "REQUESTS", "ACTIVE", "LOAD", "RELEASE", "WEFT")...)
	for _, p := range processes {
		pid, uptime, load, release := "-", "-", "-", "-"
		if p.Release != 0 {
			release = strconv.Itoa(p.Release)
		} else if p.App != "" {
			release = "local"
		}
		if p.PID != 0 {
			pid = strconv.Itoa(p.PID)
		}
		if !p.Started.IsZero() {
			uptime = age(p.Started)
		}
		if len(p.Counters) > 0 {
			load = percent(p.Load)
		}
		counter := func(name string) string {
			if value, ok := p.Counters[name]; ok {
				return strconv.FormatInt(value, 10)
			}
			return "-"
		}
		table.row(columns(p.Instance, p.Name, string(p.Role), pid, string(p.State), uptime, strconv.Itoa(p.Restarts), counter("requests"), counter("active"), load, release, cmp.Or(p.Version, "-"))...)
	}
	table.end()
	for i, p := range processes {
		if i > 0 && processes[i-1].Name == p.Name && processes[i-1].Instance == p.Instance {
			continue
		}
		name := p.Name
		if several && p.Instance != "" {
			name += " on " + p.Instance
		}
		if p.Problem != "" && p.App == "" {
			fmt.Println("\n" + printable(p.Instance+" "+p.Problem))
		} else if p.Problem != "" {
			fmt.Println("\n" + printable(name+" "+p.Problem))
		}
		if p.LastExit == nil {
			continue
		}
		fmt.Printf("\n%s ended %s ago: %s\n", printable(name), age(p.LastExit.At), printable(p.LastExit.Reason))
		if p.LastExit.Stacks != "" {
			fmt.Println("  stacks:", printable(p.LastExit.Stacks))
		}
		for _, line := range p.LastExit.Stderr {
			fmt.Println("  |", printable(line))
		}
	}
}

func age(since time.Time) string { return time.Since(since).Round(time.Second).String() }
