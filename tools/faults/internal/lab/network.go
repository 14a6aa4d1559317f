package lab

import (
	"errors"
	"fmt"
	"net/netip"
)

// Network is a switch. The program itself is on it too, and is never cut off.
type Network struct{}

func address(number byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, number}) }

// NewNetwork makes the sandbox's one network, 10.0.0.0/24.
func NewNetwork() (*Network, error) {
	if !Inside() {
		return nil, errors.New("a network can be made only inside a sandbox")
	}
	// A fixed hardware address, or the bridge would change its own with its ports.
	err := ip("link set lo up", "link add switch address 02:00:00:00:00:fe type bridge",
		fmt.Sprintf("address add %s/24 dev switch", address(254)), "link set switch up")
	if err != nil {
		return nil, err
	}
	return new(Network), nft("add table bridge lab",
		"add set bridge lab cut { type ipv4_addr . ipv4_addr; }",
		"add chain bridge lab forward { type filter hook forward priority 0; }",
		"add rule bridge lab forward ip saddr . ip daddr @cut drop")
}

// Link is one direction between two hosts.
type Link struct{ From, To *Host }

// Cut drops the packets of these links and of no others, without telling either side.
func (*Network) Cut(links ...Link) error {
	commands := []string{"flush set bridge lab cut"}
	for _, link := range links {
		commands = append(commands, fmt.Sprintf("add element bridge lab cut { %s . %s }", link.From.Address, link.To.Address))
	}
	return nft(commands...)
}
