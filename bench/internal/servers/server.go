// Package servers starts Weft and its peers, of which those for HTTP serve package site.
package servers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os/exec"
	"slices"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/site"
)

// Setup is what a server may know of the run, to choose its best settings.
type Setup struct {
	// Name goes into the names of profiles.
	Name          string
	CPUs          rig.CPUs
	Connections   int
	RequestLength int
	ReplyLength   int
	// Command is the subcommand that Weft's workers or net/http run, and Workers their number, if not the defaults.
	Command string
	Workers int
	// AppName names Weft's application, if not after its binary.
	AppName string
	// Config is Weft's configuration file, if it has one.
	Config string
	// Overload has HAProxy guard the slots of site.WorkPath.
	Overload bool
}

// Starter starts a server and waits until it answers.
type Starter func(context.Context, *rig.Rig, Setup) (*Server, error)

// Server is a running contender.
type Server struct {
	Address netip.AddrPort
	// Group is all its processes, as they were when it first answered.
	Group rig.Group

	processes []*rig.Process
}

// URL returns the address of a path.
func (s *Server) URL(path string) string { return "http://" + s.Address.String() + path }

// Stop ends the server's processes, the front one first.
func (s *Server) Stop() {
	for _, p := range slices.Backward(s.processes) {
		p.Stop()
	}
}

// Front returns the ID of the process that was started last: the proxy, if there is one.
func (s *Server) Front() int { return s.processes[len(s.processes)-1].PID() }

// Log returns what the front process has written.
func (s *Server) Log() ([]byte, error) { return s.processes[len(s.processes)-1].Output() }

// Family returns the server's processes as they are now.
func (s *Server) Family() (rig.Group, error) { return rig.Family(s.processes...) }

// Until calls check until it succeeds, for as long as the server runs.
func (s *Server) Until(ctx context.Context, check func() error) error {
	return s.processes[len(s.processes)-1].Await(ctx, check)
}

// startFront starts the process that listens on the server's address, and waits until it is ready.
func (s *Server) startFront(ctx context.Context, r *rig.Rig, cpus rig.CPUs, cmd *exec.Cmd, ready func() error) error {
	p, err := r.Start(cpus, cmd)
	if err != nil {
		return err
	}
	s.processes = append(s.processes, p)
	if err := p.Await(ctx, ready); err != nil {
		return err
	}
	s.Group = nil
	// A proxy may answer before it has started all its workers.
	for previous := (rig.Group{}); !slices.Equal(previous, s.Group) || s.Group == nil; {
		if err := s.Group.Settle(ctx); err != nil {
			return err
		}
		previous = s.Group
		if s.Group, err = rig.Family(s.processes...); err != nil {
			return err
		}
	}
	return nil
}

var prober = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}

func (s *Server) answers(ctx context.Context, path string) func() error {
	return func() error { return s.probe(ctx, path) }
}

func (s *Server) probe(ctx context.Context, path string) error {
	_, err := s.Get(ctx, path)
	return err
}

// Get returns the body of a 200, from a connection of its own.
func (s *Server) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL(path), nil)
	if err != nil {
		return nil, err
	}
	reply, err := prober.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", path, reply.Status)
	}
	return io.ReadAll(reply.Body)
}

// NetHTTP starts net/http alone.
func NetHTTP(ctx context.Context, r *rig.Rig, setup Setup) (*Server, error) {
	address, err := rig.FreeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{Address: address}
	return s, s.startFront(ctx, r, setup.CPUs, netHTTPCommand(r, cmp.Or(setup.Command, site.PlainCommand), address.String()), s.answers(ctx, site.SmallPath))
}

func netHTTPCommand(r *rig.Rig, args ...string) *exec.Cmd {
	cmd := exec.Command(r.Self, args...)
	cmd.Env = append(cmd.Environ(), PeerGC())
	return cmd
}
