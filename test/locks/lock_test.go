package locks_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// remote starts a command that has only an address and a token.
func (s system) remote(address, token, command string, args ...string) *systemtest.Process {
	cmd := s.Command(append([]string{command, "--central", address}, args...)...)
	cmd.Dir, cmd.Env = s.t.TempDir(), append(os.Environ(), "WEFT_TOKEN="+token)
	return systemtest.Start(s.t, cmd)
}

// shell returns a script with weft on its PATH.
func (s system) shell(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = s.Home, append(os.Environ(), "PATH="+filepath.Dir(s.Command().Path)+":"+os.Getenv("PATH"))
	return cmd
}

// family starts a command under the lock "job" with a child, and an orphan in a
// session of its own. It returns the IDs of the three and of the lock's holder.
func (s system) family(flags ...string) (p *systemtest.Process, pids []int, holder int) {
	s.t.Helper()
	const script = `trap '' TERM; sleep 120 & echo family $$ $! $(setsid sleep 120 >&2 & echo $!) $PPID; wait`
	p = s.Begin(append(append([]string{"lock"}, flags...), "job", "--", "sh", "-c", script)...)
	for _, pid := range p.AwaitOutput(`family (\d+) (\d+) (\d+) (\d+)\n`)[1:] {
		pids = append(pids, number(s.t, pid))
	}
	return p, pids[:3], pids[3]
}

func TestLockRunsItsCommandAsAShellWould(t *testing.T) {
	s := plainCentral(t)
	s.write("bare", "echo ran $1")
	s.write("three", "from three\n")
	for script, want := range map[string]string{
		`echo piped | weft lock a -- tr a-z A-Z | cat`:                       "PIPED\n",
		`weft lock a -- sh -c 'exit 7'; echo $?`:                             "7\n",
		`weft lock a -- sh -c 'kill -KILL $$'; echo $?`:                      "137\n",
		`weft lock a -- printf '%s|' '' -- '--dir' 'a b'`:                    "|--|--dir|a b|",
		`weft lock a -- ./bare one`:                                          "ran one\n",
		`weft lock a -- sh -c 'cat <&3' 3<three`:                             "from three\n",
		`weft lock a -- yes | head -1`:                                       "y\n",
		`weft lock a -- no-such-program 2>&-; echo $?`:                       "127\n",
		`weft lock a -- ./weft.toml 2>&-; echo $?`:                           "126\n",
		`weft lock a -- weft lock b -- env | grep ^WEFT_ | grep -vc NO_SKIP`: "1\n",
		`nohup weft lock a -- sh -c 'kill -HUP $$; echo alive'`:              "alive\n",
		`weft lock a -- sh -c '(sleep 0.05; echo late) &' | cat`:             "late\n",
		`weft lock --mode S a -- weft lock --mode s a -- echo ok`:            "ok\n",
	} {
		p := systemtest.Start(t, s.shell(script))
		if p.Wait(); p.Output() != want {
			t.Errorf("%s: got %q, want %q", script, p.Output(), want)
		}
	}
	s.expectHeld("")
}

func TestLocksExcludeEachOtherWithRisingFences(t *testing.T) {
	s := plainCentral(t)
	s.write("count", "0")
	const job = `weft lock count -- sh -c 'n=$(cat count); echo $WEFT_FENCE >>fences; echo $((n+1)) >count'`
	p := systemtest.Start(t, s.shell(strings.Repeat(job+" & ", 12)+"wait; cat count; sort -cnu fences && wc -l <fences"))
	if p.Exits(0); p.Output() != "12\n12\n" {
		t.Errorf("got %q", p.Output())
	}
}

