package cluster

import (
	"encoding/csv"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// documented returns an example from the manual's section on several instances.
func documented(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/haproxy.md")
	must(t, err)
	return regexp.MustCompile("(?s)## Several instances.*?```" + language + "\n(.*?)```").FindStringSubmatch(string(page))[1]
}

// inheritable returns a listening socket for a child, and its address.
func inheritable(t *testing.T) (*os.File, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file, listener.Addr().String()
}

// serverState returns "STATUS WEIGHT" of a server line, from HAProxy's runtime API.
func serverState(t *testing.T, stats, name string) string {
	t.Helper()
	conn, err := net.Dial("tcp", stats)
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "show stat\n")
	must(t, err)
	rows, err := csv.NewReader(conn).ReadAll()
	must(t, err)
	row := rows[slices.IndexFunc(rows, func(row []string) bool { return row[1] == name })]
	return row[slices.Index(rows[0], "status")] + " " + row[slices.Index(rows[0], "weight")]
}

func TestHAProxyFollowsTheAgent(t *testing.T) {
	t.Parallel()
	haproxy := testenv.Program(t, "haproxy")
	c := newCluster(t, systemtest.Options{})
	front, frontAddress := inheritable(t)
	stats, statsAddress := inheritable(t)
	replacements := []string{":443 ssl crt /etc/haproxy/site.pem alpn h2,http/1.1", "fd@3"}
	instances := map[string]*systemtest.System{}
	for name, line := range map[string]string{"a": "10.0.0.11:8000 agent-port 8200", "b": "10.0.0.12:8000 agent-port 8200"} {
		options := c.options(name)
		options.Config = strings.NewReplacer(`":8200"`, `"127.0.0.1:0"`, `":8000"`, `"127.0.0.1:0"`, `"3s"`, `"0s"`).Replace(documented(t, "toml")) + "[app]\nslots = 10\n"
		s := c.up(name, options)
		instances[name] = s
		replacements = append(replacements, line, s.Addr+" agent-port "+s.AwaitOutput(`msg="answering agent checks" at=\S+:(\d+)`)[1])
	}
	config := filepath.Join(c.Home, "haproxy.cfg")
	// The health check takes a drained server down, so a second backend shows what the agent alone does.
	const extra = "backend agent\n    server alone 10.0.0.11:8000 agent-port 8200 weight 100 agent-check agent-inter 1s agent-send hello\n"
	text := "global\n    stats socket fd@4\n" + documented(t, "haproxy") + extra
	must(t, os.WriteFile(config, []byte(strings.NewReplacer(replacements...).Replace(text)), 0o600))
	cmd := exec.Command(haproxy, "-db", "-f", config)
	cmd.ExtraFiles = []*os.File{front, stats}
	systemtest.Start(t, cmd)
	expect := func(states string) {
		t.Helper()
		testenv.Eventually(t, "HAProxy to see a as "+states, func() bool {
			return regexp.MustCompile("^" + states + "$").MatchString(serverState(t, statsAddress, "web1") + ", " + serverState(t, statsAddress, "alone"))
		})
	}
	expectOnlyB := func() {
		t.Helper()
		for range 6 {
			expectHTTP(t, "http://"+frontAddress, http.StatusOK, "b")
		}
	}

	expect("UP 100, no check 100")
	hold(t, instances["a"], 4)
	expect("UP 60, no check 60")
	expectHTTP(t, instances["a"].URL+"/release", http.StatusOK, "")
	c.order("drain", "a")
	expect(`DOWN .*, DRAIN .*`)
	expectOnlyB()
	c.order("resume", "a")
	expect(`UP \d+, no check \d+`)
	c.order("instance", "stop", "a")
	expect(`DOWN .*, DOWN \(agent\) .*`)
	expectOnlyB()
	c.order("instance", "start", "a")
	testenv.Eventually(t, "a to get requests again", func() bool {
		body := systemtest.Get("http://" + frontAddress).Body
		return body == "a"
	})
}
