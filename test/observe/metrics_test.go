package observe

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

type page string

// scrape fails for a page that Prometheus would refuse or frown at.
func scrape(t *testing.T, url, token string) page {
	t.Helper()
	var status int
	var text string
	testenv.Eventually(t, "a page", func() bool { // an instance that stalls misses a relayed scrape
		status, text = request(t, url, bearer(token))
		return status != http.StatusServiceUnavailable
	})
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", url, status, text)
	}
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	testenv.Check(t, err)
	for _, problem := range problems {
		if strings.HasPrefix(problem.Metric, "weft_") {
			t.Error(problem)
		}
	}
	seen := map[string]bool{}
	for line := range strings.Lines(text) {
		series := line[:strings.LastIndexByte(line, ' ')]
		if seen[series] {
			t.Errorf("%s is there twice", series)
		}
		seen[series] = true
	}
	return page(text)
}

// sum adds up the samples of a metric that have all the labels.
func (p page) sum(name string, labels ...string) (sum float64) {
lines:
	for line := range strings.Lines(string(p)) {
		if rest, named := strings.CutPrefix(line, name); named && (rest[0] == '{' || rest[0] == ' ') {
			for _, label := range labels {
				if !strings.Contains(rest, label) {
					continue lines
				}
			}
			sum += testenv.Must(strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64))
		}
	}
	return sum
}

func awaitPage(t *testing.T, url, token, what string, condition func(page) bool) (p page) {
	t.Helper()
	testenv.Eventually(t, what, func() bool {
		p = scrape(t, url, token)
		return condition(p)
	})
	return p
}

func metricsCoverEveryPart(t *testing.T, s *systemtest.System) {
	url, token := s.AdminURL+"/metrics", stdout(t, s, "token", "create", "scraper", "metrics")
	for header, want := range map[string]int{"": http.StatusUnauthorized, s.Token("client"): http.StatusForbidden} {
		if status, _ := request(t, url, bearer(header)); status != want {
			t.Errorf("status %d, want %d", status, want)
		}
	}
	before := awaitPage(t, url, token, "the instance", func(p page) bool { return p.sum("weft_controller_scrape_up") == 1 })
	for range 3 {
		get(t, s.URL+"/order", nil)
	}
	stdout(t, s, "restart", "icm")
	get(t, s.URL+"/order", nil)
	exact := map[string]float64{
		`weft_icm_requests_total weft_instance="one"`:                              before.sum("weft_icm_requests_total") + 4,
		`subject_orders_total exported_app="mine" {app="subject" worker="subject/`: 4,
		`weft_cache_misses_total cache="words"`:                                    4,
		`weft_sessions app="subject"`:                                              4,
		`weft_daemons class="relay"`:                                               2,
		`weft_process_up`:                                                          5,
		`weft_process_restarts_total process="icm"`:                                1,
		`weft_members kind="worker"`:                                               2,
		`weft_app_release app="subject"`:                                           1,
		`weft_rollouts_total outcome="done"`:                                       1,
		`weft_cluster_member_leader`:                                               1,
		`weft_worker_scrape_dropped_series`:                                        2,
	}
	positive := strings.Fields(`go_goroutines weft_requests_total weft_request_stage_seconds_sum weft_request_duration_seconds_bucket weft_queue_slots
		weft_lock_grants_total weft_leases weft_journal_size_bytes weft_messages_sent_total weft_message_requests_total weft_gateway_calls_total
		weft_icm_calls_total weft_daemon_events_total weft_session_writes_total weft_database_up weft_database_changes_total
		weft_process_resident_memory_bytes weft_worker_requests_total`)
	var wrong string
	defer func() { t.Log("the last that was wrong:", wrong) }()
	p := awaitPage(t, url, token, "the right figures", func(p page) bool {
		for series, want := range exact {
			if words := strings.Fields(series); p.sum(words[0], words[1:]...) != want {
				wrong = fmt.Sprint(series, " is ", p.sum(words[0], words[1:]...))
				return false
			}
		}
		return !slices.ContainsFunc(positive, func(name string) bool {
			wrong = name
			return p.sum(name) <= 0
		})
	})
	manual := string(testenv.Must(os.ReadFile("../../docs/metrics.md")))
	for _, family := range regexp.MustCompile(`(?m)^# TYPE weft_(\w+)`).FindAllStringSubmatch(string(p), -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", family[1])
		}
	}
}

