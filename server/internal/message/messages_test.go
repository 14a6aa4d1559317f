package message_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/message"
)

var errEnough = errors.New("enough")

func TestEachAddressReachesItsReceivers(t *testing.T) {
	s := start(t)
	admin, sender := s.admin(), s.dial()
	a, b := s.join(admin, instance("a")).Inbox(), s.join(admin, instance("b")).Inbox()
	worker := s.join(admin, client.Member{Kind: protocol.KindWorker, Name: "a/1", Instance: "a"}).Inbox()
	outsider, topic := s.join(sender, client.Member{Name: "outsider"}).Inbox(), testenv.Must(admin.Subscribe(s.ctx, "news"))
	testenv.Must(admin.ChangeGroup(s.ctx, protocol.GroupChange{Action: protocol.GroupSet, Group: "A", Instances: []string{"a"}}))
	for to, want := range map[client.Address][]*client.Subscription{
		client.ToMember("b"): {b}, client.ToGroup("A"): {a, worker}, client.ToGroup("PUBLIC"): {a, b, worker},
		client.ToAll(): {a, b, worker, outsider}, client.ToTopic("news"): {topic}, client.ToTopic("silence"): {},
	} {
		equal(t, testenv.Must(sender.Send(client.WithUser(s.ctx, "100", "ada"), to, []byte(to.String()))), len(want))
		for _, inbox := range want {
			m := s.receive(inbox, to.String())
			equal(t, fmt.Sprint(m.To, m.From, client.CallerOf(m.Context())), fmt.Sprint(to, " {client outsider} {client 100 ada}"))
		}
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	s := start(t)
	p := s.dial()
	inbox := s.join(p, client.Member{Name: "printer"}).Inbox()
	fails(t, errOf(p.Send(s.ctx, client.ToMember("printre"), nil)), "did you mean printer", client.ErrCallUnknown, client.ErrDidNotRun)
	fails(t, errOf(p.Send(s.ctx, client.ToGroup("PUBLIK"), nil)), "did you mean PUBLIC", client.ErrCallUnknown)
	fails(t, errOf(p.Send(s.ctx, client.Address{}, nil)), "names no", client.ErrCallBadInput)
	fails(t, p.Publish(s.ctx, "two words", nil), "space", client.ErrCallBadInput)
	fails(t, p.Publish(s.ctx, "t", make([]byte, client.MaxMessage+1)), "limit", client.ErrCallTooLarge, client.ErrDidNotRun)
	fails(t, errOf(p.Subscribe(s.ctx, "")), "empty", client.ErrInvalid)
	testenv.Must(p.Subscribe(s.ctx, "orders"))
	fails(t, errOf(p.Request(s.ctx, client.ToTopic("order"), nil)), "did you mean orders", client.ErrDidNotRun)

	check(t, p.Post(s.ctx, client.ToMember("nobody"), nil))
	check(t, p.Post(s.ctx, client.ToMember("printer"), []byte("after")))
	fails(t, p.Flush(s.ctx), "nobody", client.ErrCallUnknown)
	check(t, p.Flush(s.ctx))
	s.receive(inbox, "after")
}

func TestEverySizeArrivesWhole(t *testing.T) {
	for _, secured := range []bool{false, true} {
		s := open(t, func(o *central.Options) { o.AlwaysTLS = secured })
		sender, topic := s.dial(), testenv.Must(s.dial().Subscribe(s.ctx, "t"))
		var sent [][]byte
		for i, size := range []int{0, 1, 127, 128, 2047, 2048, 254 << 10, 0, 256 << 10, client.MaxMessage, 5} {
			sent = append(sent, bytes.Repeat([]byte{byte(i)}, size))
			check(t, sender.Publish(s.ctx, "t", sent[i]))
		}
		check(t, sender.Close()) // which loses nothing
		for _, want := range sent {
			if got := testenv.Must(topic.Next(s.ctx)); got.Missed || !bytes.Equal(got.Data, want) {
				t.Fatalf("got %d bytes, want %d", len(got.Data), len(want))
			}
		}
	}
}

func numbered(sender, number, size int) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte{byte(sender)}, uint32(number)), make([]byte, size)...)
}

func numberOf(m *client.Message) (sender, number int) {
	return int(m.Data[0]), int(binary.LittleEndian.Uint32(m.Data[1:]))
}

