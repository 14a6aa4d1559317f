package interfacesuite

import (
	"bytes"
	"context"
	"strconv"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

const echoTopic = "echo"

func messageOperations() []operation {
	request := func(s *system, size int) step { return requesting(s.client.Request, size) }
	return []operation{
		{unit: "bytes", sizes: [...]int{64, 100_003, 1_000_030}, grow: atFirst(answerRequests), jobs: []job{
			viaClient("Request a reply", request),
			viaApp("Request a reply", func(size int) step { return requesting(app.Request, size) }),
			viaCLI("Request a reply", func(s *system, size int) step { return s.weft(make([]byte, size), "send", "--reply", echoTopic) }),
		}},
		{unit: "lines", sizes: [...]int{1, 1000, 10_000}, jobs: []job{
			viaCLI("Send", func(s *system, size int) step {
				return s.weft(bytes.Repeat([]byte("price changed\n"), size), "send", "--lines", "prices")
			}),
		}},
		{unit: "subscribers", sizes: [...]int{1, 300, 3000}, jobs: []job{
			viaClient("Subscribe, send and receive", func(s *system, size int) step {
				return func(ctx context.Context) error { return subscribeAndReceive(ctx, s.client, size) }
			}),
		}},
		{unit: "topics", sizes: [...]int{1, 400, 4000}, grow: adding(16, func(ctx context.Context, s *system, n int) error {
			return outcome(s.client.Subscribe(ctx, text(40)+strconv.Itoa(n)))
		}), jobs: []job{
			viaClient("Subscribe, send and receive", func(s *system, _ int) step {
				return func(ctx context.Context) error { return subscribeAndReceive(ctx, s.client, 1) }
			}),
		}},
		{unit: "members", sizes: [...]int{1, 100, 1000}, grow: adding(8, func(ctx context.Context, s *system, n int) error {
			return outcome(s.join(ctx, "member"+strconv.Itoa(n), func(c *client.Client) { s.kept <- c }))
		}), jobs: []job{
			viaClient("List members", func(s *system, size int) step {
				return func(ctx context.Context) error {
					members, err := s.client.Members(ctx)
					if err != nil {
						return err
					}
					return atLeast(len(members), size, "members")
				}
			}),
			viaClient("Connect, join and close", func(s *system, _ int) step {
				return func(ctx context.Context) error {
					var opened *client.Client
					if _, err := s.join(ctx, "visitor", func(c *client.Client) { opened = c }); err != nil {
						return err
					}
					return opened.Close()
				}
			}),
			running("Send to all", "send --all hello"), running("List instances", "instances"),
		}},
	}
}

func requesting(request func(context.Context, client.Address, []byte) ([]byte, error), size int) step {
	data := make([]byte, size)
	return func(ctx context.Context) error { return whole(size)(request(ctx, client.ToTopic(echoTopic), data)) }
}

func answerRequests(ctx context.Context, s *system) error {
	requests, err := s.client.Subscribe(ctx, echoTopic)
	if err == nil {
		go func() { _ = requests.Each(ctx, func(m *client.Message) error { return m.Reply(m.Data) }) }() // until the client closes
	}
	return err
}

func subscribeAndReceive(ctx context.Context, c *client.Client, subscribers int) (err error) {
	all := make([]*client.Subscription, subscribers)
	for i := range all {
		if all[i], err = c.Subscribe(ctx, "news"); err != nil {
			return err
		}
		defer all[i].Close()
	}
	err = c.Publish(ctx, "news", []byte("hello"))
	for i := 0; i < len(all) && err == nil; i++ {
		_, err = all[i].Next(ctx)
	}
	return err
}

// join makes a member with a client of its own, which it gives to keep.
func (s *system) join(ctx context.Context, name string, keep func(*client.Client)) (*client.Membership, error) {
	c, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	keep(c)
	return c.Join(ctx, client.Member{Name: name}, client.JoinOptions{Inbox: true})
}
