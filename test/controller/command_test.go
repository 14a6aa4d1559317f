package controller_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func copyProgram(t *testing.T, from, to string) {
	t.Helper()
	os.Remove(to) // it may be running
	testenv.WriteProgram(t, to, testenv.Must(os.ReadFile(from)))
}

func TestMistakesGetOneLineWithCauseAndCure(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "")
	app, weft := systemtest.BuildPlain(t, subject), systemtest.BuildPlain(t, "cmd/weft")
	for name, content := range map[string]string{
		"misspelt.toml": "[app]\nwrokers = 2",
		"taken.toml":    fmt.Sprintf("[[http.listeners]]\naddress = %q", s.Addr),
		"file.toml":     "[[http.listeners]]\naddress = 'unix:main.go'",
		"log.toml":      "http.access_log = 'missing/access.log'",
		"main.go":       "package main",
		"script":        "#!/bin/sh",
		"data":          "",
	} {
		must(t, os.WriteFile(filepath.Join(s.Home, name), []byte(content), 0o600))
	}
	must(t, os.Chmod(filepath.Join(s.Home, "script"), 0o700))
	for command, want := range map[string][]string{
		"up --config misspelt.toml APP":          {`misspelt.toml:2: unknown key "app.wrokers"`, "did you mean app.workers?"},
		"up --config missing.toml APP":           {"missing.toml", "check --config"},
		"up --config log.toml APP":               {"cannot write the access log", "http.access_log"},
		"up --config taken.toml --dir other APP": {s.Addr + " is already in use", "--number"},
		"up --config file.toml --dir other APP":  {"unix:main.go is already in use", "http.listeners"},
		"up APP":                                 {fmt.Sprintf(".weft is in use by process %d", s.PID()), "weft stop --dir .weft"},
		"up --dir data APP":                      {"cannot create the state directory", "--dir"},
		"up WEFT":                                {"does not import github.com/weft/weft/server/app", "app.ListenAndServe"},
		"up ./missing":                           {"./missing does not exist", "go build"},
		"up main.go":                             {"main.go is not a binary", "go build"},
		"up .":                                   {". is not a binary", "go build"},
		"up ./script":                            {"./script is not a Go binary", "not a script"},
		"up ./data":                              {"./data is not executable", "chmod +x"},
		"up --watch":                             {"no binary to watch", "weft up --watch ./myapp"},
		"up --workers 0 APP":                     {"app.workers is 0", "choose from 1 to 256"},
		"up --number 100 APP":                    {"number is 100", "choose from 0 to 99"},
		"up --wrokers 2 APP":                     {"unknown flag: --wrokers", "weft up --help"},
		"ps --dir nowhere":                       {"no instance is running in nowhere", "weft up"},
		"stop --dir nowhere":                     {"no instance is running in nowhere", "weft up"},
		"icm":                                    {"only a controller runs this command", "weft up"},
	} {
		output := s.Refused(strings.Fields(strings.NewReplacer("APP", app, "WEFT", weft).Replace(command))...)
		if contains(t, output, want...); strings.Count(output, "\n") != 1 || !strings.HasPrefix(output, "weft: ") {
			t.Errorf("weft %s said %q", command, output)
		}
	}
	s.expect("/pid", "200")
	contains(t, readFile(t, filepath.Join(s.Home, "main.go")), "package main")
}

// home returns a system that has not been started, with a copy of the subject as ./myapp.
func home(t *testing.T, config string) (dir string, command func(args ...string) *exec.Cmd) {
	t.Helper()
	dir = t.TempDir()
	copyProgram(t, systemtest.BuildPlain(t, subject), filepath.Join(dir, "myapp"))
	must(t, os.WriteFile(filepath.Join(dir, "weft.toml"), []byte(systemtest.WithFreePorts(config)), 0o600))
	return dir, func(args ...string) *exec.Cmd {
		cmd := exec.Command(systemtest.BuildPlain(t, "cmd/weft"), args...)
		cmd.Dir = dir
		return cmd
	}
}

const (
	freePort = "\n[[http.listeners]]\naddress = '127.0.0.1:0'\n"
	serving  = `msg=serving .*at=(\S+)\n`
)

