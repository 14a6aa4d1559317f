package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

type senderJSON struct {
	Token  string `json:"token,omitempty"`
	Member string `json:"member,omitempty"`
}

func (s senderJSON) String() string { return cmp.Or(s.Member, s.Token) }

// payloadJSON has text if the bytes are UTF-8, and otherwise base64.
type payloadJSON struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

func newPayloadJSON(data []byte) payloadJSON {
	if utf8.Valid(data) {
		return payloadJSON{Text: new(string(data))}
	}
	return payloadJSON{Base64: data}
}

type messageJSON struct {
	To     string     `json:"to"`
	Name   string     `json:"name,omitempty"`
	From   senderJSON `json:"from"`
	Tenant string     `json:"tenant,omitempty"`
	User   string     `json:"user,omitempty"`
	payloadJSON
	WantsReply bool `json:"wants_reply,omitempty"`
}

type missedJSON struct {
	Missed  string `json:"missed"` // the topic, or the inbox's member
	Dropped int    `json:"dropped,omitempty"`
}

type eventJSON struct {
	Event   string          `json:"event"`
	Member  client.Member   `json:"member,omitzero"`
	Members []client.Member `json:"members,omitzero"`
}

var errHeardEnough = errors.New("the count is reached")

type listening struct {
	found           *centralFlags
	as, reply       string
	members, labels bool
	replies         bool
	asJSON          *bool

	mutex sync.Mutex
	out   *bufio.Writer
	left  uint // 0 means without end
	done  bool
	dirty chan struct{}
}

func listenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "listen [flags] [TOPIC...]",
		Short: "Print messages, or the events of members",
		Long: "Listen prints each message as one line, with unprintable bytes escaped; --json keeps\n" +
			"every byte. It says on stderr when it has begun, and when it has missed messages.\n" +
			"It declines requests unless --reply gives an answer.",
		Example: "  weft listen prices orders\n" +
			"  weft listen --as printer --reply done\n" +
			"  weft listen --members --json",
	}
	l, flags := &listening{found: addCentralFlags(cmd), asJSON: addJSONFlag(cmd)}, cmd.Flags()
	flags.StringVar(&l.as, "as", "", "join under this `name`, and print what is sent to it or to all")
	flags.BoolVar(&l.members, "members", false, "print the members, and then their starts, changes, stops and failures")
	flags.StringVar(&l.reply, "reply", "", "answer each request with this `text`")
	flags.UintVar(&l.left, "count", 0, "exit after this `number` of messages or events (default: at a signal)")
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		if len(topics) == 0 && l.as == "" && !l.members {
			return errors.New("write weft listen TOPIC..., or give --as NAME or --members")
		}
		l.replies, l.labels = flags.Changed("reply"), len(topics) > 1 || len(topics) == 1 && l.as != ""
		ctx, stopCatching := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		context.AfterFunc(ctx, stopCatching) // stdout may block, so a second signal kills
		if err := l.run(ctx, topics); !errors.Is(err, errHeardEnough) && ctx.Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func (l *listening) run(ctx context.Context, topics []string) error {
	c, err := l.found.dial(ctx, protocol.MayCall, client.WithLabel("weft listen"))
	if err != nil {
		return err
	}
	defer c.Close()
	sources, err := l.open(ctx, c, topics)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "weft: listening")
	l.out, l.dirty = bufio.NewWriterSize(os.Stdout, outputBuffer), make(chan struct{}, 1)
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for _, source := range append(sources, l.keepFlushed) {
		running.Go(func() { stop(source(ctx)) })
	}
	running.Wait()
	stop(nil)
	return cmp.Or(l.out.Flush(), context.Cause(ctx))
}

func (l *listening) open(ctx context.Context, c *client.Client, topics []string) (sources []func(context.Context) error, err error) {
	add := func(name string, s *client.Subscription) {
		sources = append(sources, func(ctx context.Context) error {
			return s.Each(ctx, func(m *client.Message) error { return l.printMessage(name, m) })
		})
	}
	for _, topic := range topics {
		s, err := c.Subscribe(ctx, topic)
		if err != nil {
			return nil, err
		}
		add(topic, s)
	}
	if l.as != "" {
		m, err := c.Join(ctx, client.Member{Name: l.as}, client.JoinOptions{Inbox: true})
		if err != nil {
			return nil, err
		}
		add(l.as, m.Inbox())
	}
	if l.members {
		w, err := c.Watch(ctx, client.WatchOptions{})
		if err != nil {
			return nil, err
		}
		sources = append(sources, func(ctx context.Context) error { return l.printEvents(ctx, w) })
	}
	return sources, nil
}

// keepFlushed writes each line at once, and many lines in one call when they come fast.
func (l *listening) keepFlushed(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-l.dirty:
			l.mutex.Lock()
			err = l.out.Flush()
			l.mutex.Unlock()
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

// print reports whether the line was still wanted.
func (l *listening) print(line string, counts bool) (printed bool, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.done {
		return false, errHeardEnough
	}
	select {
	case l.dirty <- struct{}{}:
	default:
	}
	if _, err = l.out.WriteString(line + "\n"); counts && l.left > 0 {
		if l.left--; l.left == 0 {
			l.done, err = true, cmp.Or(err, errHeardEnough)
		}
	}
	return true, err
}

func (l *listening) printMessage(source string, m *client.Message) error {
	if m.Missed {
		if *l.asJSON {
			_, err := l.print(printableJSON(missedJSON{source, m.Dropped}, ""), false)
			return err
		}
		amount := "may have missed"
		if m.Dropped > 0 {
			amount = fmt.Sprint("missed ", m.Dropped)
		}
		fmt.Fprintln(os.Stderr, "weft:", amount, "messages to", printable(source))
		return nil
	}
	var line string
	if *l.asJSON {
		line = printableJSON(messageJSON{m.To.Kind.String(), m.To.Name, senderJSON(m.From), m.Tenant, m.User, newPayloadJSON(m.Data), m.WantsReply()}, "")
	} else if line = printable(strings.TrimSuffix(string(m.Data), "\n")); l.labels {
		line = printable(source) + ": " + line
	}
	printed, err := l.print(line, true)
	// These fail only if the sender has stopped waiting.
	if m.WantsReply() && l.replies && printed {
		_ = m.Reply([]byte(l.reply))
	} else if m.WantsReply() {
		_ = m.Decline()
	}
	return err
}

func (l *listening) printEvents(ctx context.Context, w *client.Watch) error {
	for {
		event, err := w.Next(ctx)
		if err != nil {
			return err
		}
		row := eventJSON{Event: event.Kind.String(), Member: event.Member}
		lines := []string{describeMember(row.Event, event.Member)}
		if event.Kind == protocol.EventSnapshot {
			row.Members = append([]client.Member{}, w.Members()...)
			lines[0] = fmt.Sprintf("snapshot of %d", len(row.Members))
			for _, member := range row.Members {
				lines = append(lines, describeMember(" ", member))
			}
		}
		if *l.asJSON {
			lines = []string{printableJSON(row, "")}
		}
		if _, err := l.print(strings.Join(lines, "\n"), true); err != nil {
			return err
		}
	}
}

func describeMember(event string, m client.Member) string {
	if m.Drained {
		m.State += ", drained"
	}
	return printable(fmt.Sprintf("%s %s %s (%s)", event, m.Kind, m.Name, m.State))
}
