package interfacesuite

import (
	"context"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

const maxSessionValues = 200

// sessionSite keeps a request's body under so many names, and reads and changes what it has kept.
func sessionSite() http.Handler {
	var values []app.SessionValue[string]
	for _, name := range numbered("value", maxSessionValues) {
		values = append(values, app.NewSessionValue[string](name))
	}
	counter := app.NewSessionValue[int]("counter")
	mux := http.NewServeMux()
	mux.Handle(sessionPath+"keep/{count}", failing(func(_ http.ResponseWriter, r *http.Request) error {
		count, _ := strconv.Atoi(r.PathValue("count")) // a later read would fail
		body, err := io.ReadAll(r.Body)
		for n := 0; n < min(count, maxSessionValues) && err == nil; n++ {
			err = values[n].Set(r.Context(), string(body))
		}
		return err
	}))
	mux.Handle(sessionPath+"read", failing(func(w http.ResponseWriter, r *http.Request) error {
		value, err := values[0].Get(r.Context())
		if err != nil {
			return err
		}
		return outcome(io.WriteString(w, value))
	}))
	mux.Handle(sessionPath+"change", failing(func(_ http.ResponseWriter, r *http.Request) error {
		return counter.Update(r.Context(), func(n *int) error { *n++; return nil })
	}))
	mux.Handle(sessionPath+"login/{user}", failing(func(_ http.ResponseWriter, r *http.Request) error { return app.Login(r.Context(), r.PathValue("user")) }))
	return mux
}

func sessionOperations() []operation {
	login := func(s *system, user string) step { return s.visit(sessionPath+"login/"+user, nil, nil, 0) }
	return []operation{
		{unit: "bytes", sizes: [...]int{10, 6000, 60_000}, jobs: usingSession(func(size int) (int, int) { return 1, size })},
		{unit: "values", sizes: [...]int{1, 20, maxSessionValues}, jobs: usingSession(func(size int) (int, int) { return size, 10 })},
		{unit: "sessions", sizes: [...]int{100, 3000, 30_000}, grow: adding(128, func(ctx context.Context, s *system, n int) error {
			return login(s, "user"+strconv.Itoa(n))(ctx)
		}), jobs: []job{
			listing("List sessions", func(ctx context.Context, s *system) iter.Seq2[client.SessionInfo, error] {
				return s.client.Sessions(ctx, client.SessionFilter{})
			}),
			paging("List sessions", "/v1/sessions", "handle"), running("List sessions", "sessions"),
			getting("Find a user's sessions", "/v1/sessions?user=user7"), running("Find a user's sessions", "sessions --user user7"),
			viaAPI("Begin and end a session", func(s *system, _ int) step {
				return steps(login(s, "visitor"), s.api(http.MethodPost, "/v1/sessions/end", object{"user": "visitor"}))
			}),
			getting("Read metrics", "/metrics"), backingUp(),
		}},
	}
}

// usingSession returns jobs on a session whose shape is a number of values, and the bytes of each.
func usingSession(shape func(size int) (values, bytes int)) []job {
	use := func(action string, replies bool) func(*system, int) step {
		return func(s *system, size int) step {
			values, length := shape(size)
			cookie, err := s.beginSession(s.run, values, text(length))
			if err != nil {
				return failed(err)
			}
			if !replies {
				length = 0
			}
			return s.visit(sessionPath+action, http.Header{"Cookie": {cookie}}, nil, length)
		}
	}
	begin := func(s *system, size int) step {
		values, length := shape(size)
		value := text(length)
		return func(ctx context.Context) error { return outcome(s.beginSession(ctx, values, value)) }
	}
	return []job{viaHTTP("Begin a session", begin), viaHTTP("Read a session", use("read", true)), viaHTTP("Change a session", use("change", false))}
}

func (s *system) beginSession(ctx context.Context, values int, value string) (cookie string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL(sessionPath+"keep/"+strconv.Itoa(values)), strings.NewReader(value))
	if err != nil {
		return "", err
	}
	reply, err := s.web.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	cookie, _, _ = strings.Cut(reply.Header.Get("Set-Cookie"), ";")
	return cookie, atLeast(len(cookie), 1, "bytes of a cookie")
}
