package schedule

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
)

type instance struct {
	*Scheduler
	t    *testing.T
	now  time.Duration
	plan *Plan
}

func newInstance(t *testing.T, apps ...Application) *instance {
	in := &instance{t: t}
	in.Scheduler = New(Options{Length: 10, Wait: time.Minute, Now: func() time.Duration { return in.now }, Report: func(string, admission.Event) {}})
	in.Direct(apps, nil)
	return in.replan()
}

func (in *instance) replan() *instance {
	in.plan = in.Plan()
	in.plan.Open()
	return in
}

func (in *instance) start(id int, app, functions string, queues ...Declaration) {
	in.t.Helper()
	testenv.Check(in.t, in.Add(Worker{ID: id, App: app, Slots: 100, Functions: strings.Fields(functions), Queues: queues}))
	in.replan()
}

func (in *instance) crash(id int) {
	in.Withdraw(id)
	in.replan()
}

// place takes a path or a function.
func (in *instance) place(work string, turn uint32) (*Place, error) {
	if work[0] == '/' {
		return in.plan.Request(nil, []byte(work), []byte("h"), turn)
	}
	return in.plan.Call([]byte(work), turn)
}

// shares returns how many of 1,000 requests each worker gets, if they are every stride-th of all.
func (in *instance) shares(work string, stride uint32) map[int]int {
	shares := map[int]int{}
	for turn := range uint32(1000) {
		slot := testenv.Must(in.place(work, turn*stride)).Lane.Take(turn)
		shares[slot.Worker]++
		slot.Release()
	}
	return shares
}

func (in *instance) expectShares(work, want string) {
	in.t.Helper()
	if got := fmt.Sprint(in.shares(work, 1)); got != want {
		in.t.Errorf("%s: the workers got %s, want %s", work, got, want)
	}
}

func (in *instance) expectPlace(work, caller, want string) {
	in.t.Helper()
	place, err := in.place(work, 0)
	got := fmt.Sprint(err)
	if err == nil {
		got = fmt.Sprint(place.Queue.Name, " ", place.Priority(caller))
	}
	if got != want {
		in.t.Errorf("%s: got %q, want %q", work, got, want)
	}
}

func at(name, prefix string) Application {
	return Application{Name: name, Routes: []routing.Route{{Prefix: prefix}}}
}

