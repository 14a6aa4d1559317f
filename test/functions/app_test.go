package functions_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/protocol"
)

func (p *port) relay(order string) answer {
	p.t.Helper()
	return p.write(callFrame(1, head{Function: "relay", Timeout: time.Hour, Tenant: "acme", User: "ada"}, order)).answer()
}

func TestDirectCallIsLikeAnyOtherAndNeedsNoSlot(t *testing.T) {
	p := up(t, "app.slots = 1").connect()
	p.relay("- context ").is("{app:subject acme ada} true")
	p.relay("- lock out of stock").fails(protocol.CallFailed, mayHaveRun, "out of stock")
	p.relay("- fail panic").fails(protocol.CallFailed, mayHaveRun, "panicked")
	// The inner call did not run, but the outer one did.
	p.relay("- ecko ").fails(protocol.CallFailed, mayHaveRun, "did you mean echo?); the call did not run")
}

func TestApplicationCallsAnotherSystemByDestination(t *testing.T) {
	s := up(t, "")
	other := systemtest.Up(t, systemtest.Options{App: "test/functions/subject", Plain: true, Args: []string{"bill.print"}, Config: `system = "BIL"`})
	host, port, _ := net.SplitHostPort(other.Central)
	_, ownPort, _ := net.SplitHostPort(s.Central)
	p := s.connect()
	p.relay("BIL bill.print ").fails(protocol.CallFailed, mayHaveRun, "sapnwrfc.ini")

	check(t, os.WriteFile(filepath.Join(s.Home, "sapnwrfc.ini"), fmt.Appendf(nil,
		"DEFAULT\nMSHOST=%s\nDEST=BIL\nMSSERV=%s\nPASSWD=%s\nDEST=WFT\nMSSERV=%s\n", host, port, other.Token("client"), ownPort), 0o600))
	p.relay("BIL bill.print ").is("bill.print{client acme ada}")
	p.relay("WFT context ").is("{app:subject acme ada} true")
	p.relay("BILL bill.print ").fails(protocol.CallFailed, mayHaveRun, "did you mean BIL")
}
