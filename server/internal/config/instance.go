package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/weft/weft/protocol"
)

// Instance is how an instance takes part in its system.
type Instance struct {
	Name         string   `toml:"name"`
	Central      string   `toml:"central"`
	JoinTimeout  Duration `toml:"join_timeout"`
	Advertise    string   `toml:"advertise"`
	AgentAddress string   `toml:"agent_address"`
	AdminAddress string   `toml:"admin_address"`
}

const maxHostLength = 253

var validHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]*$`)

// nameFrom makes a valid name of any text.
func nameFrom(text string, length int, fallback string) string {
	name := strings.Trim(notForNames.ReplaceAllString(text, "-"), "-._")
	return cmp.Or(name[:min(len(name), length)], fallback)
}

func defaultInstanceName(number int) string {
	host, _ := os.Hostname() // always there on Linux
	host, _, _ = strings.Cut(host, ".")
	return fmt.Sprintf("%s_%02d", nameFrom(host, protocol.MaxPlainName-len("_NN"), "host"), number)
}

func (i Instance) check() error {
	var agent error
	if i.AgentAddress != "" {
		agent = checkAddress("instance.agent_address", i.AgentAddress)
	}
	if i.AdminAddress != "" {
		agent = cmp.Or(agent, checkAddress("instance.admin_address", i.AdminAddress))
	}
	if address, err := netip.ParseAddr(i.Advertise); err == nil && address.IsUnspecified() {
		return fmt.Errorf("instance.advertise is %s, which no other host can connect to; give one address of this host", i.Advertise)
	}
	return cmp.Or(
		protocol.CheckPlainName("an instance", i.Name),
		checkHost("instance.advertise", i.Advertise),
		within("instance.join_timeout", i.JoinTimeout, short, long),
		agent,
	)
}

func checkHost(key, host string) error {
	if _, err := netip.ParseAddr(host); err != nil && host != "" && (len(host) > maxHostLength || !validHost.MatchString(host)) {
		return fmt.Errorf("%s is %q; write a host name or an IP address, without a port", key, host)
	}
	return nil
}
