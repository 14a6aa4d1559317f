package userload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
)

// statusError is a reply from 400 up.
type statusError int

func (s statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", int(s), http.StatusText(int(s))))
}

type httpOptions struct {
	method, bodyFile, headerFile string
	headers                      []string
}

func httpCommand(o *options) *cobra.Command {
	var h httpOptions
	cmd := o.command("http PATH|URL", "Send HTTP requests to a path on all instances of the system, or to a URL", func(ctx context.Context, args []string) (target, error) {
		return h.open(ctx, o, args[0])
	})
	cmd.Example = "  weft-bench load http /products --rate 2000\n  weft-bench load http /orders --rate 200 --body order.json --header 'Content-Type: application/json'"
	cmd.Args = oneArgument("a path, such as /products, or a URL")
	flags := cmd.Flags()
	flags.StringVar(&h.method, "method", "", "the method (default GET, or POST with --body)")
	flags.StringVar(&h.bodyFile, "body", "", "send the content of this `file`")
	flags.StringArrayVar(&h.headers, "header", nil, "add a `line` such as 'Host: shop.example.com'; repeat it for several")
	flags.StringVar(&h.headerFile, "header-file", "", "add the header lines in this `file`, which may hold secrets")
	return cmd
}

func (h httpOptions) open(ctx context.Context, o *options, where string) (t target, err error) {
	header, err := h.header()
	if err != nil {
		return t, err
	}
	body, err := readInput(h.bodyFile)
	if err != nil {
		return t, err
	}
	if h.method = strings.ToUpper(h.method); h.method == "" && h.bodyFile != "" {
		h.method = http.MethodPost
	} else if h.method == "" {
		h.method = http.MethodGet
	}
	urls, err := o.urls(ctx, where)
	if err != nil {
		return t, err
	}
	// It follows no redirect and uses no proxy, so load goes only where it was told.
	transport := &http.Transport{MaxIdleConnsPerHost: o.concurrency, MaxConnsPerHost: o.concurrency, DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	t = target{name: h.method + " " + strings.Join(urls, ", "), close: func() error { transport.CloseIdleConnections(); return nil }}
	t.do = func(ctx context.Context, number int64) error {
		request, err := http.NewRequestWithContext(ctx, h.method, urls[number%int64(len(urls))], bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header, request.Host = header, header.Get("Host")
		return exchange(transport, request)
	}
	return t, nil
}

// errResent shows a dropped GET, which net/http would hide by sending it again.
var errResent = fmt.Errorf("%w before the reply, so the request was sent again", io.EOF)

func exchange(transport *http.Transport, request *http.Request) error {
	var sent atomic.Int32
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }}
	reply, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch _, err = io.Copy(io.Discard, reply.Body); {
	case reply.StatusCode >= http.StatusBadRequest:
		return statusError(reply.StatusCode)
	case sent.Load() > 1:
		return errResent
	}
	return err
}

func (o *options) urls(ctx context.Context, where string) ([]string, error) {
	if strings.HasPrefix(where, "/") {
		addresses, err := o.system.httpAddresses(ctx, o.timeout)
		for i, address := range addresses {
			addresses[i] = "http://" + address + where
		}
		return addresses, err
	}
	switch parsed, err := url.Parse(where); {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return nil, errors.New("the target must be a path that begins with /, or a URL that begins with http:// or https://")
	case parsed.User != nil:
		return nil, errors.New("other users can read a password in a URL; put an Authorization line into --header-file")
	case o.system != system{}:
		return nil, errors.New("a URL cannot go with --dir or --central; give only its path")
	}
	return []string{where}, nil
}

var secretHeaders = []string{"Authorization", "Cookie", "Proxy-Authorization"}

// header quotes no line in its errors, as it may be a secret.
func (h httpOptions) header() (http.Header, error) {
	header := http.Header{}
	add := func(line string) bool {
		name, value, found := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
		return found && name != "" && !strings.ContainsAny(name, " \t")
	}
	for _, line := range h.headers {
		if !add(line) {
			return nil, errors.New("--header needs the form 'Name: value'")
		}
	}
	if i := slices.IndexFunc(secretHeaders, func(name string) bool { return header[name] != nil }); i >= 0 {
		return nil, fmt.Errorf("other users can read an argument; put the %s line into --header-file", secretHeaders[i])
	}
	content, err := readInput(h.headerFile)
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line != "" && !add(line) {
			return nil, fmt.Errorf("%s:%d: the line needs the form 'Name: value'", h.headerFile, i+1)
		}
	}
	return header, err
}

// maxInput is far above a body that can be sent at a rate, and stops a device that has no end.
const maxInput = 64 << 20

// readInput returns nothing for no path.
func readInput(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxInput+1))
	if len(content) > maxInput {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxInput>>20)
	}
	return content, err
}
