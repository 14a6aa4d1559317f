// Command subject is the application that the fault runner deploys. Its daemons
// and sessions each keep a list of the numbers that were written to them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

func main() {
	app.Register("echo", func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	app.Register("token", token)
	app.RegisterDaemon("ledger", func() app.Daemon { return ledger{} })
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.FormValue("text")) })
	http.Handle("/ledger", app.Sessions(http.HandlerFunc(serveLedger), app.SessionOptions{IdleTimeout: month, Lifetime: month}))
	if err := app.ListenAndServe("127.0.0.1:0", nil); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}

// month outlasts any run.
const month = 30 * 24 * time.Hour

// token takes a lock as a worker, and returns its fencing token.
func token(ctx context.Context, name []byte) ([]byte, error) {
	grant, err := app.Lock(ctx, client.Exclusive("function", string(name)))
	if err != nil {
		return nil, err
	}
	return strconv.AppendUint(nil, grant.Token(), 10), nil
}

type ledger struct{ app.DaemonBase }

// OnMessage appends the field add, if there is one, and replies with the list.
// It spoils the list if an event commits under a lower token than an earlier one.
func (ledger) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	saved := c.Saved()
	if earlier, _ := strconv.ParseUint(saved.Get("token"), 10, 64); c.Token() < earlier { // 0 at first
		saved.Body = fmt.Appendf(saved.Body, " token-%d-after-%d", c.Token(), earlier)
	}
	saved.Set("token", strconv.FormatUint(c.Token(), 10))
	if number := m.Get("add"); number != "" {
		saved.Body = fmt.Append(saved.Body, " "+number)
	}
	return c.Reply(pcp.Message{Body: saved.Body})
}

var sessionLedger = app.NewSessionValue[string]("ledger")

// serveLedger appends the parameter add, or else answers with the list.
func serveLedger(w http.ResponseWriter, r *http.Request) {
	var list string
	var err error
	if number := r.FormValue("add"); number == "" {
		list, err = sessionLedger.Get(r.Context())
	} else {
		err = sessionLedger.Update(r.Context(), func(list *string) error {
			*list += " " + number
			return nil
		})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, list)
}
