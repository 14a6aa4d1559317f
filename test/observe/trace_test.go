package observe

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
)

const parent = "00-0123456789abcdef0123456789abcdef-1122334455667788-01"

func traceText(ctx context.Context) []byte {
	trace := client.TraceOf(ctx)
	return []byte(trace.Parent() + "|" + trace.State())
}

func tracesReachEveryHandler(t *testing.T, s *systemtest.System) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	c := testenv.Must(client.Dial(ctx, s.Central, client.WithToken(s.Token("admin"))))
	defer c.Close()
	var functions client.Functions
	functions.Register("trace", func(ctx context.Context, _ []byte) ([]byte, error) { return traceText(ctx), nil })
	testenv.Must(c.Register(ctx, "tracer", &functions))
	asked, seen := testenv.Must(c.Subscribe(ctx, "asked")), testenv.Must(c.Subscribe(ctx, "seen"))
	go func() { _ = asked.Each(ctx, func(m *client.Message) error { return m.Reply(traceText(m.Context())) }) }()
	for _, name := range []string{"relay/first", "relay/second"} {
		testenv.Eventually(t, name+" to have started", func() bool {
			_, err := c.Daemons().Daemon(name).Ask(ctx, pcp.Message{}.With("ping", "1"))
			return err == nil
		})
	}
	for _, test := range []struct {
		header http.Header
		want   string
	}{
		{http.Header{"traceparent": {parent}, "tracestate": {"a=1 ,", "b@c=2"}}, parent + "|a=1,b@c=2"},
		{nil, "|"},
		{http.Header{"TRACEPARENT": {parent}, "Tracestate": {"Upper=1"}}, parent + "|"},
		{http.Header{"Traceparent": {strings.ToUpper(parent)}, "Tracestate": {"a=1"}}, "|"},
		{http.Header{"Traceparent": {parent, parent}}, "|"},
	} {
		if got := get(t, s.URL+"/hops", test.header); got != strings.Repeat(test.want+"\n", 5) {
			t.Errorf("%v reaches the request, two functions, a program and a subscriber as\n%s", test.header, got)
		}
		for range 2 { // from daemon to daemon, and through a topic
			if m := testenv.Must(seen.Next(ctx)); string(m.Data) != test.want || string(traceText(m.Context())) != test.want {
				t.Errorf("%v reaches a daemon as %s, and its subscriber as %s", test.header, m.Data, traceText(m.Context()))
			}
		}
	}
}
