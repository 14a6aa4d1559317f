package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/internal/testenv"
)

// asMain makes the test binary act as weft-bench, for the tests and for the processes that they start.
const asMain = "BENCH_TEST_AS_MAIN"

// buildDir is a build, as weft@DIR wants it.
var buildDir string

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "weft-bench-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	build := testenv.GoBuild("-ldflags=-w", "-o", buildDir, "./cmd/weft")
	build.Dir = ".."
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building weft: %v\n%s", err, output))
	}
	if output, err := testenv.GoBuild("-ldflags=-s -w", "-o", buildDir, "./"+servers.Launcher).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the launcher: %v\n%s", err, output))
	}
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(buildDir, "weft-bench"))
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func harness(t *testing.T, line string, env ...string) *exec.Cmd {
	suite, rest, _ := strings.Cut(line, " ")
	args := []string{suite, "--weft", filepath.Join(buildDir, "weft"), "--placement=unpinned", "--rounds=2", "--round-length=5ms"}
	cmd := exec.Command(filepath.Join(buildDir, "weft-bench"), append(args, strings.Fields(rest)...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), append(env, asMain+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")...)
	return cmd
}

// run returns the JSON report of a successful run, having found each table in the Markdown too.
func run(t *testing.T, line string, env ...string) (results report.Report) {
	t.Helper()
	cmd := harness(t, line+" --json=results.json", env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	content, err := os.ReadFile(filepath.Join(cmd.Dir, "results.json"))
	if err == nil {
		err = json.Unmarshal(content, &results)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range results.Tables {
		if !strings.Contains(string(output), "### "+table.Title+"\n") {
			t.Errorf("the output lacks %q:\n%s", table.Title, output)
		}
	}
	return results
}

// wantTable checks that a table has this many rows, each with a positive figure for every key.
func wantTable(t *testing.T, results report.Report, id string, rows int, keys ...string) report.Table {
	t.Helper()
	i := slices.IndexFunc(results.Tables, func(table report.Table) bool { return table.ID == id })
	if i < 0 {
		t.Fatalf("there is no table %s; skipped: %q", id, results.Skipped)
	}
	table := results.Tables[i]
	if len(table.Rows) != rows {
		t.Fatalf("want %d rows in\n%s", rows, table.Markdown())
	}
	for _, row := range table.Rows {
		for _, key := range keys {
			if !(row.Values[key] > 0) { // null is NaN
				t.Errorf("%s: %s has %s = %v", id, row.Name, key, row.Values[key])
			}
		}
	}
	return table
}

func wantHTTP(t *testing.T, results report.Report, rows int, scenarios ...string) {
	t.Helper()
	for _, scenario := range scenarios {
		table := wantTable(t, results, "http-"+scenario+"-unpinned", rows,
			"requests_per_s", "cpu_us_per_request", "p50_us", "p99_us", "p999_us", "pss_mib", "load_cpu_percent")
		if slices.ContainsFunc(table.Rows, func(row report.Row) bool { return row.Values["errors"] != 0 }) {
			t.Errorf("errors in\n%s", table.Markdown())
		}
	}
}

func TestHTTP(t *testing.T) {
	results := run(t, "http --scenarios=single,post,large,connect --contenders=weft,net/http,control")
	wantHTTP(t, results, 3, "single", "post", "large", "connect")
}

func TestProxies(t *testing.T) {
	testenv.Program(t, "nginx")
	testenv.Program(t, "haproxy")
	wantHTTP(t, run(t, "http --scenarios=small,post,large --contenders=nginx,haproxy"), 2, "small", "post", "large")
}

func TestRing(t *testing.T) {
	results := run(t, "ring --sizes=1,1000,1048576 --placement=both")
	for _, id := range []string{"ring-round-trip-unpinned", "ring-stream-unpinned"} {
		wantTable(t, results, id, 3, "ring_us_per_message", "socket_us_per_message", "ring_speed_over_socket")
	}
}

func TestFootprint(t *testing.T) {
	const processes = 4
	results := run(t, "footprint --scenarios=idle,connections,upload,download --idle-time=50ms --connections=100 --body-mib=4")
	for _, id := range []string{"idle", "connections", "upload", "download"} {
		wantTable(t, results, "footprint-"+id, processes+1, "before", "after")
	}
	results = run(t, "footprint --scenarios=kills --kills=2")
	all := wantTable(t, results, "footprint-kills", processes+1, "descriptors_before", "rss_mib_after").Rows[processes]
	if all.Values["whole"] == 0 || all.Values["wrong"] != 0 {
		t.Errorf("the clients saw %v", all.Values)
	}
}

func TestLocks(t *testing.T) {
	testenv.Program(t, "flock")
	results := run(t, "locks --scenarios=parallel,contended8,command,crash,scale --held=2000 --wildcards=10 --contenders=weft,weft-http,weft@"+buildDir)
	wantTable(t, results, "locks-parallel-unpinned", 3, "cycles_per_s", "server_cpu_us_each", "client_cpu_us_each", "p99_us")
	wantTable(t, results, "locks-contended8-unpinned", 3, "score_per_s")
	wantTable(t, results, "locks-command-unpinned", 3, "ms")
	wantTable(t, results, "locks-crash-unpinned", 1, "ms")
	wantTable(t, results, "locks-scale-unpinned-costs", 12)
	if listing := wantTable(t, results, "locks-scale-unpinned", 3, "cycles_per_s").Rows[2]; listing.Values["listed_rows_per_s"] == 0 {
		t.Error("nothing was listed")
	}
}

func TestRedis(t *testing.T) {
	testenv.Program(t, "redis-server")
	results := run(t, "locks --scenarios=single,contended8 --contenders=redis,redsync,redsync-rueidis")
	wantTable(t, results, "locks-single-unpinned", 3, "cycles_per_s")
	wantTable(t, results, "locks-contended8-unpinned", 2, "score_per_s")
}

var ratesAndCosts = []string{"score_per_s", "server_cpu_us_each", "client_cpu_us_each"}

func TestCalls(t *testing.T) {
	results := run(t, "calls --scenarios=single-medium --round-length=1ms --contenders=weft,weft-deadline,weft-rest,weft-gateway,grpc-deadline")
	wantTable(t, results, "calls-single-medium-unpinned", 5, ratesAndCosts...)
	results = run(t, "calls --scenarios=small,command --round-length=1ms --contenders=weft,grpc")
	if notes := wantTable(t, results, "calls-small-unpinned", 2, ratesAndCosts...).Notes; !strings.Contains(strings.Join(notes, " "), "stream workers") {
		t.Errorf("no note names gRPC's settings: %q", notes)
	}
	wantTable(t, results, "calls-command-unpinned", 2, "ms")
}

func wantMessages(t *testing.T, results report.Report, fanOuts, requests int) {
	t.Helper()
	table := wantTable(t, results, "messages-one-medium-unpinned", fanOuts, ratesAndCosts...)
	if slices.ContainsFunc(table.Rows, func(row report.Row) bool { return row.Values["lost"] != 0 }) {
		t.Errorf("losses in\n%s", table.Markdown())
	}
	wantTable(t, results, "messages-request-unpinned", requests, ratesAndCosts...)
}

func TestMessages(t *testing.T) {
	results := run(t, "messages --scenarios=one-medium,request,death --round-length=1ms --rounds=1 --members=5 --contenders=weft,weft-next,control")
	wantMessages(t, results, 3, 2)
	wantTable(t, results, "messages-death-unpinned", 2, "ms")
}

func TestNATS(t *testing.T) {
	testenv.Program(t, "nats-server")
	wantMessages(t, run(t, "messages --scenarios=one-medium,request --round-length=1ms --contenders=nats"), 1, 1)
}

func TestMissingPeerIsNamed(t *testing.T) {
	results := run(t, "locks --scenarios=single --contenders=weft,valkey", "PATH="+t.TempDir())
	wantTable(t, results, "locks-single-unpinned", 1, "cycles_per_s")
	if len(results.Skipped) != 1 || !strings.Contains(results.Skipped[0], "valkey-server is not installed") {
		t.Errorf("skipped: %q", results.Skipped)
	}
}

func TestProfiles(t *testing.T) {
	dir := t.TempDir()
	run(t, "http --scenarios=single --contenders=weft --profile="+dir)
	run(t, "locks --scenarios=single --contenders=weft --profile="+dir)
	for _, name := range []string{"http-single-unpinned-weft-icm", "http-single-unpinned-weft-worker", "locks-single-unpinned-weft-central", "locks-single-unpinned-weft-client"} {
		if info, err := os.Stat(filepath.Join(dir, name+".pprof")); err != nil || info.Size() == 0 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"http --scenarios=tiny":                     "choose from small,",
		"http --contenders=apache":                  "choose from weft,",
		"http --contenders=weft --weft=/no/weft":    "run make build",
		"http --perf=stat":                          "needs perf to be installed",
		"http --server-cpus=x":                      "not a list",
		"ring --sizes=0":                            "--sizes must be",
		"footprint --kills=0":                       "must be positive",
		"calls --contenders=thrift":                 "choose from weft,",
		"messages --members=0":                      "must be positive",
		"messages --contenders=kafka":               "choose from weft,",
		"locks --held=0":                            "--held must be",
		"locks --contenders=valkey":                 "no contender can run",
		"locks --contenders=weft --placement=there": "choose from pinned,",
	} {
		if output, err := harness(t, line, "PATH="+t.TempDir()).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: got %v and %q, want a failure with %q", line, err, output, want)
		}
	}
}
