package servers

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/client"
)

// StartCentral runs "weft central" with default settings, so with its journal.
func (b Build) StartCentral(ctx context.Context, r *rig.Rig, setup Setup) (*Weft, error) {
	w, err := b.prepare(r, setup)
	if err != nil {
		return nil, err
	}
	w.Address = w.CentralAddress()
	return w, w.startFront(ctx, r, setup.CPUs, w.serverCommand("central"), func() error {
		_, err := w.running(RoleCentral)
		return err
	})
}

// CentralAddress is where central services take frames.
func (w *Weft) CentralAddress() netip.AddrPort { return loopback(centralPortBase + w.Number) }

// AdminAddress is where central services take HTTP.
func (w *Weft) AdminAddress() netip.AddrPort { return loopback(adminPortBase + w.Number) }

// CallAddress is the function port of "weft up".
func (w *Weft) CallAddress() netip.AddrPort { return loopback(callPortBase + w.Number) }

// Token returns the clients' token.
func (w *Weft) Token() (string, error) { return w.readToken("client.token") }

// AdminToken returns the token that allows everything.
func (w *Weft) AdminToken() (string, error) { return w.readToken(adminTokenFile) }

const adminTokenFile = "admin.token"

func (w *Weft) readToken(file string) (string, error) {
	token, err := os.ReadFile(filepath.Join(w.Dir, file))
	return strings.TrimSpace(string(token)), err
}

// Dial connects the harness itself to central services.
func (w *Weft) Dial(ctx context.Context) (*client.Client, error) {
	token, err := w.Token()
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, w.CentralAddress().String(), client.WithToken(token))
}
