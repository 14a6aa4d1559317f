// Command subject has daemons that do what their messages say.
//
//	subject RELEASE [bare|other]
//
// With bare it registers no class, and with other only the class other.
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

var release = os.Args[1]

func main() {
	switch os.Args[len(os.Args)-1] {
	case "bare":
	case "other":
		app.RegisterDaemon("other", func() app.Daemon { return new(counter) })
	default:
		app.RegisterDaemon("counter", func() app.Daemon { return new(counter) })
		app.RegisterDaemon("probe", func() app.Daemon { return new(probe) })
		app.RegisterDaemon("hasty", func() app.Daemon { return new(probe) }, app.EventLimit(time.Second))
	}
	http.HandleFunc("/add", func(w http.ResponseWriter, r *http.Request) {
		if _, err := app.Daemons().Daemon(r.FormValue("to")).Send(r.Context(), pcp.Message{}.With("add", "1")); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
	if err := app.ListenAndServe("127.0.0.1:0", nil); !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}

func add(c *app.DaemonContext, field string, amount int) {
	sum, _ := strconv.Atoi(c.Saved().Get(field))
	c.Saved().Set(field, strconv.Itoa(sum+amount))
}

// counter adds up, notes senders whose numbers come out of order, and passes on what has a field to.
type counter struct{ app.DaemonBase }

func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	amount, err := strconv.Atoi(m.Get("add"))
	if err != nil {
		return err
	}
	add(c, "total", amount)
	if sender := m.Get("sender"); sender != "" {
		if add(c, sender, 1); c.Saved().Get(sender) != m.Get("number") {
			add(c, "disorder", 1)
		}
	}
	if to := m.Get("to"); to != "" {
		return c.Send(to, pcp.Message{}.With("add", m.Get("add")))
	}
	return nil
}

// probe keeps a list of its events in the saved field log, and prints them.
type probe struct{ handled int } // by this object

func (p *probe) note(c *app.DaemonContext, event string) error {
	p.handled++
	fmt.Printf("probe %s %s\n", c.ID(), event)
	c.Saved().Set("log", strings.TrimSpace(c.Saved().Get("log")+" "+event))
	// Each object adds a line: its token, release and process.
	if p.handled == 1 {
		c.Saved().Set("runs", fmt.Sprintf("%s%d %s %d\n", c.Saved().Get("runs"), c.Token(), release, os.Getpid()))
	}
	if name, _, _ := strings.Cut(event, ":"); c.Params().Get("fail") == name {
		return errors.New("told to fail at " + name)
	}
	return nil
}

func (p *probe) OnAccept(c *app.DaemonContext) error {
	if who := c.Caller(); who.User == "mallory" {
		return fmt.Errorf("not for %s of %s through %s", who.User, who.Tenant, who.Token)
	}
	return p.note(c, "accept")
}

func (p *probe) OnStart(c *app.DaemonContext) error          { return p.note(c, "start") }
func (p *probe) OnRestart(c *app.DaemonContext) error        { return p.note(c, "restart") }
func (p *probe) OnBeforeRestart(c *app.DaemonContext) error  { return p.note(c, "before-restart") }
func (p *probe) OnServerShutdown(c *app.DaemonContext) error { return p.note(c, "server-shutdown") }
func (p *probe) OnSystemShutdown(c *app.DaemonContext) error { return p.note(c, "system-shutdown") }
func (p *probe) OnStop(c *app.DaemonContext) error           { return p.note(c, "stop") }

func (p *probe) OnError(c *app.DaemonContext, failure client.DaemonFailure) error {
	return p.note(c, fmt.Sprint("error:", failure.Code))
}

func (p *probe) OnTimer(c *app.DaemonContext, timer app.DaemonTimer) error {
	return errors.Join(p.note(c, "timer:"+timer.Name), p.obey(c, timer.Message))
}

func (p *probe) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	fmt.Printf("probe %s runs %s\n", c.ID(), m.ID)
	if m.Topic != "" {
		return p.note(c, fmt.Sprintf("%s:%s%s", m.Topic, m.Get("say"), m.Body))
	}
	if say := m.Get("say"); say != "" {
		if err := p.note(c, say); err != nil {
			return err
		}
	}
	who := c.Caller()
	reply := pcp.Message{Body: m.Body, Binary: m.Binary}.With("id", m.ID).With("handled", strconv.Itoa(p.handled)).
		With("caller", who.Token+"/"+who.Tenant+"/"+who.User).With("started-by", c.StartedBy().User).With("name", c.Name())
	return errors.Join(c.Reply(reply), p.obey(c, m.Message))
}

// obey carries out a message's fields in their order.
func (p *probe) obey(c *app.DaemonContext, m pcp.Message) (err error) {
	for _, field := range m.Fields {
		switch value := field.Value; field.Name {
		case "unless": // a file exists
			if _, err := os.Stat(value); err == nil {
				return nil
			}
		case "until": // a file exists
			for _, missing := os.Stat(value); missing != nil && c.Err() == nil; _, missing = os.Stat(value) {
				time.Sleep(2 * time.Millisecond)
			}
			err = c.Err()
		case "create":
			err = os.WriteFile(value, nil, 0o600)
		case "timer":
			name, after, _ := strings.Cut(value, " ")
			delay, _ := time.ParseDuration(after)
			err = c.SetTimer(name, delay, pcp.Message{}.With("do", m.Get("then")))
		case "cancel":
			err = c.CancelTimer(value)
		case "subscribe":
			err = c.Subscribe(value)
		case "unsubscribe":
			err = c.Unsubscribe(value)
		case "send":
			err = c.Send(value, pcp.Message{}.With("add", "1"))
		case "lock":
			_, err = app.TryLock(c, client.Exclusive(value))
		case "save":
			size, _ := strconv.Atoi(value)
			c.Saved().Body, c.Saved().Binary = make([]byte, size), true
		case "do":
			err = misbehave(c, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func misbehave(c *app.DaemonContext, how string) error {
	switch how {
	case "restart":
		c.Restart()
	case "stop":
		c.Stop()
	case "fail":
		return errors.New("told to fail")
	case "panic":
		panic("told to panic")
	case "goexit":
		runtime.Goexit()
	case "exit":
		os.Exit(3)
	case "block":
		<-c.Done()
	case "hang":
		time.Sleep(time.Hour)
	}
	return nil
}
