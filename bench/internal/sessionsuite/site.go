package sessionsuite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/server/app"
)

const (
	workerCommand = "serve-sessions-weft"

	beginPath, readPath, writePath, countPath = "/begin", "/read", "/write", "/count"
	// writtenReply answers beginPath and writePath.
	writtenReply = "ok"
)

// profile is the 100 bytes that each session holds beside a counter.
var profile = strings.Repeat("0123456789", 10)

// sessions is what a contender does for the site.
type sessions struct {
	begin func(context.Context) error
	read  func(context.Context) (string, error)
	add   func(context.Context) error
	count func(context.Context) (int, error)
}

func (s sessions) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	reply := writtenReply
	switch ctx := r.Context(); r.URL.Path {
	case readPath:
		reply, err = s.read(ctx)
	case writePath:
		err = s.add(ctx)
	case beginPath:
		err = s.begin(ctx)
	case countPath:
		var count int
		count, err = s.count(ctx)
		reply = fmt.Sprint(count)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, reply) // the load checks the reply
}

func serveWeft(_ *cobra.Command, args []string) error {
	text, counter := app.NewSessionValue[string]("profile"), app.NewSessionValue[int]("count")
	site := sessions{
		begin: func(ctx context.Context) error { return text.Set(ctx, profile) },
		read:  text.Get,
		add:   func(ctx context.Context) error { return counter.Update(ctx, func(n *int) error { *n++; return nil }) },
		count: counter.Get,
	}
	return rig.Profiled(args, func() error {
		if err := app.ListenAndServe("127.0.0.1:0", app.Sessions(site, app.SessionOptions{})); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
