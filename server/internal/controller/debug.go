package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/loghistory"
	"github.com/weft/weft/server/internal/metrics"
	"github.com/weft/weft/server/internal/process"
)

// debug returns a profile, and the name of the process that it is of.
func (c *controller) debug(ctx context.Context, o Observation) (name string, profile []byte, err error) {
	if err := o.Profile.Check(); err != nil {
		return "", nil, err
	}
	if o.Process == string(RoleController) || o.Process == strconv.Itoa(os.Getpid()) {
		if o.Kill {
			return "", nil, errors.New("killing the controller would end all its processes; leave out --kill")
		}
		profile, err = diagnose.Profile(o.Profile)
		return string(RoleController), profile, err
	}
	var p *child
	if c.reading(func() { p, err = c.debuggee(o.Process) }); err != nil {
		return "", nil, err
	}
	if o.Kill {
		profile, err = c.stacksByKilling(p)
		return p.unit.name, profile, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.Profile.Duration+profilePatience)
	defer cancel()
	profile, err = askChild[[]byte](ctx, c, p, diagnose.QuestionProfile, o.Profile)
	if _, mute := errors.AsType[muteError](err); mute {
		err = fmt.Errorf("%s %w; weft debug --kill %[1]s gets its stacks by ending it", p.unit.name, err)
	}
	return p.unit.name, profile, err
}

// debuggee takes the one that serves of a process and its successor.
func (c *controller) debuggee(name string) (found *child, _ error) {
	var known, selected []string
	for _, p := range c.children {
		if p.exited {
			continue
		}
		known = append(known, p.unit.name)
		if name != strconv.Itoa(p.process.Pid) && !loghistory.Selects(name, p.unit.name) {
			continue
		}
		if selected = append(selected, p.unit.name); found == nil || found.state != StateRunning {
			found = p
		}
	}
	slices.Sort(selected)
	switch selected = slices.Compact(selected); {
	case found == nil:
		return nil, errors.New(nearmatch.Unknown("running process", name, append(known, string(RoleController))) + "; weft ps lists them")
	case len(selected) > 1:
		return nil, fmt.Errorf("name one process of %s", strings.Join(selected, ", "))
	case found.unit.role == RoleProgram:
		return nil, fmt.Errorf("%s is a program that Weft only starts, so it cannot be asked", name)
	}
	return found, nil
}

// muteError says why a child has not answered. Its text follows the child's name.
type muteError string

func (e muteError) Error() string { return string(e) }

// askChild asks what package diagnose answers. Call it without the mutex.
func askChild[Out, In any](ctx context.Context, c *controller, p *child, question string, in In) (out Out, err error) {
	c.reading(func() {
		switch {
		case p.unit.role == RoleICM || p.unit.role == RoleCentral || slices.Contains(p.answers, question):
		case p.hello == nil:
			err = muteError("answers only once it serves")
		default:
			err = muteError("was built with an older Weft, which cannot answer")
		}
	})
	if err != nil {
		return out, err
	} else if process.UsageOf(p.process.Pid).Paused {
		return out, muteError("is paused by a signal or a debugger")
	}
	if out, _, err = control.Put[Out](ctx, &p.asked, p.channel, question, in); errors.Is(err, context.DeadlineExceeded) {
		err = muteError("does not answer")
	}
	return out, err
}

// stacksByKilling works whatever state the process's runtime is in.
func (c *controller) stacksByKilling(p *child) ([]byte, error) {
	c.locked(func() { c.killWithStacks(p, "was ended by weft debug --kill") })
	c.await(func() bool { return !slices.Contains(c.children, p) })
	_, _, path := p.stderr.summary()
	stacks, _ := os.ReadFile(path)
	if len(stacks) == 0 {
		return nil, fmt.Errorf("%s has ended without leaving its stacks", p.unit.name)
	}
	return metrics.Pack(stacks), nil
}
