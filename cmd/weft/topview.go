package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/weft/weft/server"
)

const (
	// topColumn is the width that a section needs. A terminal with room for two gets two.
	topColumn = 79
	// topRows is how many rows a live section shows, the busiest, until all are asked for.
	topRows = 8
)

var stageTones = map[server.Stage]tone{
	server.StageNetwork: toneBlue, server.StageKernelWait: toneMagenta, server.StageQueue: toneYellow, server.StageRing: toneCyan,
	server.StageHandler: toneGreen, server.StageLockWait: toneRed, server.StageWriteOut: toneBlue,
}

// topView draws a report.
type topView struct {
	report     topReport
	app        string // whose latency is shown, or "" for all
	sinceStart bool
	brief      bool // sections are cut to topRows
	live       bool
	// rates and tails are the history of all requests: how many in a second, and their p99.
	rates, tails []float64
}

type topSection struct {
	title, note string
	lines       []styled
}

func (v *topView) head() []string {
	r := &v.report
	running := 0
	for _, instance := range r.Instances {
		if instance.State == "running" {
			running++
		}
	}
	subject := fmt.Sprintf("%d of %d instances running", running, len(r.Instances))
	if len(r.Instances) == 1 {
		subject = r.Instances[0].Name + " " + r.Instances[0].State
	}
	icms := func(counter string) (sum int64) {
		for _, p := range r.Processes {
			if p.Role == "icm" {
				sum += p.Counters[counter]
			}
		}
		return sum
	}
	figure := func(color tone, value, unit string) styled {
		return " " + color.of(value) + " " + toneFaint.of(unit) + "  "
	}
	lines := []styled{
		" " + toneTitle.of("weft top") + "  " + toneYellow.when(running < len(r.Instances)).of(subject) + "  " + toneFaint.of(r.At.Format(time.TimeOnly)),
		figure(toneBold, briefCount(r.Traffic.PerSecond), "requests/s") + figure(cmp.Or(toneBad.when(r.Traffic.FailedPerSecond > 0), toneBold), briefCount(r.Traffic.FailedPerSecond), "failed/s") +
			figure(toneBold, briefCount(icms("active")), "active") + figure(cmp.Or(toneYellow.when(icms("queued") > 0), toneBold), briefCount(icms("queued")), "queued") +
			figure(toneBold, briefCount(icms("connections")), "connections"),
	}
	if v.live {
		lines = append(lines, " "+toneFaint.of("rate ")+toneCyan.of(sparkline(v.rates, 32))+toneFaint.of("   p99 ")+toneMagenta.of(sparkline(v.tails, 32)))
	}
	for _, problem := range r.Problems[:min(len(r.Problems), topRows/2)] {
		lines = append(lines, " "+toneBad.of("! "+problem))
	}
	if more := len(r.Problems) - topRows/2; more > 0 {
		lines = append(lines, " "+toneBad.of(fmt.Sprintf("! and %d more problems, which --json lists", more)))
	}
	return unstyle(lines)
}

func unstyle(lines []styled) (plain []string) {
	for _, line := range lines {
		plain = append(plain, strings.TrimRight(string(line), " "))
	}
	return plain
}

// body lays the sections out for a terminal's width, or with 0 for a file.
func (v *topView) body(width int) []string {
	if width < 2*topColumn+1 {
		return unstyle(stack(cmp.Or(width, topColumn), v.latency(), v.processes(), v.queues(), v.locks(), v.rings(), v.applications()))
	}
	half := width / 2
	lines, right := stack(half-1, v.latency(), v.applications(), v.locks()), stack(width-half, v.processes(), v.queues(), v.rings())
	for i := range right {
		if i == len(lines) {
			lines = append(lines, "")
		}
		left := styled(ansi.Truncate(string(lines[i]), half-1, "…"))
		lines[i] = left + left.padding(half) + right[i]
	}
	return unstyle(lines)
}

func stack(width int, sections ...topSection) (lines []styled) {
	for _, s := range sections {
		title := " " + toneTitle.of(s.title) + " "
		if s.note != "" {
			title += toneFaint.of(s.note) + " "
		}
		lines = append(append(lines, "", title+toneFaint.of(strings.Repeat("─", max(width-1-title.width(), 0)))), s.lines...)
	}
	return lines
}

