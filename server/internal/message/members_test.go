package message_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/message"
)

var shortLease = client.WithTTL(3 * time.Second)

func TestLeavingIsAStopAndLosingTheLeaseAFailure(t *testing.T) {
	s := start(t)
	s.join(s.dial(), client.Member{Name: "first"})
	w := s.watch(s.dial())
	equal(t, names(w.Members()), "[first]")

	closing, dying := s.dial(), s.dial(shortLease)
	leaving := s.join(closing, client.Member{Name: "leaves"})
	s.join(closing, client.Member{Name: "closes"})
	s.join(dying, client.Member{Name: "dies"})
	check(t, leaving.Update(client.Member{Name: "leaves", State: "busy"}))
	check(t, leaving.Leave(s.ctx))
	check(t, closing.Close())
	dying.cut()
	s.expect(w, "start leaves", "start closes", "start dies", "change leaves", "stop leaves", "stop closes", "failure dies")
	equal(t, names(w.Members()), "[first]")

	dying.mend()
	s.expect(w, "start dies") // under a new lease
}

func TestAnInstanceListsItsWorkers(t *testing.T) {
	s := start(t)
	w, controller := s.watch(s.dial()), s.admin(shortLease)
	worker := func(name, state string) client.Member { return client.Member{Name: "a/" + name, State: state} }
	a := s.join(controller, instance("a", worker("1", "running"), worker("2", "running"), worker("3", "starting")))
	s.expect(w, "start a", "start a/1", "start a/2", "start a/3")
	check(t, a.Update(instance("a", worker("2", protocol.StateFailed), worker("3", "running"), worker("4", "running"))))
	s.expect(w, "failure a/2", "change a/3", "start a/4", "stop a/1")
	equal(t, w.Members()[1].Instance, "a")

	fails(t, errOf(controller.Send(s.ctx, client.ToMember("a/3"), nil)), "has no inbox", client.ErrDidNotRun)
	connected := client.Member{Kind: protocol.KindWorker, Name: "a/3", Instance: "a"}
	fails(t, errOf(s.dial().Join(s.ctx, connected, client.JoinOptions{})), "scope instance", client.ErrForbidden)
	inbox := s.join(s.admin(), connected).Inbox()
	testenv.Must(controller.Send(s.ctx, client.ToMember("a/3"), []byte("hello")))
	equal(t, s.receive(inbox, "hello").From.Member, "a")

	controller.cut()
	s.expect(w, "failure a/3", "failure a/4", "failure a")
}

func TestARestartShowsTheWholeSystemAndKeepsNames(t *testing.T) {
	s := start(t)
	slow, dying, leaving := s.admin(client.WithLabel("the first")), s.admin(client.WithTTL(4*time.Second)), s.admin()
	a := s.join(slow, instance("a", client.Member{Name: "a/1"}))
	s.join(dying, instance("b"))
	c := s.join(leaving, instance("c"))
	other := s.admin()
	w := s.watch(other)
	fails(t, errOf(other.Join(s.ctx, instance("a"), client.JoinOptions{})), "the first", client.ErrConflict)

	slow.cut()
	dying.cut()
	leaving.cut()
	s.restart()
	var seen []string
	next := func(want string) {
		t.Helper()
		for !slices.Contains(seen, want) {
			event := testenv.Must(w.Next(s.ctx))
			seen = append(seen, strings.TrimSpace(fmt.Sprint(event.Kind, " ", event.Member.Name)))
		}
	}
	next("snapshot")
	if list := names(w.Members()); list != "[a a/1 b c]" && list != "[a a/1 c]" {
		t.Fatalf("the snapshot has %s", list)
	}
	fails(t, errOf(other.Join(s.ctx, instance("a"), client.JoinOptions{})), "the first", client.ErrConflict)
	next("failure b")
	equal(t, len(testenv.Must(other.Logon(s.ctx, "")).Instances), 2)

	// What happened while they were cut off is told when they are back.
	check(t, a.Update(instance("a", client.Member{Name: "a/1", State: protocol.StateFailed})))
	check(t, a.Update(instance("a")))
	c.Inbox().Close()
	slow.mend()
	next("failure a/1")
	leaving.mend()
	next("stop c")
	equal(t, len(seen), 4)
}

