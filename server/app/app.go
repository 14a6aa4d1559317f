// Package app is what an application imports to run on Weft. Replace
//
//	http.ListenAndServe(addr, handler)
//
// with
//
//	app.ListenAndServe(addr, handler)
//
// and start the binary with "weft up". Started any other way, the program is
// plain net/http, so "go run", tests and debuggers work as before.
//
// Lock, TryLock and NewOwner give locks that all workers and hosts respect.
// Register and Call serve and call functions.
// Publish, Send, Request, Subscribe and Inbox carry messages.
// Sessions and SessionValue keep a user's state through crashes and deploys.
// Provide and Find declare and find services, and Database a data source.
// OnRelease, ReadyWhen and OnDrain take part in a deploy, and Listen serves other protocols through one.
package app

import (
	"errors"
	"net/http"
)

// ListenAndServe serves handler, or http.DefaultServeMux if it is nil.
//
// Under Weft, addr is unused, because the ICM owns the listeners. When the
// worker is told to stop, ListenAndServe finishes the open requests and returns
// http.ErrServerClosed; the program then has the rest of the shutdown timeout
// to clean up and exit.
func ListenAndServe(addr string, handler http.Handler) error {
	serving.Store(true)
	defer flushPublished()
	return serve(&http.Server{Addr: addr, Handler: handler}, true)
}

// Serve is ListenAndServe for a server of the program's own, and takes the
// place of server.ListenAndServe.
//
// Under Weft it honours the server's timeouts, MaxHeaderBytes, BaseContext,
// ErrorLog and DisableGeneralOptionsHandler, and its methods Shutdown, Close
// and RegisterOnShutdown. It returns an error that names the field if
// ConnState, ConnContext or a setting for TLS or HTTP/2 is set.
func Serve(server *http.Server) error {
	serving.Store(true)
	defer flushPublished()
	return serve(server, false)
}

// Run is ListenAndServe for a program without an HTTP handler, which serves only functions or a Listen
// of its own. It returns nil when the program has been told to stop, and has drained.
func Run() error {
	serving.Store(true)
	defer flushPublished()
	if err := serve(nil, true); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
