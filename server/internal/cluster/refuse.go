package cluster

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/memberlink"
)

func (m *member) whyAway() *protocol.Error {
	var voters []string
	for _, status := range m.node.Members() {
		if status.Voter {
			voters = append(voters, status.Address)
		}
	}
	why := fmt.Sprintf("have no leader: the member at %s needs a majority, %d of %s", m.identity.Self.Address, len(voters)/2+1, strings.Join(voters, ", "))
	switch leader, _, _ := m.node.Leader(); {
	case m.life.Err() != nil:
		why = "are stopping on this member"
	case leader.ID != "":
		why = "have a leader, at " + leader.Address + ", that does not serve; its log says why"
	case len(voters) == 0:
		why = "have not yet taken in this member"
	}
	return protocol.Errorf(protocol.CodeUnavailable, "central services %s", why)
}

func (m *member) refuse(socket net.Conn, purpose memberlink.Purpose, why *protocol.Error) {
	stream := central.WithTLS(socket, &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: m.certificate}, m.Central.AlwaysTLS)
	if purpose == memberlink.Admin && why.Code == protocol.CodeUnavailable {
		m.refusals.Offer(stream)
		return
	}
	if purpose == memberlink.Client {
		central.TurnAway(socket, stream, why)
	}
	socket.Close()
}

// certificate is only for refusals. The leader serves the TLS of every other connection.
func (m *member) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if m.Central.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(m.Central.CertFile, m.Central.KeyFile)
		return &pair, err
	}
	set, err := credentials.Load(m.Central.Dir)
	if err != nil {
		return nil, err
	}
	return set.Certificate.For(hello, time.Now()), nil
}