func TestAWatchThatWasAwayCatchesUp(t *testing.T) {
	s := start(t)
	watcher, dying, living := s.dial(), s.dial(shortLease), s.dial()
	s.join(dying, client.Member{Name: "dies"})
	leaves, changes := s.join(living, client.Member{Name: "leaves"}), s.join(living, client.Member{Name: "changes"})
	w, witness := s.watch(watcher), s.watch(living)
	watcher.cut()
	dying.cut()
	s.expect(witness, "failure dies")
	check(t, changes.Update(client.Member{Name: "changes", State: "busy"}))
	check(t, leaves.Leave(s.ctx))
	s.join(living, client.Member{Name: "leaves"})
	watcher.mend()
	s.expect(w, "stop leaves", "failure dies", "change changes", "start leaves", "snapshot")
}

func TestAWatchThatFallsBehindGetsAnotherSnapshot(t *testing.T) {
	s := start(t, func(o *central.Options) { o.MessageLimits = message.Limits{Backlog: 1 << 20} })
	p := s.dial()
	m, w := s.join(p, client.Member{Name: "m"}), s.watch(s.dial())
	const updates = 100
	for i := range updates {
		check(t, m.Update(client.Member{Name: "m", State: fmt.Sprint(i), Details: strings.Repeat("x", 50<<10)}))
	}
	check(t, p.Flush(s.ctx))
	events := 0
	for testenv.Must(w.Next(s.ctx)).Kind != protocol.EventSnapshot {
		events++
	}
	if equal(t, w.Members()[0].State, fmt.Sprint(updates-1)); events >= updates {
		t.Fatalf("all %d events were kept", events)
	}
}

func TestLoadsComeTogetherAndOnlyToThoseWhoAsk(t *testing.T) {
	s := start(t)
	p := s.admin()
	members := []*client.Membership{s.join(p, instance("a")), s.join(p, instance("b"))}
	plain, loads := s.watch(p), testenv.Must(p.Watch(s.ctx, client.WatchOptions{Loads: true}))
	s.expect(loads, "snapshot")
	for load := range uint32(500) {
		described := instance(members[load%2].Name())
		described.Load = load
		check(t, members[load%2].Update(described))
	}
	events := 0
	for ; loads.Members()[0].Load != 498 || loads.Members()[1].Load != 499; events++ {
		s.expect(loads, "loads")
	}
	if events > int(testenv.Patience/time.Second) {
		t.Fatalf("500 reports made %d events", events)
	}
	check(t, members[0].Leave(s.ctx))
	s.expect(plain, "stop a")
}

func TestAMemberThatLostItsNameIsTold(t *testing.T) {
	s := start(t)
	first, second := s.admin(), s.admin(client.WithLabel("the second"))
	m := s.join(first, instance("a"))
	equal(t, s.FailAbsent("a"), false)
	first.cut()
	testenv.Eventually(t, "the member to be absent", func() bool { return s.FailAbsent("a") })
	s.join(second, instance("a"))
	first.mend()
	<-m.Done()
	fails(t, m.Err(), "the second", client.ErrConflict)
}

func TestBadMembersAreRefused(t *testing.T) {
	s := start(t)
	p := s.dial()
	for part, member := range map[string]client.Member{
		"cannot be empty": {},
		"unprintable":     {Name: "a\x1b[2J"},
		"slash":           {Name: "a/1"},
		"not \"king\"":    {Name: "a", Kind: "king"},
		"twice":           instance("a", client.Member{Name: "a/1"}, client.Member{Name: "a/1"}),
		"does not fit":    instance("a", client.Member{Name: "b/1"}),
	} {
		fails(t, errOf(p.Join(s.ctx, member, client.JoinOptions{})), part, client.ErrInvalid)
	}
	large := client.Member{Name: "a", Details: strings.Repeat("x", protocol.MaxMemberBytes)}
	fails(t, errOf(p.Join(s.ctx, large, client.JoinOptions{})), "member bytes", client.ErrLimit)
	fails(t, errOf(p.Join(s.ctx, instance("a"), client.JoinOptions{})), "scope instance", client.ErrForbidden)
	fails(t, s.join(p, client.Member{Name: "a"}).Update(client.Member{Name: "b"}), "cannot change", client.ErrInvalid)
}

