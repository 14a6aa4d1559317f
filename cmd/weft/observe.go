package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server"
)

// centralOnly is how --instance names the controller of "weft central", which belongs to no instance.
const centralOnly = "-"

// observeFlags say whose processes a command looks into.
type observeFlags struct {
	*centralFlags
	only string
}

func addObserveFlags(cmd *cobra.Command) *observeFlags {
	f := &observeFlags{centralFlags: addCentralFlags(cmd)}
	cmd.Flags().StringVar(&f.only, "instance", "", "only the processes of this `INSTANCE`, or with "+centralOnly+" those of weft central")
	return f
}

// processes lists those that may be meant. It asks no other host if the state directory has what is wanted.
func (f *observeFlags) processes(ctx context.Context, system server.System, enough func([]server.ProcessStatus) bool) ([]server.ProcessStatus, error) {
	var known []string
	narrow := func(rows []server.ProcessStatus) []server.ProcessStatus {
		return slices.DeleteFunc(rows, func(row server.ProcessStatus) bool {
			known = append(known, row.Instance)
			return f.only != "" && f.only != cmp.Or(row.Instance, centralOnly)
		})
	}
	if local, isLocal := system.(server.Instance); isLocal {
		rows, err := local.Processes(ctx)
		if rows = narrow(rows); err != nil || len(rows) > 0 && (f.only != "" || enough(rows)) {
			return rows, err
		}
	}
	rows, err := system.AllProcesses(ctx)
	if rows = narrow(rows); err == nil && len(rows) == 0 {
		slices.Sort(known)
		err = errors.New(nearmatch.Unknown("instance", f.only, slices.Compact(known)) + "; weft instances lists them")
	}
	return rows, err
}

// controllers returns their instances' names, and which of them have just answered.
func (f *observeFlags) controllers(ctx context.Context, system server.System) (instances []string, reached map[string]bool, _ error) {
	rows, err := f.processes(ctx, system, func([]server.ProcessStatus) bool { return false })
	reached = map[string]bool{}
	for _, row := range rows {
		if !slices.Contains(instances, row.Instance) {
			instances = append(instances, row.Instance)
		}
		reached[row.Instance] = reached[row.Instance] || row.State != server.StateUnreachable
	}
	return instances, reached, err
}

// observeAll asks the controllers at once, and returns the answer or failure of each. The last error is for a process that none has.
func observeAll(instances []string, process string, observe func(i int) (server.Observed, error)) ([]server.Observed, []error, error) {
	answers, failures := make([]server.Observed, len(instances)), make([]error, len(instances))
	var asking sync.WaitGroup
	for i, instance := range instances {
		asking.Go(func() {
			if answers[i], failures[i] = observe(i); failures[i] != nil {
				failures[i] = fmt.Errorf("%s: %w", controllerName(instance), failures[i])
			}
		})
	}
	asking.Wait()
	var known []string
	for _, answer := range answers {
		known = append(known, answer.Known...)
	}
	if errors.Join(failures...) != nil || slices.ContainsFunc(known, func(name string) bool { return server.SelectsProcess(process, name) }) {
		return answers, failures, nil
	}
	return nil, nil, unknownProcess(process, known)
}

func unknownProcess(name string, known []string) error {
	slices.Sort(known)
	return errors.New(nearmatch.Unknown("process", name, slices.Compact(known)) + "; weft ps lists them")
}

func controllerName(instance string) string { return cmp.Or(instance, "central services") }

// namedBy reports whether a process has a name or a PID, or is of an application with that name.
func namedBy(name string, row server.ProcessStatus) bool {
	return server.SelectsProcess(name, row.Name) || name == strconv.Itoa(row.PID)
}
