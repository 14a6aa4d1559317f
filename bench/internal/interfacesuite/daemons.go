package interfacesuite

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

const (
	daemonClass = "mirror"
	timersField = "timers"
	askedName   = "asked"
	asked       = daemonClass + "/" + askedName
	askedPath   = "/v1/daemons/" + daemonClass + "%2F" + askedName
)

// mirror sets the timers that a message asks for, saves its fields, and answers with the message.
type mirror struct{ app.DaemonBase }

func (mirror) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	timers, _ := strconv.Atoi(m.Get(timersField)) // mostly none
	for _, name := range numbered("timer", timers) {
		if err := c.SetTimer(name, time.Hour, pcp.Message{}); err != nil {
			return err
		}
	}
	*c.Saved() = pcp.Message{Fields: slices.Clone(m.Fields)}
	return c.Reply(m.Message)
}

func daemonOperations() []operation {
	body := func(size int) pcp.Message { return pcp.Message{Body: []byte(text(size))} }
	fields := func(size int) (m pcp.Message) {
		for _, name := range numbered("größe", size) {
			m.Fields = append(m.Fields, pcp.Field{Name: name, Value: "12:30"})
		}
		return m
	}
	start := atFirst(func(ctx context.Context, s *system) error {
		_, err := s.client.Daemons().Start(ctx, daemonClass, client.DaemonOptions{Name: askedName})
		if errors.Is(err, client.ErrDaemonExists) {
			return nil
		}
		return err
	})
	return []operation{
		{unit: "bytes", sizes: [...]int{64, 50_003, 500_030}, grow: start, jobs: asking(body)},
		{unit: "fields", sizes: [...]int{1, 300, 3000}, grow: start, jobs: append(asking(fields), getting("Show a daemon", askedPath), running("Show a daemon", "daemon show "+asked))},
		{unit: "timers", sizes: [...]int{1, 100, 1000}, grow: start, jobs: asking(func(size int) pcp.Message { return pcp.Message{}.With(timersField, strconv.Itoa(size)) })[:1]},
		{unit: "schedules", sizes: [...]int{1, 50, 500}, grow: declaring(schedulesKind), jobs: []job{
			running("List schedules", "daemons schedule"), running("Restart the workers", "restart "+appName),
		}},
		{unit: "daemons", sizes: [...]int{100, 10_000, 100_000}, grow: adding(256, func(ctx context.Context, s *system, n int) error {
			return outcome(s.client.Daemons().Start(ctx, daemonClass, client.DaemonOptions{Name: "cart-" + strconv.Itoa(n)}))
		}), jobs: []job{
			listing("List daemons", func(ctx context.Context, s *system) iter.Seq2[client.DaemonInfo, error] {
				return s.client.Daemons().All(ctx, client.DaemonFilter{})
			}),
			paging("List daemons", "/v1/daemons", "class"), running("List daemons", "daemons"), running("List daemons as JSON", "daemons --json"),
			running("List failed daemons", "daemons --failed"), getting("List schedules", "/v1/daemons?class=schedule"),
			viaClient("Start and stop", func(s *system, _ int) step {
				return func(ctx context.Context) error {
					daemon, err := s.client.Daemons().Start(ctx, daemonClass, client.DaemonOptions{})
					if err != nil {
						return err
					}
					return daemon.StopAndWait(ctx)
				}
			}),
			getting("Read metrics", "/metrics"), backingUp(),
		}},
	}
}

func asking(message func(size int) pcp.Message) []job {
	const name = "Ask a daemon"
	ask := func(daemons *client.Daemons, m pcp.Message) step {
		return func(ctx context.Context) error {
			reply, err := daemons.Daemon(asked).Ask(ctx, m)
			if err != nil {
				return err
			}
			return atLeast(len(reply.Fields)+len(reply.Body), len(m.Fields)+len(m.Body), "fields and bytes")
		}
	}
	return []job{
		viaClient(name, func(s *system, size int) step { return ask(s.client.Daemons(), message(size)) }),
		viaApp(name, func(size int) step { return ask(app.Daemons(), message(size)) }),
		viaAPI(name, func(s *system, size int) step {
			m, fields := message(size), object{}
			for _, field := range m.Fields {
				fields[field.Name] = field.Value
			}
			return s.api(http.MethodPost, askedPath+"/ask", object{"fields": fields, "body": string(m.Body)})
		}),
		viaCLI(name, func(s *system, size int) step {
			m, args := message(size), []string{"daemon", "send", asked, "--reply", "--body-file", "-"}
			for _, field := range m.Fields {
				args = append(args, field.Name+"="+field.Value)
			}
			return s.weft(m.Body, args...)
		}),
	}
}