func TestFileHoldsEverythingAndFlagsOverrideIt(t *testing.T) {
	t.Parallel()
	dir, weft := home(t, "dir = 'state'\n[app]\nbinary = 'myapp'\nname = 'filed'\nargs = ['a b', '$HOME']\nenv.GREETING = 'café'"+freePort)
	run := func(cmd *exec.Cmd) string {
		t.Helper()
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
		}
		return string(output)
	}

	filed := systemtest.Start(t, weft("up"))
	contains(t, fetch(systemtest.Web, filed.AwaitOutput(serving)[1]+"/given"), `["a b","$HOME","café"]`)
	contains(t, run(weft("ps")), "filed/1")

	// A socket's address could not hold this path.
	deep := filepath.Join(dir, strings.Repeat("d", 120))
	flagged := systemtest.Start(t, weft("up", "--dir", deep, "--name", "flagged", "--workers", "2", "--number", "09", "./myapp", "--workers", "x"))
	contains(t, fetch(systemtest.Web, flagged.AwaitOutput(serving)[1]+"/given"), `["--workers","x","café"]`)
	contains(t, run(weft("ps", "--json", "--dir", deep)), `"flagged/2"`, `_09"`)

	must(t, os.WriteFile(filepath.Join(dir, "weft.toml"), []byte("broken"), 0o600))
	run(weft("stop", "--dir", "state"))
	byEnvironment := weft("stop")
	byEnvironment.Env = append(byEnvironment.Environ(), "WEFT_DIR="+deep)
	run(byEnvironment)
	if filed.Wait() != 0 || flagged.Wait() != 0 {
		t.Error("weft up failed")
	}
}

func TestRestartChecksAReplacedBinary(t *testing.T) {
	t.Parallel()
	dir, weft := home(t, freePort)
	url := systemtest.Start(t, weft("up", "./myapp")).AwaitOutput(serving)[1]
	copyProgram(t, systemtest.BuildPlain(t, "cmd/weft"), filepath.Join(dir, "myapp"))
	output, _ := weft("restart").CombinedOutput()
	contains(t, string(output), "myapp does not import")
	contains(t, fetch(systemtest.Web, url+"/pid"), "200 ")

	copyProgram(t, systemtest.BuildPlain(t, "examples/hello"), filepath.Join(dir, "myapp"))
	must(t, weft("restart", "myapp").Run())
	testenv.Eventually(t, "the new program to answer", func() bool { return fetch(systemtest.Web, url) == "200 Hello, world\n" })
}

func TestUnixSocketIsReplacedAndRemoved(t *testing.T) {
	t.Parallel()
	dir, weft := home(t, "[[http.listeners]]\naddress = 'unix:http.sock'\nmode = '666'")
	// The test's own directory can be too long for a socket's address.
	opened, err := os.Open(dir)
	must(t, err)
	defer opened.Close()
	path := fmt.Sprintf("/proc/self/fd/%d/http.sock", opened.Fd())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	dead.SetUnlinkOnClose(false)
	dead.Close()

	systemtest.Start(t, weft("up", "./myapp")).AwaitOutput("at=unix:http.sock")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	overSocket := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", path)
	}}}
	contains(t, fetch(overSocket, "http://localhost/pid"), "200 ")
	must(t, weft("stop").Run())
	if _, err := os.Stat(path); err == nil {
		t.Error("the socket is left behind")
	}
}

func TestOutputIsTaggedAndKeepsItsStream(t *testing.T) {
	t.Parallel()
	s := instance{systemtest.Up(t, systemtest.Options{App: subject, Prefix: "exec >stdout"}), t}
	s.expect("/say?out=one%0Atw&err=warning%0A", "200")
	s.expect("/say?out=o%0Aunfinished", "200")
	s.Run("stop")
	s.Wait()
	if got := readFile(t, filepath.Join(s.Home, "stdout")); got != "[subject/1] one\n[subject/1] two\n[subject/1] unfinished\n" {
		t.Errorf("stdout is %q", got)
	}
	contains(t, s.Output(), "[subject/1] warning\n")
	for line := range strings.Lines(s.Output()) {
		if !strings.HasPrefix(line, "[") {
			t.Errorf("%q has no tag", line)
		}
	}
}

func TestClosedOutputStopsNothing(t *testing.T) {
	t.Parallel()
	dir, weft := home(t, freePort)
	must(t, exec.Command("mkfifo", filepath.Join(dir, "pipe")).Run())
	cmd := exec.Command("sh", "-c", `exec "$0" up ./myapp >pipe`, weft().Path)
	cmd.Dir = dir
	p := systemtest.Start(t, cmd)
	pipe, err := os.Open(filepath.Join(dir, "pipe"))
	must(t, err)
	url := p.AwaitOutput(serving)[1]
	fetch(systemtest.Web, url+"/say?out=read%0A")
	line, _ := bufio.NewReader(pipe).ReadString('\n')
	contains(t, line, "[myapp/1] read")
	pipe.Close()
	contains(t, fetch(systemtest.Web, url+"/say?out=unread%0A"), "200 ")
	must(t, weft("stop").Run())
	if code := p.Wait(); code != 0 {
		t.Errorf("weft up exited with %d", code)
	}
}
