// Package haproxy_test runs HAProxy with what "weft haproxy" prints.
package haproxy_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

const subject = "test/haproxy/subject"

var (
	must     = testenv.Check
	contains = systemtest.Contains
	names    = []string{"a", "b", "c"}
)

// site has three instances: a takes PROXY over TCP and b over a Unix socket, while c has neither that nor an agent.
type site struct {
	central   *systemtest.System
	options   map[string]systemtest.Options
	instances map[string]*systemtest.System
	proxy     *systemtest.HAProxy

	certificate             string
	trust                   *tls.Config
	https, plain, functions string
	web                     *http.Client
}

func newSite(t *testing.T) *site {
	testenv.Program(t, "haproxy")
	s := &site{options: map[string]systemtest.Options{}, instances: map[string]*systemtest.System{},
		https: systemtest.FreeAddress(t), plain: systemtest.FreeAddress(t), functions: systemtest.FreeAddress(t)}
	s.central = systemtest.Up(t, systemtest.Options{Config: "[deploy]\nprobation = \"0s\"\n"})
	// A socket's path must be short, which that of t.TempDir is not.
	sockets := testenv.Must(os.MkdirTemp("", "weft"))
	t.Cleanup(func() { os.RemoveAll(sockets) })
	agent := func() string { return fmt.Sprintf("[instance]\nagent_address = %q\n", systemtest.FreeAddress(t)) }
	const listener = "[[http.listeners]]\naddress = %q\nproxy_from = [%s]\n"
	for name, config := range map[string]string{
		"a": agent() + fmt.Sprintf(listener, "127.0.0.1:0", "") + fmt.Sprintf(listener, systemtest.FreeAddress(t), `"127.0.0.1"`),
		"b": agent() + fmt.Sprintf(listener, "unix:"+filepath.Join(sockets, "it's #1"), `"unix"`),
		"c": fmt.Sprintf(listener, systemtest.FreeAddress(t), ""),
	} {
		config += fmt.Sprintf("[functions]\naddress = %q\n[http]\nreadiness_path = \"/ready'\\\"$X\"\n[app]\nslots = 10\n", systemtest.FreeAddress(t))
		s.options[name] = systemtest.Options{Home: t.TempDir(), Config: config, Prefix: "export LABEL=" + name,
			Join: s.central.Central, Token: s.central.Token("admin"), Flags: []string{"--instance", name}}
		s.instances[name] = systemtest.Launch(t, s.options[name])
	}
	for _, instance := range s.instances {
		instance.AwaitOutput(`msg=joined `)
	}
	s.central.Run("deploy", systemtest.Build(t, subject), "v1")
	s.borrowCertificate(t)
	s.startProxy()
	s.web = &http.Client{Transport: &http.Transport{TLSClientConfig: s.trust.Clone(), ForceAttemptHTTP2: true}, Timeout: testenv.Patience}
	return s
}

// borrowCertificate takes that of httptest, which is for example.com.
func (s *site) borrowCertificate(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	s.trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "example.com"}
	s.trust.RootCAs.AddCert(server.Certificate())
	key := testenv.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	s.certificate = filepath.Join(t.TempDir(), `"site" #$1.pem`)
	must(t, os.WriteFile(s.certificate, both, 0o600))
}

func (s *site) startProxy() {
	s.proxy = s.central.StartHAProxy("--https", s.https, "--http", s.plain, "--functions", s.functions, "--certificate", s.certificate, "--retries", "0")
}

// older returns a new client of HTTP/1.1.
func (s *site) older() *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: s.trust.Clone()}, Timeout: testenv.Patience}
}

// request takes fields as "Name: value".
func (s *site) request(t *testing.T, path string, fields ...string) *http.Request {
	request := testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+s.https+path, nil))
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	return request
}

func (s *site) get(t *testing.T, path string, fields ...string) string {
	return systemtest.Fetch(s.web, s.request(t, path, fields...)).Text()
}

// await waits until HAProxy has a column of a server's statistics match.
func (s *site) await(t *testing.T, name, column, pattern string) {
	t.Helper()
	wanted := regexp.MustCompile("^(" + pattern + ")$")
	testenv.Eventually(t, fmt.Sprintf("the %s of %s to be %s", column, name, pattern), func() bool { return wanted.MatchString(s.proxy.Stat("weft", name, column)) })
}

// load posts over HTTP/2 and HTTP/1.1 until it is stopped. Every reply must echo its request.
type load struct {
	replies atomic.Int64
	seen    sync.Map // of the first two words of replies
	stop    func()
}

func (s *site) startLoad(t *testing.T) *load {
	l, stopping := &load{}, make(chan struct{})
	var all sync.WaitGroup
	// A shared client would open spare connections, which HAProxy closes if no request comes in time.
	for i, web := range []*http.Client{s.web, s.web, s.web, s.older(), s.older(), s.older()} {
		all.Go(func() {
			for n, pace := 0, time.Tick(*pause); ; n++ {
				select {
				case <-stopping:
					return
				case <-pace:
				}
				id := fmt.Sprintf(" %d-%d", i, n)
				reply := systemtest.Post(web, "https://"+s.https, strings.NewReader(id[1:]))
				from, echoed := strings.CutSuffix(reply.Text(), id)
				if !echoed {
					t.Errorf("request%s got %q", id, reply)
				}
				l.seen.Store(from, true)
				l.replies.Add(1)
			}
		})
	}
	l.stop = sync.OnceFunc(func() { close(stopping); all.Wait() })
	t.Cleanup(l.stop)
	return l
}

// awaitAll waits for new replies of a release from every instance.
func (l *load) awaitAll(t *testing.T, release string) {
	t.Helper()
	l.seen.Clear()
	for _, name := range names {
		testenv.Eventually(t, name+" to serve "+release, func() bool {
			_, seen := l.seen.Load(name + " " + release)
			return seen
		})
	}
}
