package observe

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func say(t *testing.T, s *systemtest.System, text string) {
	t.Helper()
	get(t, s.URL+"/say?text="+url.QueryEscape(text), nil)
}

func logsStayText(t *testing.T, s *systemtest.System) {
	say(t, s, "before \x1b[2J\r\u009b\u202e\xff")
	follower := systemtest.Start(t, s.Command("logs", "-f", "subject"))
	follower.AwaitOutput(`\[subject/\d\] before \\x1b\[2J\\r\\u009b\\u202e\x{fffd}\n`)
	say(t, s, `level=WARN msg="after it" order=7`)
	follower.AwaitOutput(`\[subject/\d\] WARN after it order=7\n`)
	if strings.Contains(follower.Output(), "[controller]") {
		t.Errorf("it has other processes:\n%s", follower.Output())
	}
	var line struct {
		server.LogLine
		Instance, Level string
		Attributes      map[string]string
	}
	for text := range strings.Lines(stdout(t, s, "logs", "--json", "subject")) {
		if strings.Contains(text, "after it") {
			testenv.Check(t, json.Unmarshal([]byte(text), &line))
		}
	}
	if line.Instance != "one" || line.Level != "warn" || line.Attributes["order"] != "7" || line.Stream != "stdout" || !systemtest.Alive(line.PID) {
		t.Errorf("%+v", line)
	}
	systemtest.Contains(t, stdout(t, s, "logs", "-n", "1000", "controller"), "[controller] running process=central")
	refused(t, s, "logs subjekt/1", "did you mean subject/1")
	refused(t, s, "logs --instance two", "weft instances lists them")
	refused(t, s, "logs -n -1", "0 or more")
}

func stalledFollowerDelaysNobody(t *testing.T, s *systemtest.System) {
	ours, theirs, err := os.Pipe()
	testenv.Check(t, err)
	defer ours.Close()
	testenv.Check(t, ours.SetReadDeadline(time.Now().Add(testenv.Patience)))
	cmd := s.Command("logs", "-f", "-n", "1", "subject")
	cmd.Stdout, cmd.Stderr = theirs, theirs
	testenv.Check(t, cmd.Start())
	theirs.Close()
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	lines := bufio.NewScanner(ours)
	lines.Scan()
	get(t, s.URL+"/flood?lines=3000", nil) // which returns although nobody reads the follower's output
	for !strings.Contains(lines.Text(), "are missing here") {
		if !lines.Scan() {
			t.Fatal("the follower was not told of its gap:", lines.Err())
		}
	}
	if kept := strings.Count(stdout(t, s, "logs", "-n", "100000", "subject"), "xxx\n"); kept < 800 || kept > 1100 {
		t.Errorf("%d lines of 1,000 bytes are kept", kept)
	}
	systemtest.Contains(t, stdout(t, s, "logs", "-n", "100000"), "[controller] running process=central")
}

func awaitLevels(t *testing.T, s *systemtest.System, want string) {
	t.Helper()
	testenv.Eventually(t, "the levels "+want, func() bool {
		var rows []server.LevelStatus
		testenv.Check(t, json.Unmarshal([]byte(stdout(t, s, "log-level", "--json")), &rows))
		levels := map[string]string{}
		for _, row := range rows {
			levels[row.Process] = row.Level
		}
		return levels["controller"]+" "+levels["central"]+" "+levels["icm"]+" "+levels["subject/1"]+" "+levels["subject/2"] == want
	})
}

func levelChanges(t *testing.T, s *systemtest.System) {
	say(t, s, "unheard")
	stdout(t, s, "log-level", "DEBUG", "subject")
	awaitLevels(t, s, "info info info debug debug")
	say(t, s, "heard")
	s.AwaitOutput(`DEBUG whisper text=heard`)
	s.AwaitOutput(`level=DEBUG msg=own text=heard`)
	stdout(t, s, "log-level", "debug")
	stdout(t, s, "log-level", "error", "subject/2")
	awaitLevels(t, s, "debug debug debug debug error")
	stdout(t, s, "restart", "subject/2")
	s.AwaitRunning()
	awaitLevels(t, s, "debug debug debug debug error")
	for _, process := range []string{"controller", "icm", "central"} {
		s.AwaitOutput(`\[` + process + `\] time=\S+ level=DEBUG`)
	}
	stdout(t, s, "log-level", "info")
	awaitLevels(t, s, "info info info info info")
	if strings.Contains(s.Output(), "text=unheard") {
		t.Error("a debug line was logged at the level info")
	}
	refused(t, s, "log-level loud", "choose debug, info, warn or error")
	refused(t, s, "log-level debug nobody", "weft ps lists them")
	testenv.Eventually(t, "the audit log", func() bool {
		stdout(t, s, "log-level", "info", "icm")
		return strings.Contains(stdout(t, s, "audit"), "weft log-level info icm")
	})
}

