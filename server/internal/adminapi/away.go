package adminapi

import (
	"log/slog"
	"net"
	"net/http"
)

// ServeRefusals answers every request on a listener with the error that why returns, until the listener closes.
func ServeRefusals(listener net.Listener, why func() error) {
	server := http.Server{
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { writeError(w, r, why()) }),
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: headerTimeout, WriteTimeout: headerTimeout,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
	}
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(listener)
}