func brokenWorkerFailsNoScrape(t *testing.T, s *systemtest.System) {
	url, token := s.AdminURL+"/metrics", s.Token("admin")
	oneFails := func(why string) {
		t.Helper()
		awaitPage(t, url, token, "one worker's metrics despite "+why, func(p page) bool {
			return p.sum("weft_worker_scrape_up") == 1 && strings.Count(string(p), "\ngo_goroutines{") == 1 && p.sum("weft_process_up") == 5
		})
	}
	resume := systemtest.Pause(t, s.Running("worker"))
	oneFails("a pause")
	resume()
	broken := get(t, s.URL+"/break?how=garbage", nil)
	oneFails("garbage")
	for _, how := range []string{"panic", ""} {
		testenv.Eventually(t, "the same worker", func() bool {
			return get(t, s.URL+"/break?how="+how+"&pid="+broken, nil) == broken
		})
		if how != "" {
			oneFails(how)
		}
	}
	s.AwaitOutput(`msg="cannot read a worker's metrics" process=subject/\d`)
}

func TestInstancesApart(t *testing.T) {
	t.Parallel()
	central := systemtest.Up(t, systemtest.Options{Plain: true})
	token, revoked := stdout(t, central, "token", "create", "scraper", "metrics"), stdout(t, central, "token", "create", "former", "metrics")
	far := systemtest.Up(t, systemtest.Options{App: subject, Args: []string{"on-its-mux"}, Plain: true, Flags: []string{"--instance", "far"},
		Join: central.Central, Token: central.Token("admin")})
	url := far.AwaitOutput(`msg="serving metrics" at=(\S+)`)[1]
	hasOwn := func(p page) bool { return p.sum("go_goroutines", `weft_instance="far"`, `worker="subject/1"`) > 0 }

	t.Run("central services relay a scrape", func(t *testing.T) {
		awaitPage(t, central.AdminURL+"/metrics?instance=far", token, "the worker's metrics", hasOwn)
		if status, body := request(t, central.AdminURL+"/metrics?instance=fat", bearer(token)); status != http.StatusServiceUnavailable || !strings.Contains(body, "far") {
			t.Errorf("%d %s", status, body)
		}
		if p := scrape(t, central.AdminURL+"/metrics", token); p.sum("weft_members", `kind="instance"`) != 1 || p.sum("weft_instance_state") != 0 {
			t.Errorf("central services have\n%s", p)
		}
	})
	t.Run("commands reach other hosts", func(t *testing.T) { commandsReachOtherHosts(t, central, far) })
	t.Run("the port works without central services", func(t *testing.T) {
		stdout(t, central, "token", "revoke", "former")
		testenv.Eventually(t, "the revocation", func() bool {
			status, _ := request(t, url, bearer(revoked))
			return status == http.StatusUnauthorized
		})
		central.Signal(syscall.SIGKILL)
		central.Wait()
		awaitPage(t, url, token, "the loss of touch", func(p page) bool { return hasOwn(p) && p.sum("weft_instance_in_touch") == 0 })
		systemtest.Contains(t, far.Refused("logs", "subject"), "from afar", "central services: unreachable")
		for header, want := range map[string]int{"": http.StatusUnauthorized, central.Token("client"): http.StatusForbidden, central.Token("admin"): http.StatusOK} {
			if status, _ := request(t, url, bearer(header)); status != want {
				t.Errorf("status %d, want %d", status, want)
			}
		}
	})
}

// Each half has all its standard ports on a loopback address of the test's own.
func TestCentralServicesKeepTheAdminPortOfTheirNumber(t *testing.T) {
	t.Parallel()
	host := net.IPv4(127, 64+byte(os.Getpid()>>16), byte(os.Getpid()>>8), byte(os.Getpid())).String()
	options := func(number string, join bool) systemtest.Options {
		o := systemtest.Options{Plain: true, StandardPorts: true, Config: "[telemetry]\nebpf = false\n", Flags: []string{"--listen", host, "--number", number}}
		if join {
			o.Join = host + ":3297"
		}
		return o
	}
	central := systemtest.Up(t, options("97", false))
	token := central.Token("admin")
	central.Run("stop")
	instances := map[string]*systemtest.System{}
	for _, number := range []string{"97", "98"} {
		o := options(number, true)
		o.Token = token
		instances[number] = systemtest.Launch(t, o)
	}
	instances["97"].AwaitOutput(`the instance has no admin port`)
	instances["98"].AwaitOutput(fmt.Sprintf(`msg="serving metrics" at=http://%s:8198/metrics`, host))
	again := options("97", false)
	again.Home = central.Home
	central = systemtest.Up(t, again)
	instances["97"].Await("icm", "to run", func(row server.ProcessStatus) bool { return row.State == "running" })
	awaitPage(t, central.AdminURL+"/metrics", token, "both instances", func(p page) bool { return p.sum("weft_members", `kind="instance"`) == 2 })
}
