package manual_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/internal/docpage"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestHello(t *testing.T) {
	t.Parallel()
	hello := systemtest.Up(t, systemtest.Options{App: "examples/hello"})
	equal(t, systemtest.Get(hello.URL).Text(), "Hello, world\n")
}

// TestGettingStarted types the page's commands into one shell, and wants the output that the page shows.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	home, address := t.TempDir(), systemtest.FreeAddress(t)
	ports := systemtest.WithFreePorts(fmt.Sprintf("[[http.listeners]]\naddress = %q\n", address))
	here := strings.NewReplacer("127.0.0.1:8000", address, "weft up ", fmt.Sprintf("echo '%s' >>weft.toml\nweft up ", ports))

	const endOfStep = "--- end of step\n"
	var steps []docpage.Step
	script := "set -e\ntrap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
	// The first block builds weft, which systemtest has done.
	for _, block := range docpage.Read(t, "docs/getting-started.md").Blocks[1:] {
		for _, step := range block.Steps() {
			steps = append(steps, step)
			script += here.Replace(step.Script) + "printf '\\n" + endOfStep + "'\n"
		}
	}
	shell := exec.Command(testenv.Program(t, "bash"), "-c", script+"wait\n")
	shell.Dir = home
	shell.Env = testenv.GoBuild().Env
	shell.Env = append(shell.Env, "checkout="+docpage.Root(), "no_proxy=127.0.0.1",
		"PATH="+filepath.Dir(systemtest.Build(t, "cmd/weft"))+":"+os.Getenv("PATH"),
		// The checkout's own packages have brought every module into the cache. Linking is quicker without symbols.
		"GOPROXY=off", "GOSUMDB=off",
		"GOFLAGS="+goEnv("GOFLAGS")+" -buildvcs=false -ldflags=-s")
	// A build on a busy machine can outlast the patience of systemtest, so only the test's own timeout bounds this.
	transcript := testenv.Must(os.Create(filepath.Join(home, "transcript")))
	defer transcript.Close()
	shell.Stdout, shell.Stderr = transcript, transcript
	err := shell.Run()
	outputs := strings.Split(string(testenv.Must(os.ReadFile(transcript.Name()))), endOfStep)
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(home, "tickets", "weft.log"))
		t.Fatalf("%s%v\n%s\n%s", steps[min(len(outputs), len(steps))-1].Script, err, outputs[len(outputs)-1], log)
	}
	for i, step := range steps {
		for _, line := range step.Output {
			if !shown(line).MatchString(outputs[i]) {
				t.Errorf("%sprinted\n%s\nand not\n%s", step.Script, outputs[i], line)
			}
		}
	}
}

func goEnv(name string) string {
	return strings.TrimSpace(string(testenv.Must(exec.Command("go", "env", name).Output())))
}

// shown matches a line of output as a page shows it, with "..." for what differs from run to run.
func shown(line string) *regexp.Regexp {
	pattern := strings.Join(strings.Fields(regexp.QuoteMeta(line)), " +")
	return regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, `\.\.\.`, ".*") + "$")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
