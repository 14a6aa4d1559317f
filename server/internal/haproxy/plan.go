package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/server/internal/routing"
)

// This file decides how HAProxy reaches each instance, and notes the settings that are missing.

const (
	checkInterval = 500 * time.Millisecond
	checksToFall  = 2
	// leastDrainDelay is those checks, and as long again for a busy host.
	leastDrainDelay   = 2 * checksToFall * checkInterval
	advisedDrainDelay = 3 * time.Second

	agentPortBase = 8200
	mainBackend   = "weft"
)

type site struct {
	Options
	servers []server
	// home is the host that HAProxy must run on, if it must.
	home      *string
	checkPath string // empty to check only the connection
	backends  []backend
	rules     []rule
	notes     []string
}

// server is an instance, less the ports that HAProxy cannot reach.
type server struct {
	Instance
	http Listener
}

type backend struct {
	name    string
	servers []server
}

type rule struct {
	route   routing.Route
	backend string
}

func (s *site) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *site) plan() error {
	spansHosts := slices.ContainsFunc(s.servers, func(other server) bool { return other.Host != s.servers[0].Host })
	for i := range s.servers {
		s.servers[i].http = bestListener(s.servers[i].Listeners, spansHosts)
	}
	if err := s.findHome(); err != nil {
		return err
	}
	for i := range s.servers {
		s.adviseOnPorts(&s.servers[i])
	}
	s.chooseCheck()
	s.route()
	return nil
}

// bestListener prefers one that takes the PROXY protocol, and then one that any host can reach.
func bestListener(all []Listener, spansHosts bool) Listener {
	return slices.MaxFunc(all, func(a, b Listener) int { return cmp.Compare(a.rank(spansHosts), b.rank(spansHosts)) })
}

func (l Listener) rank(spansHosts bool) (rank int) {
	if len(l.ProxyFrom) > 0 {
		rank = 2
	}
	switch {
	case isLocal(l.Address):
		return rank
	case spansHosts:
		return rank + 3
	}
	return rank + 1
}

func (v server) onNetwork(portBase int) string {
	return net.JoinHostPort(v.Network, strconv.Itoa(portBase+v.Number))
}

func (s *site) findHome() error {
	local := slices.DeleteFunc(slices.Clone(s.servers), func(v server) bool { return !isLocal(v.http.Address) })
	if len(local) == 0 {
		return nil
	}
	var cures []string
	for _, v := range local {
		cures = append(cures, fmt.Sprintf("--listen %s for %s", v.Network, v.Name))
	}
	cure := strings.Join(cures, ", ") + ", or such an address in http.listeners"
	if s.home = &local[0].Host; slices.ContainsFunc(local, func(v server) bool { return v.Host != *s.home }) {
		return fmt.Errorf("instances on several hosts serve HTTP only to their own host, so no HAProxy can reach them all; restart with %s", cure)
	}
	s.note("Run HAProxy on %s, as HTTP is served only to that host. Any other needs %s.", *s.home, cure)
	return nil
}

func (s *site) reaches(v *server, address string) bool {
	return address != "" && (!isLocal(address) || s.home != nil && *s.home == v.Host)
}

func (s *site) adviseOnPorts(v *server) {
	path, isUnix := v.http.unixPath()
	switch peers := `"HAPROXY_ADDRESS"`; {
	case len(v.http.ProxyFrom) == 0:
		if isUnix {
			peers = `"unix"`
		} else if isLocal(v.http.Address) {
			peers = strconv.Quote(hostOf(v.http.Address))
		}
		s.note("%s gets its clients' addresses only in X-Forwarded-For. For the PROXY protocol, write [[http.listeners]] with address = %q and proxy_from = [%s] in its weft.toml.",
			v.Name, v.http.Address, peers)
	case !isLocal(v.http.Address):
		s.note("HAProxy must reach %s from %s, which is its proxy_from.", v.Name, strings.Join(v.http.ProxyFrom, " or "))
	}
	if isUnix {
		s.note("HAProxy needs the group %d, and a way through the directories, to open %s.", v.http.Group, path)
	}
	agent := v.onNetwork(agentPortBase)
	if isLocal(v.http.Address) {
		agent = fmt.Sprint("127.0.0.1:", agentPortBase+v.Number)
	}
	if !s.reaches(v, v.Agent) {
		if v.Agent = ""; len(s.servers) > 1 {
			s.note("%s has no agent check, so its load does not steer requests. Add agent_address = %q under [instance] in its weft.toml.", v.Name, agent)
		}
	}
	if !s.reaches(v, v.Functions) && s.Functions != "" {
		s.note("%s gets no calls, as HAProxy cannot reach its function port. Set functions.address to an address on %s.", v.Name, v.Network)
		v.Functions = ""
	}
}

// chooseCheck has requests for a sole instance wait in its queue while a worker restarts. Among several, they go to another.
func (s *site) chooseCheck() {
	key, pathOf := "http.readiness_path", func(v server) string { return v.ReadinessPath }
	if len(s.servers) == 1 {
		key, pathOf = "http.liveness_path", func(v server) string { return v.LivenessPath }
		s.servers[0].Agent = ""
	} else if slices.ContainsFunc(s.servers, func(v server) bool { return v.DrainDelay < leastDrainDelay }) {
		s.note("An instance that stops refuses requests before HAProxy has noticed. Run weft config set http.drain_delay %v", advisedDrainDelay)
	}
	s.checkPath = pathOf(s.servers[0])
	if s.checkPath == "" || slices.ContainsFunc(s.servers, func(v server) bool { return pathOf(v) != s.checkPath }) {
		s.checkPath = ""
		s.note("The health check only connects, as %s is empty or differs among the instances. Give all the same with weft config set %[1]s PATH", key)
	}
}

// route gives each application a backend if some run on only a part of the instances, since no instance passes HTTP on.
func (s *site) route() {
	s.backends = []backend{{mainBackend, s.servers}}
	serving, routes, inUse := map[string][]server{}, map[routing.Route]string{}, 0
	for _, v := range s.servers {
		for _, app := range v.Applications {
			serving[app.Name] = append(serving[app.Name], v)
			for _, route := range app.Routes {
				routes[route] = cmp.Or(routes[route], app.Name)
			}
		}
		inUse += min(len(v.Applications), 1) // an empty one is not ready
	}
	backendOf := map[string]string{}
	for _, app := range slices.Compact(slices.Sorted(maps.Values(routes))) {
		if len(serving[app]) < inUse {
			backendOf[app] = "app_" + app
			s.backends = append(s.backends, backend{backendOf[app], serving[app]})
		}
	}
	if len(backendOf) == 0 {
		return
	}
	if s.Functions != "" {
		s.note("A call through HAProxy fails on an instance that lacks its function. Call the applications that run on only some instances through a logon group.")
	}
	for _, route := range slices.SortedFunc(maps.Keys(routes), byPrecedence) {
		s.rules = append(s.rules, rule{route, cmp.Or(backendOf[routes[route]], mainBackend)})
	}
}

// byPrecedence is the order in which the ICM tries routes: the longest host, and then the longest path.
func byPrecedence(a, b routing.Route) int {
	hostLength := func(r routing.Route) int {
		if r.Host != "" && r.Host[0] != '*' {
			return math.MaxInt
		}
		return len(r.Host)
	}
	return cmp.Or(cmp.Compare(hostLength(b), hostLength(a)), cmp.Compare(len(b.Prefix), len(a.Prefix)), cmp.Compare(a.String(), b.String()))
}
