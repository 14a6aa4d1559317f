package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/loopback"
	"github.com/weft/weft/server/internal/memberlink"
)

var errNeedsPostgreSQL = errors.New("several members of central services need PostgreSQL as the system database, since SQLite's file is on one host; " +
	"set WEFT_DATABASE or central.database on each, after moving any data with weft backup and weft restore")

// application asks to join.
type application struct {
	Format  int    `json:"format"`
	System  string `json:"system,omitzero"`
	Address string `json:"address"`
	Reached string `json:"reached"` // the host at which the applicant has found central services
	// Checked says that the applicant has the system's database, so that a single node may grow.
	Checked bool `json:"checked,omitzero"`
}

// invitation has no identity while central services are still a single node.
type invitation struct {
	Identity memberlink.Identity `json:"identity,omitzero"`
	Files    map[string][]byte   `json:"files"`
}

// Get and Put make the files a shared.Values.
func (i invitation) Get(name string) []byte                  { return i.Files[name] }
func (invitation) Put(context.Context, string, []byte) error { return errors.ErrUnsupported }

func (a application) check(system, address string) error {
	switch {
	case a.Format != memberlink.Format:
		return fmt.Errorf("the new member has format version %d and the cluster version %d; upgrade the one that is behind", a.Format, memberlink.Format)
	case a.System != "" && a.System != system:
		return fmt.Errorf("these are the central services of system %s, not %s", system, a.System)
	case loopback.Address(a.Address) != loopback.Address(address):
		return fmt.Errorf("members at %s and %s could not reach each other; give each its host's address with --listen", a.Address, address)
	}
	return nil
}
