package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weft/weft/internal/loopback"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/doctor"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/kernelwatch/probe"
	"github.com/weft/weft/server/internal/process"
)

// This file is the course of "weft doctor". examinestart.go and examineports.go rehearse a start for it.

const pathCircumstances = "/circumstances"

// circumstances are those of a controller. One that runs tells its own, as a shell has neither a unit's limits nor its capabilities.
type circumstances struct {
	Parts     Parts            `json:"parts"`
	PID       int              `json:"pid"` // 0 if it is yet to be started
	User      int              `json:"user"`
	Allowance doctor.Allowance `json:"allowance"`
	Cgroups   bool             `json:"cgroups"`
	LowPorts  bool             `json:"low_ports"` // it may open those that take a privilege
	// WantsFilter and NoFilter are telemetry.ebpf, and what keeps it from working.
	WantsFilter bool   `json:"wants_filter"`
	NoFilter    string `json:"no_filter,omitzero"`

	Central        string   `json:"central,omitzero"`
	Addresses      []string `json:"addresses"`
	Workers        int      `json:"workers"`
	Loops          int      `json:"loops"`
	MaxConnections int      `json:"max_connections"`
	RootApps       []string `json:"root_apps,omitzero"` // that run as root
}

func (c *controller) circumstances(context.Context, struct{}) (now circumstances, _ error) {
	now = circumstances{
		PID: os.Getpid(), User: os.Geteuid(), Allowance: doctor.OwnAllowance(), Cgroups: process.MayCreateCgroups(),
		LowPorts: process.MayOpenLowPorts(), WantsFilter: c.config.Telemetry.EBPF, Central: c.config.Instance.Central,
	}
	if c.filter.missing != nil {
		now.NoFilter = c.filter.missing.Error()
	}
	if c.icm == nil {
		now.Parts = CentralOnly
	} else if c.central == nil {
		now.Parts = InstanceOnly
	}
	c.reading(func() {
		now.Addresses = []string{c.centralPorts.locks.hostPort(), c.centralPorts.admin.hostPort(), c.agentAddress, c.config.Instance.AdminAddress}
		for _, p := range c.ports {
			now.Addresses = append(now.Addresses, wholeAddress(p.setting))
		}
		now.Workers, now.Loops, now.MaxConnections = c.wantedWorkers(), c.front.HTTP.Loops, c.front.HTTP.MaxConnections
		for _, a := range c.applications {
			if now.User == 0 && a.settings().User == "" {
				now.RootApps = append(now.RootApps, a.name)
			}
		}
	})
	return now, nil
}

// foresee returns the circumstances of a controller that is started from here.
func foresee(parts Parts, settings config.Config) circumstances {
	then := circumstances{
		Parts: parts, User: os.Geteuid(), Allowance: doctor.OwnAllowance(), Cgroups: process.MayCreateCgroups(), WantsFilter: settings.Telemetry.EBPF,
		Workers: settings.App.Workers, Loops: settings.HTTP.Loops, MaxConnections: settings.HTTP.MaxConnections,
	}
	if then.User == 0 && settings.App.User == "" && parts != CentralOnly {
		then.RootApps = []string{cmp.Or(settings.App.Name, "every application")}
	}
	if !then.WantsFilter {
		return then
	}
	if loaded, err := probe.Load(settings.Telemetry.EBPFConnections); err != nil {
		then.NoFilter = err.Error()
	} else {
		loaded.Close()
	}
	return then
}

type examination struct {
	doctor.Report
	running []circumstances
	// blind says that something may run in the directory, whose ports are unknown.
	blind bool
}

// Examine checks what Run would need with these options, and what already runs in their directory.
// unreadable is why the configuration could not be loaded. Both stands for whichever parts run there, or are configured.
func Examine(ctx context.Context, options Options, unreadable error) []doctor.Finding {
	e := new(examination)
	e.SystemCalls()
	if options.Config.Dir != "" {
		e.findRunning(ctx, Client{Dir: options.Config.Dir})
	}
	subjects := slices.DeleteFunc(slices.Clone(e.running), func(c circumstances) bool {
		return options.Parts != Both && c.Parts != Both && c.Parts != options.Parts
	})
	if len(subjects) == 0 {
		if options.Parts == Both && options.Config.Instance.Central != "" {
			options.Parts = InstanceOnly
		}
		subjects = []circumstances{{Parts: options.Parts}}
	}
	for _, subject := range subjects {
		e.examine(ctx, options, subject, unreadable)
	}
	return e.Findings()
}