func unpacked(t *testing.T, packed []byte) string {
	t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	testenv.Check(t, err)
	return string(testenv.Must(io.ReadAll(reader)))
}

func everyProcessHasProfiles(t *testing.T, s *systemtest.System) {
	for process, frame := range map[string]string{"controller": "controller.Run", "central": "server.RunCentral", "icm": "icm.(*loop).run", "subject/1": "main.main"} {
		systemtest.Contains(t, stdout(t, s, "debug", process), "goroutine 1 [", frame, "\n\t")
		systemtest.Contains(t, unpacked(t, []byte(stdout(t, s, "debug", process, "heap", "-o", "-"))), "inuse_space")
	}
	busy := get(t, s.URL+"/spin?on=1", nil)
	systemtest.Contains(t, stdout(t, s, "debug", busy), "main.spin()")
	testenv.Eventually(t, "a sample of the busy function", func() bool {
		path := strings.TrimSpace(stdout(t, s, "debug", busy, "cpu", "--duration", "50ms"))
		return strings.Contains(unpacked(t, testenv.Must(os.ReadFile(filepath.Join(s.Home, path)))), "main.spin")
	})
	testenv.Eventually(t, "the busy worker", func() bool { return get(t, s.URL+"/spin", nil) == busy })
	refused(t, s, "debug subject", "name one process of subject/1, subject/2")
	refused(t, s, "debug icn", "did you mean icm")
	refused(t, s, "debug icm hep", "there is no profile")
	refused(t, s, "debug icm cpu --duration 1h", "at most 5m")
	refused(t, s, "debug --kill controller", "leave out --kill")
}

func pausedWorkerGivesStacks(t *testing.T, s *systemtest.System) {
	pid := s.Running("worker")
	systemtest.Pause(t, pid)
	refused(t, s, "debug "+strconv.Itoa(pid), "is paused")
	// A stall of two seconds has the process killed before it has written all.
	output, _ := s.Command("debug", "--kill", strconv.Itoa(pid)).CombinedOutput()
	if !strings.Contains(string(output), "SIGQUIT") && !strings.Contains(string(output), "without leaving its stacks") || systemtest.Alive(pid) {
		t.Errorf("%.500s", output)
	}
}

func commandsReachOtherHosts(t *testing.T, central, far *systemtest.System) {
	follower := systemtest.Start(t, central.Command("logs", "-f"))
	follower.AwaitOutput(`\[controller\] central services are up`)
	say(t, far, "from afar")
	follower.AwaitOutput(`\[far subject/1\] from afar`)
	systemtest.Contains(t, stdout(t, central, "debug", "subject"), "main.main")
	systemtest.Contains(t, stdout(t, far, "debug", "central"), "server.RunCentral")
	testenv.Eventually(t, "the audit log", func() bool { return strings.Contains(stdout(t, central, "audit"), "weft debug subject stacks") })
	remote := func(token string, args ...string) string {
		cmd := central.Command(append(args, "--central", central.Central)...)
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+token)
		output, _ := cmd.CombinedOutput() // it has the error
		return string(output)
	}
	admin := central.Token("admin")
	systemtest.Contains(t, remote(admin, "debug", "controller"), "choose --instance from -, far")
	systemtest.Contains(t, remote(admin, "logs", "--instance", "far", "subject"), "[subject/1] from afar")
	systemtest.Contains(t, remote(stdout(t, central, "token", "create", "reader", "read"), "logs"), "needs the scope admin")
}
