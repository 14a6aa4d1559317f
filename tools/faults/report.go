package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

func (r *run) total() (faults int) {
	for _, count := range r.injected {
		faults += count
	}
	return faults
}

func (r *run) report(w io.Writer) {
	printCounts(w, fmt.Sprintf("%d faults in %v", r.total(), time.Since(r.began).Round(time.Second)), r.injected)
	for _, n := range r.nodes() {
		r.effects["programs that exited and were started again"] += n.Exits()
	}
	printCounts(w, "Their effects", r.effects)
	printCounts(w, "Operations", r.load.Counts())
	if count := len(r.failovers); count > 0 {
		slices.Sort(r.failovers)
		fmt.Fprintf(w, "\nFrom the loss of the leader to the next grant: median %v, longest %v, of %d.\n",
			r.failovers[count/2].Round(time.Millisecond), r.failovers[count-1].Round(time.Millisecond), count)
	}
	fmt.Fprintln(w)
}

func printCounts(w io.Writer, title string, counts map[string]int) {
	fmt.Fprintf(w, "\n%s:\n", title)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%9d  %s\n", counts[name], name)
	}
}
