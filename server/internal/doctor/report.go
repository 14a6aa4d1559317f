// Package doctor has the findings of "weft doctor", and its checks of the host.
// The checks that a start makes too are in package controller. None changes anything.
package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// Area is a group of checks.
type Area string

// The areas, in the order of a report.
const (
	Limits        Area = "limits"
	Kernel        Area = "kernel"
	Permissions   Area = "permissions"
	Ports         Area = "ports"
	Configuration Area = "configuration"
)

var areas = []Area{Limits, Kernel, Permissions, Ports, Configuration}

// Level is how bad a finding is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // Weft runs, with less room, safety or insight
	Failure Level = "failure" // it, or a part of it, would not start
)

// Finding is the outcome of one check. All but those that are OK have a cure.
type Finding struct {
	Area   Area   `json:"area"`
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Cure   string `json:"cure,omitzero"`
}

// Report collects findings.
type Report struct{ findings []Finding }

// Check is one line of a report, yet to be decided.
type Check struct {
	report *Report
	area   Area
	name   string
}

// Check begins one.
func (r *Report) Check(area Area, name string) Check { return Check{r, area, name} }

// Findings returns them by area.
func (r *Report) Findings() []Finding {
	slices.SortStableFunc(r.findings, func(a, b Finding) int { return slices.Index(areas, a.Area) - slices.Index(areas, b.Area) })
	return r.findings
}

// add says once what two controllers in a directory have in common.
func (c Check) add(level Level, detail, cure string) {
	if f := (Finding{c.area, c.name, level, detail, cure}); !slices.Contains(c.report.findings, f) {
		c.report.findings = append(c.report.findings, f)
	}
}

// Pass records that all is well.
func (c Check) Pass(format string, args ...any) { c.add(OK, fmt.Sprintf(format, args...), "") }

// Warn records a Warning.
func (c Check) Warn(detail, cure string) { c.add(Warning, detail, cure) }

// Fail records a Failure.
func (c Check) Fail(detail, cure string) { c.add(Failure, detail, cure) }

// Judge records the outcome of a check that a start makes, and reports whether it has passed.
// Their errors end with the cure, after a semicolon. One that does not gets the general cure.
func (c Check) Judge(err error, passed, generalCure string) bool {
	if err == nil {
		c.add(OK, passed, "")
		return true
	}
	detail, cure := err.Error(), generalCure
	if at := strings.LastIndex(detail, "; "); at >= 0 {
		detail, cure = detail[:at], detail[at+len("; "):]
	}
	c.Fail(detail, cure)
	return false
}
