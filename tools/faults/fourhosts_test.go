package main

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/tools/faults/internal/lab"
)

// terminal is a shell on a host.
type terminal struct {
	host   *lab.Host
	home   string
	input  io.Writer
	output *os.File
}

// The hosts' homes are side by side, so scp is a copy. Waits are shortened.
const profile = `set -e
scp() { cp "$1" "../${2/://}"; }
sleep() { command sleep 0.2; }
`

func (s *terminal) open(t *testing.T, weft string) {
	cmd := exec.Command("bash")
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=" + filepath.Dir(weft) + ":" + os.Getenv("PATH")}
	output, theirs, err := os.Pipe()
	testenv.Check(t, err)
	defer theirs.Close()
	s.input, s.output, cmd.Stdout, cmd.Stderr = testenv.Must(cmd.StdinPipe()), output, theirs, theirs
	testenv.Check(t, s.host.Start(cmd))
	s.run(t, profile)
}

// run returns the output of commands, all of which must succeed.
func (s *terminal) run(t *testing.T, commands string) (output string) {
	const prompt = "-- prompt --"
	fmt.Fprintf(s.input, "{\n%s\n} </dev/null\nprintf '\\n%s\\n'\n", commands, prompt)
	testenv.Check(t, s.output.SetReadDeadline(time.Now().Add(2*testenv.Patience)))
	for lines := bufio.NewScanner(s.output); lines.Scan(); output += lines.Text() + "\n" {
		if lines.Text() == prompt {
			return output
		}
	}
	t.Fatalf("on %s these commands failed or hung:\n%s\n%s", s.host.Name, commands, output)
	return ""
}

func TestTheWalkthroughOfFourHosts(t *testing.T) {
	if !lab.Inside() {
		needLab(t)
		testenv.Program(t, "curl")
		cmd := exec.Command(testenv.Must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.v")
		cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0", "WEFT="+systemtest.BuildPlain(t, "cmd/weft"), "SHOP="+systemtest.BuildPlain(t, "examples/shop"))
		var output strings.Builder
		cmd.Stdout, cmd.Stderr = &output, &output
		err := lab.Sandbox(cmd)
		t.Log(output.String())
		testenv.Check(t, err)
		return
	}
	terminals := fourHosts(t)
	var before, after string
	transcript := &before
	page := string(testenv.Must(os.ReadFile("../../docs/four-hosts.md")))
	for _, block := range regexp.MustCompile("(?s)```sh\n# (on|switch off) (.*?)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		for name := range strings.SplitSeq(block[2], ", ") {
			if s := terminals[name]; block[1] == "on" {
				*transcript += s.run(t, block[3])
			} else {
				s.host.Kill()
				s.open(t, os.Getenv("WEFT"))
				transcript = &after
			}
		}
	}
	t.Log(before, after)
	systemtest.Contains(t, before, "10.0.0.1:8000", "10.0.0.4:8000", "10.0.0.3:3200")
	systemtest.Contains(t, after, "nightly", "total=7", "bolt", "10.0.0.1:3200")
}

// fourHosts has what the page says you need.
func fourHosts(t *testing.T) map[string]*terminal {
	network := testenv.Must(lab.NewNetwork())
	database := testenv.Must(network.AddHost("database", 10))
	data := testenv.Must(pgserver.Create(string(testenv.Must(lab.NewDisk("database"))), netip.AddrPortFrom(database.Address, 5432)))
	testenv.Check(t, database.Start(data.Server()))
	testenv.Eventually(t, "PostgreSQL", func() bool { return data.Ready().Run() == nil })
	terminals := map[string]*terminal{}
	for number := byte(1); number <= 4; number++ {
		name := fmt.Sprint("host", number)
		s := &terminal{host: testenv.Must(network.AddHost(name, number)), home: string(testenv.Must(lab.NewDisk(name)))}
		if terminals[name] = s; number < 4 {
			testenv.Check(t, os.WriteFile(filepath.Join(s.home, "database.url"), []byte(data.URL()+"\n"), 0o600))
		}
		s.open(t, os.Getenv("WEFT"))
	}
	testenv.Check(t, os.Symlink(os.Getenv("SHOP"), filepath.Join(terminals["host1"].home, "shop")))
	t.Cleanup(func() {
		logs, _ := filepath.Glob(lab.Scratch + "/host?/*.log") // the pattern is valid
		for _, path := range logs {
			if log := testenv.Must(os.ReadFile(path)); t.Failed() {
				t.Logf("%s:\n%s", path, log[max(len(log)-3000, 0):])
			}
		}
	})
	return terminals
}
