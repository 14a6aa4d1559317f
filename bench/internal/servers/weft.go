package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/site"
)

// An instance's ports are these plus its number.
const (
	httpPortBase    = 8000
	adminPortBase   = 8100
	centralPortBase = 3200
	callPortBase    = 3300
)

// Launcher is the small binary beside weft through which workers start.
const Launcher = "weft-bench-launcher"

// Build is a weft binary and the weft-bench binary that was built with it.
type Build struct{ Weft, App string }

// OwnBuild returns the build that the options name.
func OwnBuild(r *rig.Rig) Build { return Build{Weft: r.Weft, App: r.Self} }

// FindBuild returns the build that a contender's name, "weft" or "weft@DIR", stands for.
func FindBuild(r *rig.Rig, name string) (b Build, label string, ok bool) {
	if dir, ok := strings.CutPrefix(name, "weft@"); ok {
		return Build{Weft: filepath.Join(dir, "weft"), App: filepath.Join(dir, "weft-bench")}, name, true
	}
	return OwnBuild(r), "Weft", name == "weft"
}

// Weft is a running "weft up" or "weft central".
type Weft struct {
	Server
	// Dir is its state directory.
	Dir    string
	Number int
	Binary string

	rig   *rig.Rig
	setup Setup
}

func (b Build) prepare(r *rig.Rig, setup Setup) (w *Weft, err error) {
	w = &Weft{rig: r, setup: setup}
	if w.Binary, err = filepath.Abs(b.Weft); err != nil {
		return nil, err
	}
	if _, err := os.Stat(w.Binary); err != nil {
		return nil, fmt.Errorf("%w; run make build, or name the binary with --weft", err)
	}
	if w.Dir, err = r.TempDir(); err != nil {
		return nil, err
	}
	w.Number, err = freeNumber()
	return w, err
}

// Command returns a weft command for this system, which no setting of the caller's can send elsewhere.
func (w *Weft) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(w.Binary, append([]string{name, "--dir", w.Dir}, args...)...)
	cmd.Dir = w.Dir // away from the caller's weft.toml
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "WEFT_") })
	return cmd
}

func (w *Weft) serverCommand(name string, args ...string) *exec.Cmd {
	cmd := w.Command(name, append([]string{"--number", strconv.Itoa(w.Number)}, args...)...)
	for _, role := range []string{RoleICM, RoleCentral} {
		for _, file := range w.rig.Profile(w.setup.Name, role) {
			cmd.Env = append(cmd.Env, "WEFT_"+strings.ToUpper(role)+"_CPU_PROFILE="+file)
		}
	}
	return cmd
}

// Start runs "weft up" with default settings.
func (b Build) Start(ctx context.Context, r *rig.Rig, setup Setup) (*Weft, error) {
	app, err := filepath.Abs(b.App)
	if err != nil {
		return nil, err
	}
	w, err := b.NewSystem(r, setup)
	if err != nil {
		return nil, err
	}
	flags := []string{"--name", cmp.Or(setup.AppName, filepath.Base(app))}
	if setup.Workers > 0 {
		flags = append(flags, "--workers", strconv.Itoa(setup.Workers))
	}
	// An earlier build has none.
	if launcher, err := exec.LookPath(filepath.Join(filepath.Dir(w.Binary), Launcher)); err == nil {
		flags = append(flags, launcher)
	}
	if setup.Config != "" {
		if err := os.WriteFile(filepath.Join(w.Dir, "weft.toml"), []byte(setup.Config), 0o600); err != nil {
			return nil, err
		}
	}
	cmd := w.serverCommand("up", slices.Concat(flags, []string{app, cmp.Or(setup.Command, site.WorkerCommand)}, r.Profile(setup.Name, RoleWorker))...)
	return w, w.startFront(ctx, r, setup.CPUs, cmd, func() error {
		for _, role := range []string{RoleCentral, RoleWorker} {
			if _, err := w.running(role); err != nil {
				return err
			}
		}
		return w.probe(ctx, "/_weft/ready")
	})
}

// Starter is Start for a caller that treats all servers alike.
func (b Build) Starter(ctx context.Context, r *rig.Rig, setup Setup) (*Server, error) {
	w, err := b.Start(ctx, r, setup)
	if err != nil {
		return nil, err
	}
	return &w.Server, nil
}

func loopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
}

// freeNumber picks at random, so that harnesses that start together seldom collide.
func freeNumber() (int, error) {
	for _, number := range rand.Perm(100) {
		taken := slices.ContainsFunc([]int{httpPortBase, adminPortBase, centralPortBase, callPortBase}, func(base int) bool {
			listener, err := net.Listen("tcp4", loopback(base+number).String())
			return err != nil || listener.Close() != nil
		})
		if !taken {
			return number, nil
		}
	}
	return 0, errors.New("every instance number has a port in use")
}

// Roles in "weft ps".
const (
	RoleCentral = "central"
	RoleICM     = "icm"
	RoleWorker  = "worker"
)

// Status is a row of "weft ps".
type Status struct {
	Name  string `json:"name"`
	App   string `json:"app"`
	Role  string `json:"role"`
	State string `json:"state"`
	PID   int    `json:"pid"`
}

// Processes returns the rows of "weft ps".
func (w *Weft) Processes() (rows []Status, err error) {
	output, err := w.Command("ps", "--json").Output()
	if err == nil {
		err = json.Unmarshal(output, &rows)
	}
	if err != nil {
		return nil, fmt.Errorf("weft ps: %w", err)
	}
	return rows, nil
}

// Await waits until a process with this role and none of the given IDs runs, and returns its ID.
func (w *Weft) Await(ctx context.Context, role string, except ...int) (pid int, err error) {
	err = w.Until(ctx, func() (err error) {
		pid, err = w.running(role, except...)
		return err
	})
	return pid, err
}

func (w *Weft) running(role string, except ...int) (pid int, err error) {
	rows, err := w.Processes()
	for _, row := range rows {
		if row.Role == role && row.State == "running" && row.PID > 0 && !slices.Contains(except, row.PID) {
			return row.PID, nil
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("no %s is running", role))
}

// Crash is kill -9 of one of the system's processes. It waits until the controller has replaced it.
func (w *Weft) Crash(ctx context.Context, role string, pid int) (successor int, err error) {
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return 0, os.NewSyscallError("kill", err)
	}
	if successor, err = w.Await(ctx, role, pid); err == nil {
		w.Group = append(slices.DeleteFunc(slices.Clone(w.Group), func(member int) bool { return member == pid }), successor)
	}
	return successor, err
}
