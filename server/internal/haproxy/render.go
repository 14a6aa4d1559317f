package haproxy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// longestTimeout is just under HAProxy's limit of 2^31 ms.
	longestTimeout  = 24 * 24 * time.Hour
	firstCommonPort = 1024
)

// file is the text so far. Whatever is not a constant or a checked name goes through word or comment.
type file struct{ strings.Builder }

func (f *file) section(heading string)          { fmt.Fprintf(f, "\n%s\n", heading) }
func (f *file) line(format string, args ...any) { fmt.Fprintf(f, "    "+format+"\n", args...) }

// word makes any text one word of a line.
func word(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte(`"'\#$`, c) >= 0 {
			fmt.Fprintf(&escaped, `\x%02x`, c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// fetch is a sample fetch with one argument, which HAProxy unquotes a second time.
func fetch(name, argument string) string {
	if word(argument) != argument || strings.ContainsAny(argument, "(),") {
		argument = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(argument) + `"`
	}
	return word(name + "(" + argument + ")")
}

func comment(text string) string {
	return "# " + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}

func (s *site) render() string {
	f := new(file)
	f.WriteString("# Written by weft haproxy. Run that again when instances, applications or their addresses change.\n")
	for _, note := range s.notes {
		fmt.Fprintln(f, comment(note))
	}
	s.global(f)
	s.defaults(f)
	s.frontend(f)
	for _, b := range s.backends {
		s.backend(f, b)
	}
	if s.Functions != "" {
		s.functions(f)
	}
	return f.String()
}

func (s *site) global(f *file) {
	f.section("global")
	f.line("log stdout format short daemon notice")
	f.line("ssl-default-bind-options ssl-min-ver TLSv1.2")
	// Only root can open such a port, and only root can change its user.
	if !slices.ContainsFunc([]string{s.HTTPS, s.HTTP, s.Functions}, func(address string) bool { return address != "" && portOf(address) < firstCommonPort }) {
		return
	}
	f.line("user haproxy")
	if i := slices.IndexFunc(s.servers, func(v server) bool { return v.http.Group != 0 }); i >= 0 {
		f.line("gid %d", s.servers[i].http.Group)
	} else if slices.ContainsFunc(s.servers, func(v server) bool { return strings.HasPrefix(v.http.Address, "unix:") }) {
		f.line("group root")
	} else {
		f.line("group haproxy")
	}
}

func (s *site) defaults(f *file) {
	patience := time.Minute
	for _, v := range s.servers {
		patience = max(patience, v.Patience)
	}
	f.section("defaults")
	f.line("log global")
	f.line("retries %d", s.Retries)
	if s.Retries > 0 {
		f.line("# Only a failed connection is tried again, so no request runs twice.")
		f.line("option redispatch 1")
	}
	f.line("timeout connect 5s")
	f.line("timeout check 10s")
	f.line("timeout http-request 10s")
	f.line("timeout http-keep-alive 1m")
	f.line("timeout client-fin 30s")
	f.line("# These outlast Weft's own timeouts. The last is how long a WebSocket may be silent.")
	for _, side := range []string{"client", "server", "tunnel"} {
		f.line("timeout %s %ds", side, min(patience+time.Minute, longestTimeout)/time.Second)
	}
}

// hostPort is HAProxy's form, in which the last colon ends the host.
func hostPort(address string) string { return fmt.Sprint(hostOf(address), ":", portOf(address)) }

// bind gives IPv4 a socket of its own, since one for both would name its clients like ::ffff:192.0.2.1.
func (f *file) bind(address, settings string) {
	if hostOf(address) == "::" {
		f.line("bind :%d%s", portOf(address), settings)
		settings = " v6only" + settings
	}
	f.line("bind %s%s", hostPort(address), settings)
}

func (s *site) frontend(f *file) {
	f.section("frontend site")
	f.line("mode http")
	if s.HTTP != "" {
		f.bind(s.HTTP, "")
	}
	scheme := "http"
	if s.HTTPS != "" {
		scheme = "https"
		f.bind(s.HTTPS, " ssl crt "+word(s.Certificate)+" alpn h2,http/1.1")
	}
	if s.HTTPS != "" && s.HTTP != "" {
		port := strings.TrimSuffix(fmt.Sprint(":", portOf(s.HTTPS)), ":443")
		f.line("http-request redirect code 308 location https://%%[req.hdr(host),regsub(:[0-9]+$,)]%s%%[pathq] unless { ssl_fc }", port)
	}
	f.line("# No client can claim another address or scheme.")
	f.line("http-request del-header Forwarded")
	f.line("http-request set-header X-Forwarded-For %%[src]")
	f.line("http-request set-header X-Forwarded-Proto %s", scheme)
	if len(s.rules) > 0 {
		s.routes(f)
	}
	f.line("default_backend %s", mainBackend)
}

// routes compares decoded paths, as the ICM does. One that cannot be decoded stays as it is.
func (s *site) routes(f *file) {
	f.line("http-request set-var(txn.host) req.hdr(host),field(1,:),rtrim(.),lower")
	f.line("http-request set-var(txn.path) path,concat(/)")
	f.line("http-request set-var(txn.path) path,url_dec,concat(/)")
	for _, r := range s.rules {
		var condition string
		if domain, isWildcard := strings.CutPrefix(r.route.Host, "*"); isWildcard {
			condition = " { var(txn.host) -m end -- " + word(domain) + " }"
		} else if domain != "" {
			condition = " { var(txn.host) -m str -- " + word(domain) + " }"
		}
		prefix, err := url.PathUnescape(r.route.Prefix)
		if err != nil || strings.Contains(prefix, "\x00") { // which would end HAProxy's word
			prefix = r.route.Prefix
		}
		f.line("use_backend %s if%s { var(txn.path) -m beg -- %s }", r.backend, condition, word(prefix+"/"))
	}
}

func (s *site) backend(f *file, b backend) {
	f.section("backend " + b.name)
	f.line("mode http")
	f.line("balance roundrobin")
	f.line("http-reuse always")
	f.line("option abortonclose")
	if s.checkPath != "" {
		f.line("option httpchk")
		f.line("http-check send meth GET uri %s", word(s.checkPath))
	}
	if len(b.servers) > 1 {
		stick(f, b.servers)
	}
	f.line("default-server check inter %dms fall %d rise 1 weight 100", checkInterval.Milliseconds(), checksToFall)
	for _, v := range b.servers {
		var address string
		if path, isUnix := v.http.unixPath(); isUnix {
			address = word("unix@" + path)
		} else {
			address = hostPort(v.http.Address)
		}
		if len(v.http.ProxyFrom) > 0 {
			address += " send-proxy-v2 proxy-v2-options ssl,authority"
		}
		if v.Agent != "" {
			address += fmt.Sprintf(" agent-check agent-addr %s agent-port %d agent-inter 1s", hostOf(v.Agent), portOf(v.Agent))
		}
		f.line("server %s %s", v.Name, address)
	}
}

func stick(f *file, servers []server) {
	var cookies []string
	for _, v := range servers {
		for _, app := range v.Applications {
			cookies = append(cookies, app.Cookie)
		}
	}
	f.line("# A session goes to the instance that has it in memory. The first 16 characters of its cookie open nothing.")
	f.line("stick-table type string len 16 size 1m expire 30m")
	for _, cookie := range slices.Compact(slices.Sorted(slices.Values(cookies))) {
		f.line("stick store-response %s", fetch("res.cook", cookie))
		f.line("stick on %s", fetch("req.cook", cookie))
	}
}

func (s *site) functions(f *file) {
	f.section("listen functions")
	f.line("mode tcp")
	f.bind(s.Functions, " ssl crt "+word(s.Certificate))
	f.line("balance leastconn")
	for _, v := range s.servers {
		if v.Functions != "" {
			f.line("server %s %s track %s/%[1]s", v.Name, hostPort(v.Functions), mainBackend)
		}
	}
}
