package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// task is what a process that runs once is given, and how it ended.
type task struct {
	subcommand    string   // of the weft binary; empty for a release's step
	binary        *os.File // that weft binary, unless it is our own
	input, output *os.File // of a subcommand

	over bool
	exit *Exit // nil after exit status 0
}

// runTask runs a subcommand of the weft binary with input on its stdin, and returns its stdout. Its stderr makes the error.
func (c *controller) runTask(ctx context.Context, name, subcommand string, input []byte) ([]byte, error) {
	return c.runWeft(ctx, name, &task{subcommand: subcommand}, input)
}

func (c *controller) runWeft(ctx context.Context, name string, t *task, input []byte) (output []byte, err error) {
	if t.input, err = memoryFile("weft-input", input); err != nil {
		return nil, err
	}
	defer t.input.Close()
	if t.output, err = memoryFile("weft-output", nil); err != nil {
		return nil, err
	}
	defer t.output.Close()
	failure := c.runOnce(ctx, &unit{name: name, role: RoleTask, task: t})
	output, err = io.ReadAll(io.NewSectionReader(t.output, 0, math.MaxInt64))
	switch {
	case failure == nil:
		return output, err
	case ctx.Err() != nil:
		return output, context.Cause(ctx)
	case failure.Reason == "exit status 1" && len(failure.Stderr) > 0: // the command has said why
		return output, errors.New(strings.TrimPrefix(strings.Join(failure.Stderr, "\n"), "weft: "))
	}
	return output, fmt.Errorf("%s: %s", name, failure.account())
}

func memoryFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// runStep runs a release's one-time step, with all that a worker of it would be given.
func (c *controller) runStep(ctx context.Context, step catalog.Step, path string) error {
	release := step.Application.Release
	p := plan{description: catalog.Description{Settings: step.Settings}, paths: paths{release.Binary.Digest: {step.Application.Name: path}}}
	r := p.recipe(c.config, step.Application, release)
	timeout := cmp.Or(step.Timeout, time.Duration(c.config.Deploy.StepTimeout))
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it had not finished after %v (deploy.step_timeout)", config.Duration(timeout)))
	defer cancel()
	if failure := c.runOnce(ctx, &unit{name: step.Application.Name + "/step", role: RoleTask, recipe: r, task: new(task)}); failure != nil {
		return errors.New(failure.account()) // central services say whose step it was
	}
	return nil
}

// runOnce returns when the unit's process and its descendants are gone: nil after exit status 0.
func (c *controller) runOnce(ctx context.Context, u *unit) *Exit {
	var p *child
	err := errStopping
	c.locked(func() {
		if c.stopping || c.stopAsked.Err() != nil {
			return
		}
		if p, err = c.startChild(u); err == nil {
			u.starts, u.current, p.state = 1, p, StateRunning
			c.children = append(c.children, p)
		}
	})
	if err != nil {
		return &Exit{Reason: "could not be started: " + err.Error()}
	}
	end := func(why error) { c.locked(func() { c.kill(p, "was killed, because "+why.Error()) }) }
	defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
	defer context.AfterFunc(c.stopAsked, func() { end(errStopping) })()
	c.await(func() bool { return u.task.over })
	return u.task.exit
}

func (t *task) ended(p *child, status syscall.WaitStatus) {
	if t.over = true; !status.Exited() || status.ExitStatus() != 0 {
		t.exit = p.exit(status)
	}
}
