package app

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
)

// quotedBytes is how much of a reply that is not 2xx is shown.
const quotedBytes = 200

// pathCheck passes when the handler answers a GET with 2xx. requests has the values of every request's context.
func pathCheck(requests context.Context, handler http.Handler, path string) check {
	return check{"GET " + path, func(ctx context.Context) error {
		serving, cancel := context.WithCancel(requests)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		request, err := http.NewRequestWithContext(serving, http.MethodGet, path, http.NoBody)
		if err != nil {
			return err
		}
		request.Host, request.RemoteAddr, request.RequestURI = "localhost", "127.0.0.1:0", path
		reply := &shortReply{header: http.Header{}}
		WithLocks(handler).ServeHTTP(reply, request)
		if reply.WriteHeader(http.StatusOK); reply.status >= http.StatusMultipleChoices {
			return fmt.Errorf("status %d: %q", reply.status, bytes.TrimSpace(reply.body))
		}
		return nil
	}}
}

// shortReply keeps the status and the beginning of the body.
type shortReply struct {
	header http.Header
	status int
	body   []byte
}

func (r *shortReply) Header() http.Header { return r.header }

func (r *shortReply) Flush() { r.WriteHeader(http.StatusOK) }

func (r *shortReply) WriteHeader(status int) {
	if r.status < http.StatusOK {
		r.status = status
	}
}

func (r *shortReply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.body = append(r.body, p[:min(len(p), quotedBytes-len(r.body))]...)
	return len(p), nil
}