// section cuts a grid whose busiest rows come first.
func (v *topView) section(title string, g grid) topSection {
	s := topSection{title: title}
	if v.brief && len(g.rows) > topRows {
		s.note, g.rows = fmt.Sprintf("the busiest %d of %d", topRows, len(g.rows)), g.rows[:topRows]
	}
	if s.lines = g.lines(); len(g.rows) == 0 {
		s.lines = []styled{" " + toneFaint.of("none")}
	}
	return s
}

// busiestFirst keeps the order of rows that all fit, so that they stay where they are.
func busiestFirst[Row any](v *topView, rows []Row, weight func(Row) float64) []Row {
	if v.brief && len(rows) > topRows {
		return slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int { return cmp.Compare(weight(b), weight(a)) })
	}
	return rows
}

// troubleWeight outweighs any rate.
const troubleWeight = 1e12

func (v *topView) name(instance, name string) styled {
	if len(v.report.Instances) > 1 {
		return toneFaint.of(instance+"/") + tonePlain.of(name)
	}
	return tonePlain.of(name)
}

func (v *topView) latency() topSection {
	traffic := findOr(v.report.Applications, v.report.Traffic, func(t topTraffic) bool { return t.App == v.app })
	stages, period := traffic.Recent, "last "+time.Duration(v.report.Seconds*float64(time.Second)).Round(100*time.Millisecond).String()
	if v.sinceStart {
		stages, period = traffic.SinceStart, "since the start"
	} else if len(stages) == 0 {
		stages, period = traffic.SinceStart, "since the start, as no request ended lately"
	}
	g, total := grid{headings: []string{"STAGE", ">MEAN", ">P50", ">P99", ">SHARE", ""}}, stages[server.StageTotal]
	for _, stage := range topStages {
		title, color := stageTitle(stage), toneBold.when(stage == server.StageTotal)
		if stage == server.StageLockWait {
			title = "└ " + title
		}
		times, measured := stages[stage]
		if !measured {
			g.add(color.of(title), toneFaint.of("-"), toneFaint.of("-"), toneFaint.of("-"))
			continue
		}
		cells := []styled{color.of(title), color.of(briefTime(times.Mean)), color.of(briefTime(times.P50)), color.of(briefTime(times.P99))}
		if stage != server.StageTotal {
			share := min(float64(times.Mean)*float64(times.Count)/max(float64(total.Mean)*float64(total.Count), 1), 1)
			cells = append(cells, tonePlain.of(fmt.Sprintf("%.0f%%", 100*share)), bar(share, 32, stageTones[stage]))
		}
		g.add(cells...)
	}
	return topSection{"Latency", cmp.Or(traffic.App, "all applications") + ", " + period, g.lines()}
}

func (v *topView) applications() topSection {
	g := grid{headings: []string{"NAME", ">REQ/S", ">FAILED/S", ">P50", ">P99", ">ENDED", ">FAILED"}}
	for _, t := range busiestFirst(v, v.report.Applications, func(t topTraffic) float64 { return t.PerSecond }) {
		stages, p50, p99 := t.Recent, "-", "-"
		if v.sinceStart {
			stages = t.SinceStart
		}
		if total, measured := stages[server.StageTotal]; measured {
			p50, p99 = briefTime(total.P50), briefTime(total.P99)
		}
		g.add(toneTitle.when(t.App == v.app).of(t.App), tonePlain.of(briefCount(t.PerSecond)), toneBad.when(t.FailedPerSecond > 0).of(briefCount(t.FailedPerSecond)),
			tonePlain.of(p50), tonePlain.of(p99), tonePlain.of(briefCount(t.Ended)), tonePlain.of(briefCount(t.Failed)))
	}
	return v.section("Applications", g)
}

func (p topProcess) state() (text string, color tone) {
	switch {
	case p.Paused:
		return "paused", toneBad
	case p.Silent:
		return "silent", toneBad
	case p.State == "running":
		return string(p.State), toneGreen
	}
	return string(p.State), toneYellow
}