func (e *examination) findRunning(ctx context.Context, local Client) {
	if info, err := os.Stat(local.Dir); err != nil || !info.IsDir() {
		return // the check of the directory tells
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	sockets, err := local.sockets(ctx)
	for _, socket := range sockets {
		now, askErr := ask[circumstances](ctx, local.Dir, socket, pathCircumstances, struct{}{})
		if err = cmp.Or(err, askErr); askErr == nil {
			e.running = append(e.running, now)
			e.Check(doctor.Configuration, "controller").Pass("process %d runs in %s, and its limits and privileges are those checked", now.PID, local.Dir)
		}
	}
	switch check := e.Check(doctor.Configuration, "controller"); {
	case errors.Is(err, absentError{local.Dir}):
	case errors.Is(err, errOtherRelease):
		e.blind = true
		check.Warn("it is of an earlier release, so its ports and limits are not checked", "restart Weft")
	case err != nil:
		e.blind = true
		check.Judge(err, "", "look at its log, and restart Weft if it hangs")
	default:
		e.examineProcesses(ctx, local)
	}
}

func (e *examination) examineProcesses(ctx context.Context, local Client) {
	rows, _ := local.Processes(ctx) // the controller has just answered
	for _, row := range rows {
		if row.Problem != "" || row.State == StateBackoff || row.State == StateFailed {
			e.Check(doctor.Configuration, "processes").Warn(row.Name+": "+cmp.Or(row.Problem, "it keeps failing"), "see the reason in weft ps and weft logs")
		}
	}
}

func (e *examination) examine(ctx context.Context, options Options, c circumstances, unreadable error) {
	if options.Parts = c.Parts; c.PID != 0 {
		options.Config.Instance.Central = c.Central // it may have been given by a flag
	}
	settings, err := options.completeAlone()
	valid := e.Check(doctor.Configuration, "settings").Judge(cmp.Or(unreadable, err), "valid", "correct that in the configuration, the environment or the flags")
	if !valid {
		settings = config.Default()
	}
	if c.PID == 0 {
		c = foresee(c.Parts, settings)
	}
	e.examineHost(c, settings)
	if options.Config.Dir != "" {
		e.StateDirectory(options.Config.Dir, c.User, c.Parts != CentralOnly)
	}
	e.ConfigurationFile(cmp.Or(options.ConfigFile, config.DefaultFile))
	if !valid {
		return
	}
	e.Secrets(secretFiles(settings, options.ConfigFile))
	e.examineFiles(c, settings)
	if e.blind {
		return
	}
	e.examinePorts(c, options.Config, settings)
	if c.PID != 0 { // a shell has other credentials than what runs, and that has been through the rest
		return
	}
	if c.Parts != InstanceOnly {
		e.examineDatabase(ctx, settings)
	}
	e.examineCentral(ctx, c.Parts, settings)
}

func (e *examination) examineHost(c circumstances, settings config.Config) {
	e.Allowance(c.Allowance)
	if c.WantsFilter {
		e.Filter(c.NoFilter)
	}
	if joined := cmp.Or(settings.Instance.Central, settings.Central.Address); joined != "" && !loopback.Address(joined) {
		e.Clock()
	}
	if c.Parts == CentralOnly {
		if wanted := uint64(2 * settings.Central.MaxConnections); c.Allowance.OpenFiles < wanted {
			e.Check(doctor.Limits, "open files").Warn(fmt.Sprintf("central services may have %d, and central.max_connections needs %d", c.Allowance.OpenFiles, wanted),
				"raise the hard limit (ulimit -n, LimitNOFILE), or lower central.max_connections")
			return
		}
		e.Check(doctor.Limits, "open files").Pass("%d", c.Allowance.OpenFiles)
		return
	}
	e.Check(doctor.Limits, "open files").Judge(enoughOpenFiles(c.Allowance.OpenFiles, c.Workers, c.Loops), fmt.Sprint(c.Allowance.OpenFiles), "")
	e.Connections(c.MaxConnections, icm.ConnectionLimit(c.Allowance.OpenFiles, c.MaxConnections, c.Loops, c.Workers))
	if e.Cgroups(c.Cgroups); settings.HTTP.IOUring {
		e.Ring()
	}
	for _, name := range c.RootApps {
		e.Check(doctor.Permissions, "user").Warn("the workers of "+name+" run as root", "start Weft as another user, or set app.user")
	}
}
