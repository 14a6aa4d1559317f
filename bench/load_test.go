package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/site"
	"github.com/weft/weft/bench/internal/userload"
	"github.com/weft/weft/internal/testenv"
)

// plain is weft-bench with these arguments alone, and none of the developer's settings.
func plain(t *testing.T, line string, env ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(buildDir, "weft-bench"), strings.Fields(line)...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{asMain + "=1"}, env...)
	return cmd
}

func TestLoadOfARunningSystem(t *testing.T) {
	t.Setenv(asMain, "1")
	r := testenv.Must(rig.New(rig.Unpinned(""), report.New(os.Stdout)))
	defer r.Close()
	build, _, _ := servers.FindBuild(r, "weft@"+buildDir)
	weft, err := build.Start(t.Context(), r, servers.Setup{CPUs: r.Placements[0].Server})
	if err != nil {
		t.Fatal(err)
	}
	here := "WEFT_DIR=" + weft.Dir
	// The system's list may lag behind the instance.
	if err := weft.Until(t.Context(), func() error {
		return plain(t, "load http "+site.SmallPath+" --duration=1ms --plot=none", here).Run()
	}); err != nil {
		t.Fatal(err)
	}
	for line, env := range map[string]string{
		"http " + site.SmallPath + " --dir " + weft.Dir:     "",
		"http " + weft.URL(site.SmallPath):                  "",
		"calls " + site.EchoFunction:                        here,
		"locks --keys=1":                                    here,
		"locks --central=" + weft.CentralAddress().String(): "WEFT_TOKEN=" + testenv.Must(weft.Token()),
	} {
		cmd := plain(t, "load "+line+" --rate=400 --duration=50ms --timeout=1m --json", strings.Fields(env)...)
		var complaint strings.Builder
		cmd.Stderr = &complaint
		var result userload.Result
		output, err := cmd.Output()
		if err != nil || json.Unmarshal(output, &result) != nil || result.Succeeded != 20 || !(result.P50 > 0) {
			t.Fatalf("%s: %v\n%s%s", line, err, output, &complaint)
		}
		if plot, err := os.ReadFile(filepath.Join(cmd.Dir, result.Plot)); err != nil || !strings.Contains(string(plot), "Latency at 400/s") {
			t.Errorf("%s: the plot %q is wrong: %v", line, result.Plot, err)
		}
	}
	for line, want := range map[string]string{
		"":                           "name the kind of load",
		"http":                       "give one argument",
		"http products":              "must be a path",
		"http / --header=Cookie:a=b": "put the Cookie line into --header-file",
		"http http://a:b@" + weft.Address.String(): "password in a URL",
		"calls missing":                 "no load was sent",
		"locks --rate=0":                "--rate must be",
		"locks --dir=.":                 "no central services are running in .",
		"locks --plot=missing/plot.svg": "give --plot another file",
		"locks --central=" + weft.CentralAddress().String(): "WEFT_TOKEN",
	} {
		if output, err := plain(t, "load "+line+" --timeout=1m", here).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: got %v and %q, want a failure with %q", line, err, output, want)
		}
	}
}
