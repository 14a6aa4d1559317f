package interfacesuite

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/client"
)

const appName = "subject"

// config differs from the defaults only in that a deploy does not end with a fixed wait.
const config = `
[deploy]
probation = "0s"
`

// system is a running "weft up", and the harness's ways into it.
type system struct {
	*servers.Weft
	// run is the context of the run, in which jobs are prepared.
	run    context.Context
	self   string
	token  string
	client *client.Client
	pool   *client.Pool
	web    http.Transport
	// serial numbers the releases.
	serial int
	// kept is what a way to grow has opened.
	kept chan io.Closer
}

// maxKept is above the largest size of any operation that keeps something.
const maxKept = 1 << 14

func startSystem(ctx context.Context, r *rig.Rig, name string) (s *system, err error) {
	s = &system{run: ctx, self: r.Self, kept: make(chan io.Closer, maxKept)}
	s.web.MaxIdleConnsPerHost, s.web.DisableCompression = 256, true
	setup := servers.Setup{Name: "interfaces-" + name, CPUs: r.Placements[len(r.Placements)-1].Server, Command: workerCommand, AppName: appName, Config: config}
	if s.Weft, err = servers.OwnBuild(r).Start(ctx, r, setup); err != nil {
		return nil, err
	}
	if err := s.AwaitStored(ctx); err != nil {
		return nil, err
	}
	if s.token, err = s.AdminToken(); err != nil {
		return nil, err
	}
	if s.client, err = s.dial(ctx); err != nil {
		return nil, err
	}
	s.kept <- s.client
	if s.pool, err = client.NewPool([]string{s.CallAddress().String()}, client.PoolOptions{Token: s.token}); err != nil {
		return nil, errors.Join(err, s.client.Close())
	}
	s.kept <- s.pool
	return s, nil
}

func (s *system) dial(ctx context.Context) (*client.Client, error) {
	return client.Dial(ctx, s.CentralAddress().String(), client.WithToken(s.token))
}

func (s *system) close() {
	for len(s.kept) > 0 {
		_ = (<-s.kept).Close() // the system ends anyway
	}
	s.web.CloseIdleConnections()
	s.Stop()
	_ = os.RemoveAll(s.Dir) // else the rig does, at its end
}

// processes returns the system's processes once they have finished what the last job left behind.
func (s *system) processes(ctx context.Context) (rig.Group, error) {
	group, err := s.Family()
	if err == nil && group.Settle(ctx) != nil { // a draining worker has ended
		return s.Family()
	}
	return group, err
}

// exchange returns the body of a 2xx.
func (s *system) exchange(ctx context.Context, method, address string, header http.Header, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	reply, err := s.web.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	content := bytes.NewBuffer(make([]byte, 0, max(reply.ContentLength, 0)+bytes.MinRead))
	if _, err = content.ReadFrom(reply.Body); err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %.100s: %s: %.500s", method, request.URL.Path, reply.Status, content)
	}
	return content.Bytes(), err
}

// visit asks the application, which must answer with at least so many bytes.
func (s *system) visit(path string, header http.Header, body []byte, want int) step {
	return func(ctx context.Context) error {
		return whole(want)(s.exchange(ctx, http.MethodPost, s.URL(path), header, bytes.NewReader(body)))
	}
}

// object is JSON for the API.
type object = map[string]any

func (s *system) ask(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return s.exchange(ctx, method, "http://"+s.AdminAddress().String()+path, http.Header{"Authorization": {"Bearer " + s.token}}, bytes.NewReader(body))
}

// api calls the admin API.
func (s *system) api(method, path string, body object) step {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // of texts and numbers
	}
	return func(ctx context.Context) error { return outcome(s.ask(ctx, method, path, encoded)) }
}

// pages reads a listing to its end, and counts a field that each row has once. It does not decode the rows,
// which would take longer than the server does.
func (s *system) pages(path, field string, want int) step {
	return func(ctx context.Context) error {
		var rows int
		for query := ""; ; {
			page, err := s.ask(ctx, http.MethodGet, path+query, nil)
			if err != nil {
				return err
			}
			rows += bytes.Count(page, []byte(`"`+field+`":`))
			const key = `"next":`
			var next string
			if err := json.NewDecoder(bytes.NewReader(page[bytes.LastIndex(page, []byte(key))+len(key):])).Decode(&next); err != nil {
				return fmt.Errorf("next of %s: %w", path, err)
			}
			if next == "" {
				return atLeast(rows, want, "rows")
			}
			query = "?after=" + url.QueryEscape(next)
		}
	}
}

// weft runs a command, whose output goes to /dev/null.
func (s *system) weft(input []byte, args ...string) step {
	return func(context.Context) error {
		cmd := s.Command(args[0])
		cmd.Args, cmd.Env = slices.Concat(cmd.Args[:1], args), append(cmd.Env, "WEFT_DIR="+s.Dir)
		var complaint strings.Builder
		if cmd.Stderr = &complaint; input != nil {
			cmd.Stdin = bytes.NewReader(input)
		}
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("weft %.100s: %w: %s", strings.Join(args, " "), err, &complaint)
		}
		return nil
	}
}

// backingUp is the job that writes a backup.
func backingUp() job {
	return viaCLI("Back up", func(s *system, _ int) step {
		file := filepath.Join(s.Dir, "backup")
		return steps(s.weft(nil, "backup", file), func(context.Context) error { return os.Remove(file) })
	})
}
