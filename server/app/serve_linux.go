package app

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/requestscope"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/worker"
)

func serve(server *http.Server, ownServer bool) error {
	if !worker.Supervised() {
		return serveAlone(server)
	}
	if server == nil {
		server = &http.Server{Handler: http.NotFoundHandler()}
	}
	return serveSupervised(server, ownServer)
}

func dial(ctx context.Context) (*client.Client, error) {
	if !worker.Supervised() {
		return dialAlone(ctx)
	}
	credential, err := worker.Credential()
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, credential.Address,
		client.WithTokenSource(worker.Tokens), client.WithLabel(credential.Label), client.WithDialer(statedir.DialAddress))
}

func isWorker() bool { return worker.Supervised() }

func proxyTLVs(ctx context.Context) string { return worker.ProxyTLVs(ctx) }

func workerScope(ctx context.Context) *requestscope.Scope { return worker.Scope(ctx) }

// ownTokens returns nil in a program that was started alone, which has its environment's.
func ownTokens() client.TokenSource {
	if worker.Supervised() {
		return worker.Tokens
	}
	return nil
}

// ownPool returns a new pool over the instance's function port, or nil if there is none.
func ownPool() *client.Pool {
	if !worker.Supervised() {
		return nil
	}
	// The way through central services says what is wrong with either.
	credential, _ := worker.Credential()
	pool, _ := client.NewPool([]string{credential.CallPort}, client.PoolOptions{Tokens: worker.Tokens, System: credential.System})
	return pool
}

// ownIdentity is how functions elsewhere would see this application.
var ownIdentity = sync.OnceValue(func() string {
	if !worker.Supervised() {
		return ""
	}
	credential, _ := worker.Credential() // without one, the caller is anonymous
	name, _, _ := strings.Cut(credential.Label, "/")
	return protocol.WorkerTokenPrefix + name
})

func ownMember() client.Member {
	if !worker.Supervised() {
		return memberAlone()
	}
	credential, _ := worker.Credential() // the client has connected with it
	return client.Member{Kind: protocol.KindWorker, Name: protocol.WorkerName(credential.Instance, os.Getpid()), Instance: credential.Instance}
}
