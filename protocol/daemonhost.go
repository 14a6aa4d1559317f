package protocol

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol/pcp"
)

// DaemonHost describes a worker that runs daemons.
type DaemonHost struct {
	App        string // counts only for a token that is no worker's
	Instance   string
	Release    int
	Started    DaemonTime
	Classes    []string
	Autostarts []DaemonAutostart
	// Leaving is the farewell that the worker gives its daemons, or 0 while it takes them.
	Leaving DaemonEventKind
}

// DaemonAutostart is a daemon that starts by itself.
type DaemonAutostart struct {
	Class       string `json:"class"`
	Name        string `json:"name"`
	PerInstance bool   `json:"per_instance,omitzero"`
	Params      []byte `json:"params,omitzero"` // as PCP
}

// Same reports whether two autostarts are for one daemon.
func (a DaemonAutostart) Same(other DaemonAutostart) bool {
	return a.Class == other.Class && a.Name == other.Name
}

// Check returns why the daemon could not start, or nil.
func (a DaemonAutostart) Check() error {
	if len(a.Params) > MaxDaemonParams {
		return fmt.Errorf("the start parameters have %d bytes; the limit is %d", len(a.Params), MaxDaemonParams)
	}
	_, malformed := pcp.Parse(a.Params)
	return cmp.Or(CheckPlainName("a class", a.Class), CheckName("daemon", a.Name), malformed)
}

func (a *DaemonAutostart) code(c *wire.Codec) {
	wire.Text(c, &a.Class)
	wire.Text(c, &a.Name)
	wire.Bool(c, &a.PerInstance)
	wire.Bytes(c, &a.Params)
}

func (h *DaemonHost) code(c *wire.Codec) {
	wire.Text(c, &h.App)
	wire.Text(c, &h.Instance)
	wire.Number(c, &h.Release)
	wire.Number(c, &h.Started)
	wire.Each(c, &h.Classes, MaxDaemonClasses, func(name *string, c *wire.Codec) { wire.Text(c, name) })
	wire.Each(c, &h.Autostarts, MaxDaemonClasses, (*DaemonAutostart).code)
	wire.Number(c, &h.Leaving)
}

// Append appends the frame to dst.
func (h *DaemonHost) Append(dst []byte) []byte {
	return AppendFrame(dst, Header{Type: TypeDaemonHost}, appendCoded(nil, h.code))
}

// Decode reads a payload.
func (h *DaemonHost) Decode(payload []byte) error { return decodeCoded(payload, h.code) }
