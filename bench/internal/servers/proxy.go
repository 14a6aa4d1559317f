package servers

import (
	"context"
	"embed"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/site"
)

var (
	//go:embed nginx.conf haproxy.cfg
	configFiles embed.FS
	configs     = template.Must(template.ParseFS(configFiles, "*"))
)

const (
	// spareFiles covers a proxy's listeners, logs and pipes.
	spareFiles = 200
	// connectionsPerSocket stays below the default backlog of a Unix socket.
	// A full one refuses at once, which nginx turns into a 502.
	connectionsPerSocket = 4000
	// largeReply is the size from which a proxy does better with larger buffers, or with splice.
	largeReply = 64 << 10
	// largeRequest is nginx's default buffer for a head.
	largeRequest = 1 << 10
)

// Proxy is a program that stands in front of net/http.
type Proxy struct {
	program, config string
	args            []string
}

// The proxies. Each runs in a directory of its own, so the paths are relative.
var (
	Nginx   = Proxy{"nginx", "nginx.conf", []string{"-p", ".", "-e", "stderr", "-c"}}
	HAProxy = Proxy{"haproxy", "haproxy.cfg", []string{"-db", "-f"}}
)

// proxySettings is what the configuration templates can use.
type proxySettings struct {
	Address        netip.AddrPort
	Sockets        []string
	CPUs           int
	Workers        int
	MaxConnections int // from clients
	MaxFiles       int // of one process
	LargeRequests  bool
	LargeReplies   bool
	Root           bool
	Queue          *proxyQueue // nil but under overload
}

type proxyQueue struct {
	Slots      int
	Wait       time.Duration
	UrgentPath string
}

// Find returns a starter, or the reason why the proxy cannot run here.
func (p Proxy) Find(r *rig.Rig) (Starter, error) {
	path, err := r.FindPeer(p.program, "-v")
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, r *rig.Rig, setup Setup) (*Server, error) {
		return p.start(ctx, r, setup, path)
	}, nil
}

func (p Proxy) start(ctx context.Context, r *rig.Rig, setup Setup, path string) (*Server, error) {
	dir, err := r.TempDir()
	if err != nil {
		return nil, err
	}
	settings, err := newProxySettings(r, setup)
	if err != nil {
		return nil, err
	}
	var config strings.Builder
	if err := configs.ExecuteTemplate(&config, p.config, settings); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, p.config), []byte(config.String()), 0o600); err != nil {
		return nil, err
	}

	cmd := netHTTPCommand(r, append([]string{site.PlainCommand}, settings.Sockets...)...)
	cmd.Dir = dir
	backend, err := r.Start(setup.CPUs, cmd)
	if err != nil {
		return nil, err
	}
	if err := backend.Await(ctx, func() error {
		_, err := os.Stat(filepath.Join(dir, settings.Sockets[len(settings.Sockets)-1]))
		return err
	}); err != nil {
		return nil, err
	}
	s := &Server{Address: settings.Address, processes: []*rig.Process{backend}}
	cmd = exec.Command(path, append(p.args, p.config)...)
	cmd.Dir = dir
	return s, s.startFront(ctx, r, setup.CPUs, cmd, s.answers(ctx, site.SmallPath))
}

func newProxySettings(r *rig.Rig, setup Setup) (s proxySettings, err error) {
	s = proxySettings{
		CPUs:           len(setup.CPUs),
		MaxConnections: setup.Connections + spareFiles,
		LargeRequests:  setup.RequestLength >= largeRequest,
		LargeReplies:   setup.ReplyLength >= largeReply,
		Root:           os.Geteuid() == 0,
	}
	if setup.Overload {
		s.Queue = &proxyQueue{site.Slots, site.ShortWait, site.UrgentPath}
	}
	// Each client can need a connection to the backend as well.
	files := 2*s.MaxConnections + spareFiles
	s.MaxFiles = min(2*files, r.MaxFiles)
	s.Workers = max(s.CPUs, (files+r.MaxFiles-1)/r.MaxFiles)
	for i := range 1 + setup.Connections/connectionsPerSocket {
		s.Sockets = append(s.Sockets, fmt.Sprintf("./app%d.sock", i))
	}
	s.Address, err = rig.FreeAddress()
	return s, err
}
