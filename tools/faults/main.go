// Command faults runs a system of real processes under load, harms it as a seed
// dictates, and checks what its clients were told. docs/faults.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/tools/faults/internal/lab"
)

type options struct {
	seed            uint64
	faults, members int
	logs            string
	weft, subject   string
	plant           string
}

// exitWrong is the exit code of a run in which the system broke a rule, as opposed to one that could not be made.
const exitWrong = 3

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "picks the faults; random unless given")
	flag.IntVar(&o.faults, "faults", 1000, "how many")
	flag.IntVar(&o.members, "members", 3, "of central services: 1, 3 or 5")
	flag.StringVar(&o.logs, "logs", "", "keep the logs in this `directory`; by default they are kept only after a failure")
	flag.StringVar(&o.weft, "weft", "", "the weft `binary`; by default it is built from the working directory")
	flag.StringVar(&o.subject, "subject", "", "the `binary` of tools/faults/subject; by default it is built too")
	flag.StringVar(&o.plant, "plant", "", "build weft with this `bug`, and succeed only if the run finds it: "+plantNames())
	flag.Parse()
	if lab.Inside() {
		os.Exit(inside(o))
	}
	if err := outside(o); err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}

func (o options) check() error {
	switch _, known := plants[o.plant]; {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag", flag.Arg(0))
	case o.faults < 1:
		return errors.New("--faults must be at least 1")
	case o.members != 1 && o.members != 3 && o.members != 5:
		return errors.New("--members must be 1, 3 or 5")
	case o.plant != "" && !known:
		return fmt.Errorf("--plant has no %q; choose from %s", o.plant, plantNames())
	case o.plant != "" && o.weft != "":
		return errors.New("--plant builds weft, so it excludes --weft")
	}
	_, err := pgserver.Programs()
	return errors.Join(err, lab.Available())
}

// outside builds the programs, runs this one again in a sandbox, and tidies up.
func outside(o options) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	programs, err := os.MkdirTemp("", "weft-faults-programs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	if err := o.build(ctx, programs); err != nil {
		return err
	}
	logs := o.logs
	if logs == "" {
		logs, err = os.MkdirTemp("", "weft-faults-")
	} else if logs, err = filepath.Abs(logs); err == nil {
		err = os.Mkdir(logs, 0o700)
	}
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, fmt.Sprint("--seed=", o.seed), fmt.Sprint("--faults=", o.faults), fmt.Sprint("--members=", o.members),
		"--logs="+logs, "--weft="+o.weft, "--subject="+o.subject)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	switch err = lab.Sandbox(cmd); {
	case o.plant != "" && err == nil:
		return fmt.Errorf("the planted bug was not found; the logs are in %s", logs)
	case o.plant != "" && cmd.ProcessState.ExitCode() == exitWrong:
		fmt.Println("The planted bug was found.")
	case err != nil:
		return fmt.Errorf("seed %d did not pass (%w); the logs are in %s", o.seed, err, logs)
	}
	if o.logs == "" {
		return os.RemoveAll(logs)
	}
	return nil
}