func TestKeysAndWaiting(t *testing.T) {
	s := plainCentral(t)
	held := s.lock(client.Exclusive("stock", "-5", "bolt"))
	for key, code := range map[string]int{
		"stock": 9, "stock --field -5": 9, "stock --any bolt": 9, "stock --any --any": 9, "stock --field=-5 --any x": 9,
		"stock * bolt": 0, "stock --any nut": 0, "stock bolt --any": 0, "stocks": 0,
	} {
		p := s.Begin(strings.Fields("lock --wait 0 --conflict-exit-code 9 " + key + " -- true")...)
		if got := p.Wait(); got != code {
			t.Errorf("%s: exit code %d, %s", key, got, p.Output())
		}
	}
	expectOneLine(t, s.Begin("lock", "stock", "--wait", "50ms", "--", "echo", "ran"), `"stock" "-5" "bolt" is held`, `"the test"`)

	interrupted := s.Begin("lock", "stock", "--", "echo", "ran")
	s.awaitWaiters(1)
	interrupted.Signal(syscall.SIGTERM)
	if interrupted.Exits(143); interrupted.Output() != "" {
		t.Errorf("it said %q", interrupted.Output())
	}
	s.awaitWaiters(0)

	patient := s.remote(s.Central, s.Token("client"), "lock", "stock", "--", "echo", "ran")
	s.awaitWaiters(1)
	s.Crash("central")
	must(t, held.Unlock(t.Context()))
	patient.Exits(0, "ran")
}

func TestSignalsReachTheCommand(t *testing.T) {
	s := central(t)
	p := s.Begin("lock", "job", "--", "sh", "-c",
		`for s in HUP INT QUIT USR1; do trap "echo got $s" $s; done; trap 'exit 42' TERM; echo ready; while :; do sleep 0.01; done`)
	p.AwaitOutput("ready")
	for name, signal := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1} {
		p.Signal(signal)
		p.AwaitOutput("got " + name)
	}
	s.expectHeld(`E "job"`)
	p.Signal(syscall.SIGTERM)
	p.Exits(42)
	s.expectHeld("")
}

func TestKilledLockTakesItsCommandsFamilyAlong(t *testing.T) {
	s := central(t)
	p, pids, _ := s.family()
	p.Signal(syscall.SIGKILL)
	must(t, s.lock(client.Exclusive("job")).Unlock(t.Context()))
	expectGone(t, pids...)
	s.expectNoExpiry()

	p, pids, holder := s.family("--ttl", "1h")
	s.signal(holder, syscall.SIGKILL)
	s.lock(client.Exclusive("job"))
	expectGone(t, pids...)
	p.Exits(137, "was ended, and the command with it")
	s.expectNoExpiry()
}

func TestCommandDiesBeforeTheLockOfAStoppedHolderIsGrantedAgain(t *testing.T) {
	s := plainCentral(t)
	p, pids, holder := s.family("--ttl", "6s")
	s.signal(holder, syscall.SIGSTOP)
	s.lock(client.Exclusive("job"))
	expectGone(t, append(pids, holder)...)
	p.Exits(75, "did not renew its lease in time")
}

func TestAReleaseThatFailsIsReported(t *testing.T) {
	s := central(t)
	s.write("hold", "")
	p := s.Begin("lock", "--ttl", "1h", "--wait", "0", "job", "--", "sh", "-c", "echo ready; while [ -e hold ]; do sleep 0.01; done; exit 4")
	p.AwaitOutput("ready")
	defer s.outage()()
	s.remove("hold")
	p.Exits(4, "may stay held until its lease runs out")
}

func TestASignalToTheGroupReachesTheCommandOnce(t *testing.T) {
	s := central(t)
	const script = `trap 'echo term-$((n+=1))' TERM; trap 'echo total-$n-$((m+=1))' USR1; echo ready $PPID; while :; do sleep 0.01; done 2>&-`
	p := s.Begin("lock", "--ttl", "1h", "job", "--", "sh", "-c", script)
	parent, holder := p.PID(), number(t, p.AwaitOutput(`ready (\d+)\n`)[1])
	sent, counts := 0, 0
	terminate := func(pid int) {
		s.signal(pid, syscall.SIGTERM)
		sent++
		p.AwaitOutput(fmt.Sprint("term-", sent, "\n"))
	}
	expectEachOnce := func(when string) {
		t.Helper()
		s.signal(parent, syscall.SIGUSR1) // it is passed on after any before it
		counts++
		if got := number(t, p.AwaitOutput(fmt.Sprintf(`total-(\d+)-%d\n`, counts))[1]); got != sent {
			t.Fatalf("%s, the command got %d of %d signals", when, got, sent)
		}
	}
	for range 5 {
		terminate(-parent)
	}
	expectEachOnce("in a row")

	for name, stalled := range map[string]int{"parent": parent, "holder": holder} {
		resume := systemtest.Pause(t, stalled)
		terminate(-parent)
		terminate(-parent)                 // which the stalled process sees as one with the first
		time.Sleep(250 * time.Millisecond) // longer than a signal is held back
		resume()
		expectEachOnce("with the " + name + " stalled")
		terminate(stalled)
		expectEachOnce("sent to the " + name + " alone")
	}
	s.signal(-parent, syscall.SIGHUP)
	p.Exits(129)
	s.expectHeld("")
}