func TestABurstArrivesInOrderForEachSender(t *testing.T) {
	const senders, each = 3, 10_000
	s := start(t)
	var running sync.WaitGroup
	defer running.Wait()
	for i := range 3 {
		topic := testenv.Must(s.dial().Subscribe(s.ctx, "t"))
		running.Go(func() {
			var next [senders]int
			var err error
			left := senders * each
			handle := func(m *client.Message) error {
				if m.Missed {
					return errors.New("messages were missed")
				}
				sender, number := numberOf(m)
				if number != next[sender] {
					return fmt.Errorf("got %d of sender %d, want %d", number, sender, next[sender])
				}
				next[sender]++
				if left--; left%1000 == 0 {
					return errEnough // Each must resume in the middle of a frame
				}
				return nil
			}
			for left > 0 && (err == nil || errors.Is(err, errEnough)) {
				var m client.Message
				if i > 0 {
					err = topic.Each(s.ctx, handle)
				} else if m, err = topic.Next(s.ctx); err == nil {
					err = handle(&m)
				}
			}
			if left > 0 {
				t.Error(err)
			}
		})
	}
	for sender := range senders {
		p := s.dial()
		running.Go(func() {
			for number := range each {
				if err := p.Publish(s.ctx, "t", numbered(sender, number, number%300)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
}

func TestASubscriberThatStopsStallsNobodyAndLearnsWhatItMissed(t *testing.T) {
	s := start(t, func(o *central.Options) { o.MessageLimits = message.Limits{Backlog: 2 << 20} })
	sender, both := s.dial(), s.dial()
	stopped, reading := testenv.Must(both.Subscribe(s.ctx, "t")), testenv.Must(both.Subscribe(s.ctx, "t"))
	const count = 1000
	for i := range count {
		check(t, sender.Publish(s.ctx, "t", numbered(0, i, 16<<10)))
		_, number := numberOf(new(testenv.Must(reading.Next(s.ctx))))
		equal(t, number, i)
	}
	notices := 0
	for next := 0; next < count; {
		if m := testenv.Must(stopped.Next(s.ctx)); m.Missed {
			next, notices = next+m.Dropped, notices+1
		} else {
			_, number := numberOf(&m)
			equal(t, number, next)
			next++
		}
	}
	equal(t, notices, 1)
}

func TestASubscriberThatWasDisconnectedIsTold(t *testing.T) {
	s := start(t)
	sender, receiver := s.dial(), s.dial()
	topic := testenv.Must(receiver.Subscribe(s.ctx, "t"))
	testenv.Must(sender.Send(s.ctx, client.ToTopic("t"), []byte("before")))
	check(t, receiver.Flush(s.ctx))
	receiver.cut()
	testenv.Must(sender.Send(s.ctx, client.ToTopic("t"), []byte("during")))
	receiver.mend()
	s.receive(topic, "before")
	s.receive(topic, "(missed)")
	testenv.Must(sender.Send(s.ctx, client.ToTopic("t"), []byte("after")))
	s.receive(topic, "after")

	s.restart()
	s.receive(topic, "(missed)")
	testenv.Must(receiver.Send(s.ctx, client.ToTopic("t"), []byte("restarted")))
	s.receive(topic, "restarted")
	receiver.Close()
	fails(t, errOf(topic.Next(s.ctx)), "", client.ErrClosed)
	fails(t, receiver.Publish(s.ctx, "t", nil), "closed", client.ErrDidNotRun)
}

func TestAnUnreadSubscriptionDoesNotGrowWithEachConnection(t *testing.T) {
	s := start(t)
	p := s.dial()
	unread, witness := testenv.Must(p.Subscribe(s.ctx, "t")), testenv.Must(p.Subscribe(s.ctx, "other"))
	for range 3 {
		testenv.Must(p.Send(s.ctx, client.ToTopic("t"), make([]byte, client.MaxMessage)))
		p.cut()
		p.mend()
		s.receive(witness, "(missed)")
	}
	if m := testenv.Must(unread.Next(s.ctx)); !m.Missed {
		t.Fatal("the oldest message was kept")
	}
}

func TestSendingWithoutCentralServicesFailsAndFlushOwnsUp(t *testing.T) {
	s := start(t)
	p := s.dial(client.WithPatience(1500 * time.Millisecond))
	check(t, p.Publish(s.ctx, "t", nil))
	s.stop()
	testenv.Eventually(t, "posts to fail", func() bool { return p.Publish(s.ctx, "t", nil) != nil })
	fails(t, errOf(p.Send(s.ctx, client.ToAll(), nil)), "cannot be reached", client.ErrCallUnavailable, client.ErrDidNotRun)
	fails(t, errOf(p.Subscribe(s.ctx, "t")), "cannot be reached", client.ErrUnavailable)
	fails(t, p.Flush(s.ctx), "lost", client.ErrMayHaveRun)
}

type outcome struct {
	data []byte
	err  error
}

func background(do func() ([]byte, error)) <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		data, err := do()
		result <- outcome{data, err}
	}()
	return result
}

func TestARequestTellsWhatBecameOfIt(t *testing.T) {
	s := start(t)
	sender, receiver := s.dial(), s.dial()
	inbox := s.join(receiver, client.Member{Name: "m"}).Inbox()
	ask := func(ctx context.Context) (client.Message, <-chan outcome) {
		check(t, sender.Post(s.ctx, client.ToMember("m"), []byte("earlier")))
		result := background(func() ([]byte, error) { return sender.Request(ctx, client.ToMember("m"), []byte("?")) })
		equal(t, new(s.receive(inbox, "earlier")).WantsReply(), false)
		return s.receive(inbox, "?"), result
	}
	m, result := ask(client.WithUser(s.ctx, "100", "ada"))
	_, hasDeadline := m.Context().Deadline()
	equal(t, fmt.Sprint(hasDeadline, client.CallerOf(m.Context())), "true {client 100 ada}")
	check(t, m.Reply([]byte("!")))
	equal(t, string((<-result).data), "!")
	fails(t, m.Reply(nil), "has had its reply")

	m, result = ask(s.ctx)
	check(t, m.Fail(errors.New("out of paper")))
	fails(t, (<-result).err, "out of paper", client.ErrMayHaveRun, client.ErrCallFailed)

	m, result = ask(s.ctx)
	check(t, m.Decline())
	fails(t, (<-result).err, "declined", client.ErrDidNotRun)

	m, result = ask(s.ctx)
	fails(t, m.Reply(make([]byte, client.MaxMessage+1)), "limit", client.ErrCallTooLarge)
	fails(t, (<-result).err, "limit", client.ErrMayHaveRun, client.ErrCallTooLarge)

	ctx, cancel := context.WithCancel(s.ctx)
	m, result = ask(ctx)
	cancel()
	fails(t, (<-result).err, "", client.ErrMayHaveRun, context.Canceled)
	<-m.Context().Done()
	fails(t, m.Reply(nil), "", context.Canceled)

	m, result = ask(s.ctx)
	receiver.cut()
	fails(t, (<-result).err, "connection to m was lost", client.ErrMayHaveRun, client.ErrCallLost)
	<-m.Context().Done()

	// A request to a member that is connecting again waits for it, and the lost one is not sent again.
	result = background(func() ([]byte, error) { return sender.Request(s.ctx, client.ToMember("m"), []byte("again")) })
	receiver.mend()
	s.receive(inbox, "(missed)")
	m = s.receive(inbox, "again")
	s.restart()
	fails(t, (<-result).err, "", client.ErrMayHaveRun, client.ErrCallLost)
}

func TestARequestToManyGetsTheFirstReplyOrAllAnswers(t *testing.T) {
	s := start(t)
	p, absent := s.dial(), s.dial()
	a, b := s.join(p, client.Member{Name: "a"}).Inbox(), s.join(p, client.Member{Name: "b"}).Inbox()
	result := background(func() ([]byte, error) { return p.Request(s.ctx, client.ToAll(), []byte("?")) })
	first, second := s.receive(a, "?"), s.receive(b, "?")
	check(t, first.Reply([]byte("a")))
	equal(t, string((<-result).data), "a")
	<-second.Context().Done()

	s.join(absent, client.Member{Name: "absent"})
	absent.cut()
	result = background(func() ([]byte, error) {
		answers, err := p.RequestAll(s.ctx, client.ToAll(), []byte("?"))
		var lines []string
		for _, answer := range answers {
			lines = append(lines, fmt.Sprintf("%s:%s:%v", answer.From.Member, answer.Data, answer.Err != nil))
		}
		slices.Sort(lines)
		return fmt.Append(nil, lines), err
	})
	check(t, new(s.receive(a, "?")).Reply([]byte("yes")))
	b.Close() // with the request unread
	got := <-result
	check(t, got.err)
	equal(t, string(got.data), "[a:yes:false absent::true b::true]")
}

func TestFlushSaysDidNotRunOnlyIfNoPostArrived(t *testing.T) {
	s := start(t)
	p, nobody := s.dial(), client.ToMember("nobody")
	check(t, p.Publish(s.ctx, "t", nil))
	check(t, p.Post(s.ctx, nobody, nil))
	fails(t, p.Flush(s.ctx), "nobody", client.ErrMayHaveRun, client.ErrCallUnknown)
	check(t, p.Post(s.ctx, nobody, nil))
	fails(t, p.Flush(s.ctx), "nobody", client.ErrDidNotRun)

	topic := testenv.Must(p.Subscribe(s.ctx, "t"))
	check(t, p.Post(s.ctx, nobody, nil))
	check(t, p.Publish(s.ctx, "t", []byte("unconfirmed")))
	s.receive(topic, "unconfirmed")
	s.restart()
	s.receive(topic, "(missed)")
	fails(t, p.Flush(s.ctx), "lost", client.ErrMayHaveRun, client.ErrCallLost)
}

func TestASenderGoesByAMemberThatItStillIs(t *testing.T) {
	s := start(t)
	p := s.dial()
	one, two := s.join(p, client.Member{Name: "one"}), s.join(p, client.Member{Name: "two"})
	check(t, one.Leave(s.ctx))
	testenv.Must(p.Send(s.ctx, client.ToAll(), []byte("x")))
	equal(t, s.receive(two.Inbox(), "x").From.Member, "two")
}
