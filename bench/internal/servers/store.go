package servers

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/weft/weft/bench/internal/rig"
)

// Store is the program of a key-value server.
type Store string

// The stores.
const (
	Valkey Store = "valkey-server"
	Redis  Store = "redis-server"
)

// Durable has a store sync each write before it answers, and seldom rewrite its file.
var Durable = []string{"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-min-size", "1gb"}

// Find returns a starter, or the reason why the store cannot run here. Unless
// settings say otherwise, the store writes nothing to disk, which is its fastest.
func (s Store) Find(r *rig.Rig, settings ...string) (Starter, error) {
	path, err := r.FindPeer(string(s), "--version")
	if err != nil {
		return nil, err
	}
	if target, _ := filepath.EvalSymlinks(path); s == Redis && filepath.Base(target) == string(Valkey) {
		delete(r.Report.Versions, string(s))
		return nil, fmt.Errorf("%s is %w: %s is a link to Valkey", s, rig.ErrMissing, path)
	}
	return Program(path, nil, func(host, port string) []string {
		return append([]string{"--bind", host, "--port", port, "--save", "", "--appendonly", "no"}, settings...)
	}), nil
}

// FindNATS returns a starter, or the reason why NATS cannot run here. It has
// no JetStream, TLS or authentication.
func FindNATS(r *rig.Rig) (Starter, error) {
	path, err := r.FindPeer("nats-server", "--version")
	return Program(path, []string{PeerGC()}, func(host, port string) []string { return []string{"--addr", host, "--port", port} }), err
}

// PeerGC is the setting of the garbage collector for peers in Go, clients included. They
// allocate for each request, and gain from fewer collections. The user's own setting prevails.
func PeerGC() string { return "GOGC=" + cmp.Or(os.Getenv("GOGC"), "800") }

// Program starts a server that is ready once it accepts connections.
func Program(path string, env []string, arguments func(host, port string) []string) Starter {
	return func(ctx context.Context, r *rig.Rig, setup Setup) (*Server, error) {
		address, err := rig.FreeAddress()
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(path, arguments(address.Addr().String(), strconv.Itoa(int(address.Port())))...)
		cmd.Env = append(os.Environ(), env...)
		if cmd.Dir, err = r.TempDir(); err != nil {
			return nil, err
		}
		server := &Server{Address: address}
		return server, server.startFront(ctx, r, setup.CPUs, cmd, func() error {
			conn, err := net.Dial("tcp4", address.String())
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}