func TestCommandDiesBeforeALostLockIsGrantedAgain(t *testing.T) {
	s := central(t)
	through, cut := relay(t, s.Central)
	t.Cleanup(cut)
	const script = `setsid sleep 120 & echo family $$ $!; wait`
	p := s.remote(through, s.Token("client"), "lock", "--ttl", "6s", "job", "--", "sh", "-c", script)
	pids := p.AwaitOutput(`family (\d+) (\d+)\n`)
	cut()
	s.lock(client.Exclusive("job"))
	expectGone(t, number(t, pids[1]), number(t, pids[2]))
	p.Exits(75, "the command was killed")
	p.AwaitOutput("could not be renewed|did not renew") // the second if the holder is stalled just then
}

func TestCommandDiesWhenItsLockIsRemoved(t *testing.T) {
	s := central(t)
	p, pids, _ := s.family()
	s.Run("locks", "--remove", "job")
	p.Exits(75, "removed by an administrator")
	expectGone(t, pids...)
}

func TestCommandRunsOnWhileCentralServicesRestart(t *testing.T) {
	s := central(t)
	s.write("hold", "")
	p := s.Begin("lock", "job", "--", "sh", "-c", "echo ready; while [ -e hold ]; do sleep 0.01; done; sleep 120 & echo left $!")
	p.AwaitOutput("ready")
	end := s.outage()
	listing := s.Begin("locks")
	end()
	listing.Exits(0, `"job"`, "weft lock: sh")
	s.remove("hold")
	p.Exits(0, "left processes behind")
	expectGone(t, number(t, p.AwaitOutput(`left (\d+)`)[1]))
	s.expectHeld("")
}

func TestLockOnATerminal(t *testing.T) {
	bash := testenv.Program(t, "bash")
	s := central(t)
	cmd := s.shell(fmt.Sprintf("exec %s --norc --noediting -i", bash))
	terminal := onTerminal(t, cmd)
	s.write("job", `trap 'echo interrupt-$((n+=1))' INT; echo "ready-$$-"; until read line; do :; done; echo "read-$line-$((n))"`)

	terminal.enter("weft lock --ttl 5s job -- sh job | (trap '' INT; cat)\n")
	pid := number(t, terminal.await(`ready-(\d+)-`)[1])
	terminal.enter("\x03")
	terminal.await("interrupt-1")

	// A suspended command keeps its lock for longer than its lease.
	terminal.enter("\x1a")
	terminal.await("Stopped")
	expectOneLine(t, s.Begin("lock", "--wait", "5500ms", "job", "--", "true"), "is held")
	if !systemtest.Alive(pid) {
		t.Error("the suspended command was killed")
	}
	terminal.enter("fg\n")
	terminal.await(`(?s)fg.*weft lock`)
	terminal.enter("typed\n")
	terminal.await("read-typed-1")
	s.awaitHeld("")

	terminal.enter("bash -c 'weft lock job -- cat -n; exit 3'; echo status-$?\n")
	s.awaitHeld(`E "job"`)
	terminal.enter("running\n")
	terminal.await(`1\s+running`)
	terminal.enter("\x03")
	s.awaitHeld("")
	terminal.enter("echo status-$?\n")
	if status := terminal.await(`status-(\d+)`)[1]; status != "130" {
		t.Errorf("Ctrl-C did not stop the script, which ended with %s", status)
	}
}
