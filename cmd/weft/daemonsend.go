package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server"
)

// withMessage makes the action take a message from its flags and from the arguments after the first.
// All of it is read before the connection is made, so that a slow stdin does not count against --timeout.
func (a *daemonAction) withMessage(do func(ctx context.Context, m *client.Daemons, target string, message pcp.Message) error) *cobra.Command {
	flags := a.Flags()
	body := flags.String("body", "", "the `text` of the body")
	bodyFile := flags.String("body-file", "", "take the body from this `file`, or from stdin if it is -; it is binary unless it is UTF-8")
	flags.StringVar(&a.tenant, "tenant", "", "`name` of the tenant that the daemon is told")
	flags.StringVar(&a.user, "user", "", "`name` of the user that the daemon is told")
	flags.StringVar(&a.key, "key", "", "an idempotency `key`: for ten minutes, the same command with it takes no second effect")
	a.MarkFlagsMutuallyExclusive("body", "body-file")
	a.RunE = func(_ *cobra.Command, args []string) (err error) {
		message := pcp.Message{Body: []byte(*body)}
		for _, field := range args[1:] {
			name, value, found := strings.Cut(field, "=")
			if !found {
				return fmt.Errorf("%.80q is not FIELD=VALUE; give a body with --body", field)
			}
			message.Fields = append(message.Fields, pcp.Field{Name: name, Value: value})
		}
		if flags.Changed("body-file") {
			if message.Body, err = readDaemonBody(*bodyFile); err != nil {
				return fmt.Errorf("--body-file: %w", err)
			}
		}
		message.Binary = !utf8.Valid(message.Body)
		if err := message.Check(); err != nil {
			return err
		}
		return a.withManager(func(ctx context.Context, m *client.Daemons) error { return do(ctx, m, args[0], message) })
	}
	return a.Command
}

func readDaemonBody(path string) (body []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	if body, err = io.ReadAll(io.LimitReader(file, protocol.MaxDaemonMessage+1)); len(body) > protocol.MaxDaemonMessage {
		return nil, fmt.Errorf("the body exceeds a message's limit of %d bytes", protocol.MaxDaemonMessage)
	}
	return body, err
}

func startDaemonCommand() *cobra.Command {
	a := newDaemonAction("start CLASS [FIELD=VALUE...]", "Start a daemon with these parameters, and print its ID", anyNumber, protocol.MayCall)
	name := a.Flags().String("name", "", "a `name` that no other daemon of the class has")
	attach := a.Flags().Bool("attach", false, "if a daemon has that name, print its ID instead of failing")
	asJSON := addJSONFlag(a.Command)
	return a.withMessage(func(ctx context.Context, m *client.Daemons, class string, params pcp.Message) error {
		if *attach && *name == "" {
			return errors.New("--attach needs --name")
		}
		d, err := m.Start(ctx, class, client.DaemonOptions{Name: *name, Params: params})
		switch {
		case d == nil || err != nil && !*attach:
			return err
		case *asJSON:
			return printJSON(map[string]string{"id": d.ID()})
		}
		_, err = fmt.Println(printable(d.ID()))
		return err
	})
}

func sendDaemonCommand() *cobra.Command {
	a := newDaemonAction("send ID [FIELD=VALUE...]", "Send a daemon a message, and return once that is durable", anyNumber, protocol.MayCall)
	a.Example = "  weft daemon send counter/visits add=5\n  weft daemon send printer/hall --reply copies=2 --body-file job.pdf"
	wantsReply := a.Flags().Bool("reply", false, "wait until the daemon has handled it, and print the reply")
	asJSON := addJSONFlag(a.Command)
	return a.withMessage(func(ctx context.Context, m *client.Daemons, address string, message pcp.Message) error {
		if !*wantsReply {
			id, err := m.Daemon(address).Send(ctx, message)
			if err != nil || !*asJSON {
				return err
			}
			return printJSON(map[string]string{"message_id": id})
		}
		reply, err := m.Daemon(address).Ask(ctx, message)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(server.NewDaemonMessage(reply))
		}
		for _, line := range messageLines(reply) {
			if _, err := fmt.Println(line); err != nil {
				return err
			}
		}
		return nil
	})
}

// messageLines are printable: FIELD=VALUE for each field, and after an empty line the body.
func messageLines(m pcp.Message) (lines []string) {
	for _, field := range m.Fields {
		lines = append(lines, printable(field.Name+"="+field.Value))
	}
	if len(m.Body) == 0 {
		return lines
	} else if lines != nil {
		lines = append(lines, "")
	}
	if m.Binary {
		return append(lines, fmt.Sprintf("(%d binary bytes, which --json shows)", len(m.Body)))
	}
	return append(lines, textLines(string(m.Body))...)
}

func textLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(printableLines(strings.TrimSuffix(text, "\n")), "\n")
}