func TestCentralServicesServePushAndCall(t *testing.T) {
	s := start(t)
	s.Push("colour", []byte("red"))
	s.Serve("test.relay", protocol.MayAdminister, func(ctx context.Context, name []byte) ([]byte, error) {
		return s.CallMember(ctx, string(name), "who", nil)
	})
	var functions client.Functions
	functions.Register("who", func(ctx context.Context, _ []byte) ([]byte, error) { return []byte(client.CallerOf(ctx).Token), nil })
	colours, admin, user := make(chan string, 2), s.admin(), s.dial()
	testenv.Must(admin.Join(s.ctx, instance("alpha"), client.JoinOptions{Functions: &functions, Pushed: func(name string, data []byte) {
		if name == "colour" {
			colours <- string(data)
		}
	}}))
	equal(t, <-colours, "red")
	s.Push("colour", []byte("green"))
	equal(t, <-colours, "green")

	equal(t, string(testenv.Must(admin.Central().Call(s.ctx, "test.relay", []byte("alpha")))), "admin")
	fails(t, errOf(admin.Central().Call(s.ctx, "test.relay", []byte("alpah"))), "did you mean alpha", client.ErrCallUnknown, client.ErrDidNotRun)
	fails(t, errOf(admin.Central().Call(s.ctx, "test.rely", nil)), "did you mean test.relay", client.ErrCallUnknown)
	fails(t, errOf(user.Central().Call(s.ctx, "test.relay", nil)), "scope admin", client.ErrCallForbidden, client.ErrDidNotRun)
	fails(t, errOf(user.Member("alpha").Call(s.ctx, "who", nil)), "scope admin", client.ErrCallForbidden)
}

func TestLogonOffersTheBestFirstAndSpreadsAmongEquals(t *testing.T) {
	s := start(t, func(o *central.Options) { o.System = "PRD" })
	admin, user := s.admin(), s.dial()
	busy, drained, starting := instance("busy"), instance("drained"), instance("starting")
	busy.Load, drained.Drained, starting.State = 900, true, "starting"
	for _, member := range []client.Member{instance("a"), instance("b"), busy, drained, starting} {
		s.join(admin, member)
	}
	first, second := testenv.Must(user.Logon(s.ctx, "")), testenv.Must(user.Logon(s.ctx, "PUBLIC"))
	equal(t, names(first.Instances)+names(second.Instances), "[a b busy][b a busy]")
	equal(t, fmt.Sprint(first.System, first.Instances[0].Functions, first.Instances[0].FunctionAddress), "PRD[shop.echo]a:3300")
}

func TestGroupsChangeAndLast(t *testing.T) {
	s := start(t)
	admin, user := s.admin(), s.dial()
	s.join(admin, instance("alpha"))
	s.join(admin, instance("beta"))
	change := func(action protocol.GroupAction, group string, instances ...string) error {
		return errOf(admin.ChangeGroup(s.ctx, protocol.GroupChange{Action: action, Group: group, Instances: instances}))
	}
	check(t, change(protocol.GroupAdd, "BATCH", "alpha", "beta"))
	check(t, change(protocol.GroupRemove, "BATCH", "beta"))
	check(t, change(protocol.GroupRemove, "PUBLIC", "alpha"))
	check(t, change(protocol.GroupSet, "EMPTY"))
	testenv.Must(admin.ChangeGroup(s.ctx, protocol.GroupChange{Action: protocol.GroupAdd, Group: "BATCH", Instances: []string{"later"}, Force: true}))
	fails(t, change(protocol.GroupAdd, "BATCH", "betta"), "did you mean beta", client.ErrCallUnknown, client.ErrDidNotRun)
	fails(t, change(protocol.GroupRemove, "BATCH", "alpah"), "did you mean alpha", client.ErrCallUnknown)
	fails(t, change(protocol.GroupDelete, "BATSH"), "did you mean BATCH", client.ErrCallUnknown)
	fails(t, change(protocol.GroupSet, "two words"), "space", client.ErrCallBadInput)
	fails(t, errOf(user.Logon(s.ctx, "PUBLIK")), "did you mean PUBLIC", client.ErrCallUnknown, client.ErrDidNotRun)
	fails(t, errOf(user.ChangeGroup(s.ctx, protocol.GroupChange{Action: protocol.GroupDelete, Group: "BATCH"})), "scope admin", client.ErrCallForbidden)

	s.restart()
	admin = s.admin()
	equal(t, fmt.Sprint(testenv.Must(admin.Groups(s.ctx))), "[{BATCH false [alpha later] [alpha]} {EMPTY false [] []} {PUBLIC false [beta] [beta]}]")
	equal(t, names(testenv.Must(admin.Logon(s.ctx, "BATCH")).Instances), "[alpha]")
	check(t, change(protocol.GroupDelete, "PUBLIC"))
	check(t, change(protocol.GroupDelete, "EMPTY"))
	equal(t, fmt.Sprint(testenv.Must(admin.Groups(s.ctx))[1:]), "[{PUBLIC true [alpha beta] [alpha beta]}]")
}
