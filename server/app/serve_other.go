//go:build !linux

package app

import (
	"context"
	"net"
	"net/http"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/requestscope"
)

func serve(server *http.Server, _ bool) error { return serveAlone(server) }

func dial(ctx context.Context) (*client.Client, error) { return dialAlone(ctx) }

func openSocket(_, addr string) (net.Listener, error) { return listenAlone(addr) }

func assignedDataSource(string) (source control.DataSource, supervised bool, err error) {
	return source, false, nil
}

func isWorker() bool { return false }

func proxyTLVs(context.Context) string { return "" }

func workerScope(context.Context) *requestscope.Scope { return nil }

func ownTokens() client.TokenSource { return nil }

func ownPool() *client.Pool { return nil }

func ownIdentity() string { return "" }

func ownMember() client.Member { return memberAlone() }
