// Package tokens_test creates, uses, revokes and rotates tokens in real systems.
package tokens_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

const subject = "test/tokens/subject"

func TestMain(m *testing.M) {
	systemtest.MainPlain(m)
}

var must, contains = testenv.Check, systemtest.Contains

type system struct {
	*systemtest.System
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, options systemtest.Options) system {
	t.Helper()
	t.Parallel()
	s := system{System: systemtest.Up(t, options), t: t}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	return s
}

// remote starts a command that reaches central services by their port, with one variable set.
func (s system) remote(variable string, args ...string) *systemtest.Process {
	cmd := s.Command(args...)
	cmd.Dir, cmd.Env = s.t.TempDir(), append(os.Environ(), "WEFT_CENTRAL="+s.Central, variable)
	return systemtest.Start(s.t, cmd)
}

// issue runs "weft token" and returns the secret that it shows.
func (s system) issue(args ...string) string {
	s.t.Helper()
	var issued protocol.IssuedToken
	must(s.t, json.Unmarshal([]byte(s.Run(slices.Concat([]string{"token"}, args, []string{"--json"})...)), &issued))
	return issued.Token
}

func (s system) write(name, content string) (path string) {
	path = filepath.Join(s.Home, name)
	must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s system) tryDial(options ...client.Option) (*client.Client, error) {
	c, err := client.Dial(s.ctx, s.Central, append(options, client.WithPatience(testenv.Patience))...)
	if err == nil {
		s.t.Cleanup(func() { c.Close() })
	}
	return c, err
}

func (s system) dial(token string, options ...client.Option) *client.Client {
	s.t.Helper()
	c, err := s.tryDial(append([]client.Option{client.WithToken(token)}, options...)...)
	must(s.t, err)
	return c
}

func (s system) lock(c *client.Client, name string) *client.Lock {
	s.t.Helper()
	l, err := c.Lock(s.ctx, client.Exclusive(name))
	must(s.t, err)
	return l
}

func (s system) refuses(token string) bool {
	_, err := s.tryDial(client.WithToken(token))
	return errors.Is(err, client.ErrUnauthorized)
}

// held gives every lock with its owner and fencing token.
func (s system) held() map[string]string {
	s.t.Helper()
	locks := map[string]string{}
	for row, err := range s.dial(s.Token("admin")).Locks(s.ctx, client.Filter{}) {
		must(s.t, err)
		locks[row.Key.String()] = fmt.Sprint(row.Owner, " ", row.Token)
	}
	return locks
}

// call gives the output or the error of a function, called on a new connection.
func (s system) call(token, function, input string) string {
	pool, err := client.NewPool([]string{s.Calls}, client.PoolOptions{Token: token, MaxWait: testenv.Patience / 4})
	must(s.t, err)
	defer pool.Close()
	output, err := pool.Call(s.ctx, function, []byte(input))
	if err != nil {
		return "error: " + err.Error()
	}
	return "ok: " + string(output)
}

// awaitCall waits for the ICM to hear of a change.
func (s system) awaitCall(token, function, want string) {
	s.t.Helper()
	testenv.Eventually(s.t, function+" to give "+want, func() bool { return strings.Contains(s.call(token, function, ""), want) })
}

// api gives the status and the body of a request such as "GET locks".
func (s system) api(token, line, body string) string {
	method, path, _ := strings.Cut(line, " ")
	request, _ := http.NewRequestWithContext(s.ctx, method, s.AdminURL+"/v1/"+path, strings.NewReader(body)) // all are well-formed
	request.Header.Set("Authorization", "Bearer "+token)
	return systemtest.Fetch(systemtest.Web, request).String()
}

// owner opens an owner through the HTTP API and returns its path.
func (s system) owner(token string) string {
	s.t.Helper()
	var opened struct{ Owner string }
	must(s.t, json.Unmarshal([]byte(strings.TrimPrefix(s.api(token, "POST owners", `{"ttl": "5m"}`), "201")), &opened))
	return "owners/" + opened.Owner
}

func outcome[T any](_ T, err error) string { return fmt.Sprint(cmp.Or(err, errors.New("allowed"))) }
