package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server"
)

func slowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "slow", Short: "List the slowest recent requests and calls, and where their time went", Args: cobra.NoArgs,
		Long: "Slow lists the slowest requests that have ended. Each instance keeps those of every minute for an hour,\n" +
			"and those of every hour for three days. It shows no query or body.",
		Example: "  weft slow\n  weft slow --since 10m --app shop\n  weft slow --since 03:10 --until 03:20 --json",
	}
	found, asJSON, flags := addOversightFlags(cmd), addJSONFlag(cmd), cmd.Flags()
	o := server.Oversight{Action: server.ActionSlow}
	moment := func(into *time.Time) flagFunc {
		return flagFunc{"WHEN", func(text string) (err error) {
			*into, err = parseMoment(text, time.Now())
			return err
		}}
	}
	flags.StringVar(&o.Slow.App, "app", "", "only those of this `APP`")
	flags.Var(moment(&o.Slow.Since), "since", "only those that ended after this: 10m ago, at 03:10, or at a time in RFC 3339")
	flags.Var(moment(&o.Slow.Until), "until", "only those that ended before this")
	flags.IntVar(&o.Slow.Limit, "limit", 20, "list at most this many")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch filter := o.Slow; {
		case filter.Limit < 1 || filter.Limit > server.MaxSlowListed:
			return fmt.Errorf("--limit must be from 1 to %d", server.MaxSlowListed)
		case !filter.Until.IsZero() && filter.Until.Before(filter.Since):
			return errors.New("--until is before --since")
		}
		answers, err := found.oversee(cmd.Context(), o)
		if err != nil {
			return err
		}
		requests, apps := []server.SlowRequest{}, []string{}
		for _, answer := range answers {
			requests, apps = append(requests, answer.Slow...), append(apps, answer.Apps...)
		}
		failure := server.Failures(answers)
		if slices.Sort(apps); failure == nil && o.Slow.App != "" && !slices.Contains(apps, o.Slow.App) {
			return errors.New(nearmatch.Unknown("application", o.Slow.App, slices.Compact(apps)) + "; weft apps lists them")
		}
		if requests = o.Slow.Slowest(requests); *asJSON {
			return cmp.Or(printJSON(requests), failure)
		}
		printSlow(requests, len(answers) > 1)
		return failure
	}
	return cmd
}

// parseMoment takes a time of day for the latest that has passed.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if at.After(now) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, errors.New("write it like 10m, 03:10 or 2027-01-02T03:10:00Z")
	}
	return at, nil
}

func printSlow(requests []server.SlowRequest, several bool) {
	headings := []string{"ENDED", "TOTAL", "MOSTLY", "NETWORK", "KERNEL", "QUEUE", "RING", "HANDLER", "(LOCKS)", "WRITE", "STATUS", "WORKER", "REQUEST ID", "REQUEST"}
	table := newTable(os.Stdout, headings...)
	for _, r := range requests {
		stage := func(stage server.Stage) string {
			if took, measured := r.Stages[stage]; measured {
				return briefTime(took)
			}
			return "-"
		}
		layout, status, worker := time.TimeOnly, r.Outcome, cmp.Or(r.Worker, "-")
		if time.Since(r.At) > 12*time.Hour {
			layout = "Jan 2 15:04:05"
		}
		if r.Status != 0 {
			status = strconv.Itoa(r.Status)
		}
		locks := "-" // the worker that reports them also makes the ring known
		if _, measured := r.Stages[server.StageRing]; measured {
			locks = briefTime(r.LockWait)
		}
		if several {
			worker = r.Instance + "/" + worker
		}
		table.row(r.At.Local().Format(layout), briefTime(r.Total), stageTitle(r.Longest()), stage(server.StageNetwork), stage(server.StageKernelWait),
			stage(server.StageQueue), stage(server.StageRing), stage(server.StageHandler), locks, stage(server.StageWriteOut),
			status, worker, r.RequestID, r.Method+" "+r.Host+r.Path)
	}
	table.end()
}

func stageTitle(stage server.Stage) string {
	if stage == server.StageWriteOut {
		return "write-out"
	}
	return strings.ReplaceAll(stage.String(), "_", " ")
}

// briefTime has three digits at most.
func briefTime(took time.Duration) string {
	switch {
	case took < time.Microsecond/2:
		return "0"
	case took < time.Millisecond-time.Microsecond/2:
		return fmt.Sprintf("%dµs", took.Round(time.Microsecond).Microseconds())
	case took < time.Second-time.Millisecond/2:
		return threeDigits(float64(took)/float64(time.Millisecond)) + "ms"
	}
	return threeDigits(took.Seconds()) + "s"
}

func threeDigits(value float64) string {
	decimals := 0
	if value < 9.995 {
		decimals = 2
	} else if value < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