func rules(texts ...string) (list []Rule) {
	list = make([]Rule, len(texts))
	for i, text := range texts {
		if err := list[i].UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return list
}

func TestCanaryGetsItsShareOfWhatItServes(t *testing.T) {
	shop := at("shop", "")
	shop.Canary, shop.CanaryPercent = []int{2}, 10
	in := newInstance(t, shop)
	in.start(1, "shop", "both old")
	in.start(2, "shop", "both new")
	for _, work := range []string{"/", "both"} {
		for stride := uint32(1); stride < 5; stride++ {
			if share := in.shares(work, stride)[2]; share < 95 || share > 105 {
				t.Errorf("%s: the canary got %d of 1,000", work, share)
			}
		}
	}
	in.expectShares("old", "map[1:1000]")
	in.expectShares("new", "map[2:1000]")
	in.crash(2)
	in.expectShares("/", "map[1:1000]")
	in.expectShares("both", "map[1:1000]")
}

func TestConfigurationOverridesCode(t *testing.T) {
	shop := at("shop", "")
	shop.Queues = []Declaration{
		{Name: "exports", Parallel: new(1), Routes: rules("/reports/csv low")},
		{Name: "leftover", Length: new(3)},
		{Name: "reports", Parallel: new(8), Callers: rules("batch low")},
		{Name: "shop", Length: new(0)},
	}
	in := newInstance(t, shop)
	reports := Declaration{Name: "reports", Parallel: new(2), Created: 2, Routes: rules("/reports", "/reports/csv"), Functions: rules("sum high")}
	in.start(1, "shop", "sum echo", reports, Declaration{Routes: rules("/pay high")})
	in.expectPlace("/", "", "shop normal")
	in.expectPlace("/pay/1", "", "shop high")
	in.expectPlace("/reports/1", "", "reports normal")
	in.expectPlace("/reports/csv", "", "exports low")
	in.expectPlace("sum", "client", "reports high")
	in.expectPlace("sum", "batch", "reports low")
	in.expectPlace("echo", "batch", "shop normal")
	expectSizes := func(want string) {
		t.Helper()
		var got string
		for _, q := range in.List() {
			got += fmt.Sprintf("%s %d %d, ", q.Name, q.Slots, q.Length)
		}
		if got != want {
			t.Errorf("got %s", got)
		}
	}
	expectSizes("exports 1 10, reports 2 10, shop 100 0, ")
	reports.Created = 8
	in.Recount(1, []Declaration{reports})
	in.replan()
	expectSizes("exports 1 10, reports 8 10, shop 100 0, ")
}

func TestAConfiguredRouteWinsWhateverElseIsConfigured(t *testing.T) {
	shop := at("shop", "")
	shop.Queues = []Declaration{
		{Name: "exports", Routes: rules("/csv/"), Functions: rules("sum")},
		{Name: "mail", Routes: rules("/mail")},
		{Name: "reports", Functions: rules("count")},
	}
	in := newInstance(t, shop)
	in.start(1, "shop", "sum count", Declaration{Name: "reports", Routes: rules("/reports", "/csv")}, Declaration{Name: "mail", Functions: rules("sum")})
	in.expectPlace("/csv", "", "exports normal")
	in.expectPlace("sum", "", "exports normal")
	in.expectPlace("/reports", "", "reports normal")
}

func TestARuleMayBeNamedLikeAPriority(t *testing.T) {
	if rule := (Rule{Name: "high"}); rules(rule.String())[0] != rule {
		t.Errorf("%q does not read back", rule)
	}
}

func TestApplicationsShareAQueueOnlyForTheSameFunctions(t *testing.T) {
	in := newInstance(t, at("a", "/a"), at("b", "/b"))
	printing := func(functions ...string) Declaration {
		return Declaration{Name: "print", Parallel: new(1), Functions: rules(functions...)}
	}
	in.start(1, "a", "pdf", printing("pdf"))
	for _, clash := range []Declaration{printing("mail"), {Name: "print", Routes: rules("/b")}, {Name: "a", Routes: rules("/b")}} {
		if err := in.Add(Worker{ID: 2, App: "b", Queues: []Declaration{clash}}); err == nil || !strings.Contains(err.Error(), "the queue "+clash.Name+" means one thing in a and another in b") {
			t.Errorf("got %v", err)
		}
	}
	in.start(2, "b", "pdf label", printing("pdf", "label"))
	lane := testenv.Must(in.place("pdf", 0)).Lane
	if first, second := lane.Take(0), lane.Take(0); first.Worker == second.Worker || lane.Take(0) != nil {
		t.Error("the two slots were not pooled")
	}
}

func TestAnApplicationWithoutWorkersKeepsItsPlaces(t *testing.T) {
	in := newInstance(t, at("a", "/a"), at("b", "/b"))
	in.start(1, "a", "f both", Declaration{Name: "slow", Parallel: new(1), Routes: rules("/a/slow")})
	if in.plan.Unknown() == nil {
		t.Error("calls cannot wait for b to name its functions")
	}
	in.start(2, "b", "both")
	in.expectShares("both", "map[1:500 2:500]")
	before := testenv.Must(in.place("/a/slow", 0)).Lane
	in.crash(1)
	in.expectShares("both", "map[2:1000]")
	in.expectPlace("f", "", "a normal")
	in.now += in.plan.Revisit
	in.replan().expectPlace("f", "", "the application a has no running worker")
	if after := testenv.Must(in.place("/a/slow", 0)).Lane; after != before || after.Staffed() {
		t.Error("requests do not wait where they did")
	}
	in.expectPlace("g", "", ErrNoFunction.Error())
	in.expectPlace("/c", "", routing.ErrNoRoute.Error())

	stopped := at("b", "/b")
	stopped.Stopped = true
	in.Direct([]Application{stopped}, nil)
	in.replan().expectPlace("/b", "", "the application b is stopped")
	in.Direct(nil, nil)
	if _, err := in.replan().place("/b", 0); !errors.Is(err, ErrNoApplication) {
		t.Errorf("got %v", err)
	}
}

func TestLoadWeighsEachQueueByItsRequests(t *testing.T) {
	in := newInstance(t, at("shop", ""))
	in.start(1, "shop", "", Declaration{Name: "reports", Parallel: new(1), Routes: rules("/reports")})
	testenv.Must(in.place("/reports", 0)).Lane.Take(0)
	if load := in.Tick(); load != protocol.FullLoad {
		t.Errorf("with nothing but a full queue, the load is %d", load)
	}
	in.shares("/", 1)
	if load := in.Tick(); load > protocol.FullLoad/100 {
		t.Errorf("with one report among 1,000 requests, the load is %d", load)
	}
}

func TestBadDeclarationsAreRefusedByName(t *testing.T) {
	for want, queues := range map[string][]Declaration{
		"the queue q: parallel is 0":                              {{Name: "q", Parallel: new(0)}},
		"the queue shop: length is -1":                            {{Length: new(-1)}},
		`the queue q: routes: the route "/a/*"`:                   {{Name: "q", Routes: rules("/a/*")}},
		`the queue q: functions: "7" is not a priority`:           {{Name: "q", Functions: []Rule{{"f", 7}}}},
		`"a b" cannot name a queue`:                               {{Name: "a b"}},
		"the queue q is declared twice":                           {{Name: "q"}, {Name: "q"}},
		"the route /a is in the queue q and again in the queue r": {{Name: "q", Routes: rules("/a")}, {Name: "r", Routes: rules("/a/ high")}},
	} {
		if err := CheckAll("shop", queues); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