func (v *topView) processes() topSection {
	g := grid{headings: []string{"NAME", ">PID", "STATE", ">CPU", ">MEMORY", ">REQ/S", ">ACTIVE", ">RESTARTS"}}
	for _, p := range busiestFirst(v, v.report.Processes, func(p topProcess) float64 {
		if _, color := p.state(); color != toneGreen {
			return troubleWeight
		}
		return p.CPUPercent
	}) {
		rate, active := toneFaint.of("-"), toneFaint.of("-")
		if count, serves := p.Counters["active"]; serves {
			rate, active = tonePlain.of(briefCount(p.PerSecond)), tonePlain.of(briefCount(count))
		}
		state, color := p.state()
		g.add(v.name(p.Instance, p.Name), tonePlain.of(pidCell(uint32(p.PID))), color.of(state), tonePlain.of(fmt.Sprintf("%.0f%%", p.CPUPercent)),
			tonePlain.of(briefBytes(p.Resident)), rate, active, toneYellow.when(p.Restarts > 0).of(strconv.Itoa(p.Restarts)))
	}
	return v.section("Processes", g)
}

func (v *topView) queues() topSection {
	g := grid{headings: []string{"NAME", "STATE", ">RUNNING", "", ">WAITING", ">OLDEST", ">STARTED", ">REFUSED"}}
	for _, q := range busiestFirst(v, v.report.Queues, func(q server.QueueStatus) float64 { return troubleWeight*float64(q.Waiting) + float64(q.Running) }) {
		state := queueState(q)
		g.add(v.name(q.Instance, q.Name), cmp.Or(toneGreen.when(state == "open"), toneBad).of(state), tonePlain.of(fmt.Sprintf("%d/%d", q.Running, q.Slots)),
			bar(float64(q.Running)/float64(max(q.Slots, 1)), 8, cmp.Or(toneYellow.when(q.Running >= q.Slots), toneGreen)),
			toneYellow.when(q.Waiting > 0).of(strconv.Itoa(q.Waiting)), tonePlain.of(briefTime(q.Oldest)), tonePlain.of(briefCount(q.Started)), tonePlain.of(briefCount(q.Refused.Total())))
	}
	return v.section("Queues", g)
}

func (v *topView) rings() topSection {
	g := grid{headings: []string{"WORKER", ">LOOP", ">REQUESTS UNREAD", ">REPLIES UNREAD", "", ">BYTES/S"}}
	for _, r := range busiestFirst(v, v.report.Rings, func(r topRing) float64 {
		return troubleWeight*float64(r.Requests.Unread+r.Replies.Unread) + r.BytesPerSecond
	}) {
		g.add(v.name(r.Instance, r.Worker), tonePlain.of(strconv.Itoa(r.Loop)), tonePlain.of(briefBytes(r.Requests.Unread)), tonePlain.of(briefBytes(r.Replies.Unread)),
			bar(float64(max(r.Requests.Unread, r.Replies.Unread))/float64(max(r.Requests.Size, 1)), 8, toneYellow), tonePlain.of(briefBytes(r.BytesPerSecond)))
	}
	return v.section("Rings", g)
}

func (v *topView) locks() topSection {
	locks := v.report.Locks
	if locks == nil {
		return topSection{title: "Locks", lines: []styled{" " + toneFaint.of("unknown without central services")}}
	}
	stats, g := locks.reading.stats, grid{headings: []string{">HELD", ">WAITERS", ">GRANTS/S", ">REFUSALS/S", ">DEADLOCKS", ">LEASES"}}
	g.add(tonePlain.of(briefCount(stats.Locks)), toneYellow.when(stats.Waiters > 0).of(briefCount(stats.Waiters)), tonePlain.of(briefCount(locks.GrantsPerSecond)),
		tonePlain.of(briefCount(locks.RefusalsPerSecond)), tonePlain.of(briefCount(stats.Deadlocks)), tonePlain.of(briefCount(stats.Leases)))
	s := topSection{title: "Locks", lines: g.lines()}
	if g = (grid{headings: []string{">WAITED", "MODE", "WAITER", "KEY"}}); len(locks.reading.waiting) > 0 {
		for _, row := range locks.reading.waiting {
			g.add(toneYellow.of(briefTime(locks.reading.at.Sub(row.Since))), tonePlain.of(row.Mode.String()),
				styled(ansi.Truncate(printable(cmp.Or(row.Label, row.Host)), 24, "…")), tonePlain.of(row.Key.String()))
		}
		s.lines = append(s.lines, g.lines()...)
	}
	return s
}
