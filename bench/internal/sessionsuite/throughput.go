package sessionsuite

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/daemonload"
	"github.com/weft/weft/bench/internal/load"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

const keyP50, keyP99 = "p50_us", "p99_us"

// entrant is a contender in one match.
type entrant struct {
	rig.Entry[contender]
	match   *contest.Match
	path    string
	server  *servers.Server
	cookies []string
	client  string // of Redis
	replies int64
}

func (s *suite) throughput(path string) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) (err error) {
		entrants, players := make([]*entrant, len(s.Contenders)), make([]*contest.Player, len(s.Contenders))
		for i, c := range s.Contenders {
			entrants[i] = &entrant{Entry: c, match: m, path: path, client: redisClients[0]}
			if players[i], err = s.enter(ctx, entrants[i]); err != nil {
				return fmt.Errorf("%v: %w", c, err)
			}
		}
		table, err := m.Compare(ctx, players, "Requests/s", "request",
			report.Column{Key: keyP50, Title: "Back-to-back p50 µs"}, report.Column{Key: keyP99, Title: "Back-to-back p99 µs"})
		if err != nil {
			return err
		}
		table.Notes = append(table.Notes, fmt.Sprintf("%s sessions take turns. Weft has %d worker(s).", report.Number(s.active).Format(0), s.workers))
		for i := 0; path == writePath && i < len(entrants); i++ {
			e := entrants[i]
			lost, err := e.lostUpdates(ctx)
			if err != nil {
				return err
			}
			table.Notes = append(table.Notes, fmt.Sprintf("%v lost %d of %d acknowledged updates.", e, lost, e.replies))
			if lost != 0 && e.Value.codec == "" {
				m.Rig.Fail(fmt.Errorf("%s: %v lost %d updates", m.ID, e, lost))
			}
		}
		m.Rig.Report.Add(table)
		return nil
	}
}

func (s *suite) enter(ctx context.Context, e *entrant) (*contest.Player, error) {
	group, err := s.start(ctx, e)
	if err != nil {
		return nil, err
	}
	e.cookies = make([]string, s.active)
	err = daemonload.Each(s.active, func(n int) (err error) {
		_, e.cookies[n], err = fetch(ctx, e.server.URL(beginPath), "")
		return err
	})
	if err != nil {
		return nil, err
	}
	p := &contest.Player{Name: e.Name, Label: e.Label, Work: func(length time.Duration) (rig.Sample, int64, error) { return e.work(ctx, length) }}
	if p.Meter, err = e.match.NewMeter(e.match.Setup(e.FileName()), group, os.Getpid()); err != nil || e.Value.codec != "json" {
		return p, err
	}
	knobs := []contest.Knob[string]{contest.Vary(func(client *string) *string { return client }, redisClients...)}
	return p, contest.Tune(e.match, p, &e.client, knobs, func() string { return "a JSON codec, and the client " + e.client })
}

// start returns the processes that count as server.
func (s *suite) start(ctx context.Context, e *entrant) (rig.Group, error) {
	m, setup := e.match, e.match.Setup(e.FileName())
	if e.Value.codec == "" {
		weft, err := s.startWeft(ctx, m, e.Value.build, setup)
		if err != nil {
			return nil, err
		}
		e.server = &weft.Server
		return weft.Group, nil
	}
	var settings []string
	if e.path == writePath {
		settings = servers.Durable
	}
	startRedis, err := servers.Redis.Find(m.Rig, settings...)
	if err != nil {
		return nil, err
	}
	redis, err := startRedis(ctx, m.Rig, setup)
	if err != nil {
		return nil, err
	}
	m.Keep(redis.Stop, redis.Group...)
	startSite := servers.Program(e.Value.build.App, []string{servers.PeerGC()}, func(host, port string) []string {
		return []string{scsCommand, host + ":" + port, redis.Address.String(), e.Value.codec}
	})
	if e.server, err = startSite(ctx, m.Rig, setup); err != nil {
		return nil, err
	}
	m.Keep(e.server.Stop, e.server.Group...)
	return slices.Concat(redis.Group, e.server.Group), nil
}

func (e *entrant) work(ctx context.Context, length time.Duration) (rig.Sample, int64, error) {
	workload := load.Workload{ReplyLength: len(writtenReply), Connections: connections}
	if e.path == readPath {
		workload.ReplyLength = len(profile) // which only a request with a session gets
	}
	for _, cookie := range e.cookies {
		workload.Requests = append(workload.Requests, load.Get(e.path, "Cookie: "+cookie, clientField+": "+e.client))
	}
	client, err := load.Open(ctx, e.server.Address, workload, e.match.Placement.LoadThreads)
	if err != nil {
		return nil, 0, err
	}
	defer client.Close()
	result, err := client.Saturate(ctx, length)
	if err := cmp.Or(err, client.Opening.FirstError, result.FirstError); err != nil {
		return nil, 0, err
	}
	replies := client.Opening.Replies + result.Replies
	e.replies += replies
	micros := func(percent float64) float64 {
		return rig.Micros(time.Duration(result.Latency.ValueAtPercentile(percent)))
	}
	return rig.Sample{contest.KeyScore: result.PerSecond(), keyP50: micros(50), keyP99: micros(99)}, replies, nil
}

func (e *entrant) lostUpdates(ctx context.Context) (int64, error) {
	var total atomic.Int64
	err := daemonload.Each(len(e.cookies), func(n int) error {
		body, _, err := fetch(ctx, e.server.URL(countPath), e.cookies[n])
		count, malformed := strconv.ParseInt(body, 10, 64)
		total.Add(count)
		return cmp.Or(err, malformed)
	})
	return e.replies - total.Load(), err
}

var fetcher = http.Client{Transport: &http.Transport{MaxConnsPerHost: connections, MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Second}, Timeout: rig.Patience}

// fetch returns a reply's body, and the cookie that it sets.
func fetch(ctx context.Context, url, cookie string) (body, set string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", "", err
	}
	request.Header.Set("Cookie", cookie)
	reply, err := fetcher.Do(request)
	if err != nil {
		return "", "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", "", fmt.Errorf("%s: %s", reply.Status, text)
	}
	for _, c := range reply.Cookies() {
		set = c.Name + "=" + c.Value
	}
	return string(text), set, err
}
