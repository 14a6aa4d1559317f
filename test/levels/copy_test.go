package levels

import (
	"os"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// damage flips a byte of a binary that no process runs, and keeps its size and times.
func damage(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	content, err := os.ReadFile(path)
	must(t, err)
	content[len(content)-1]++
	must(t, os.WriteFile(path, content, 0))
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func TestDamagedAndMissingBinariesAreFetchedAgain(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle(`"number": 1`)
	h.stop()
	h.remove("shop")
	damage(t, h.binaries()[0])
	h.put(".weft/binaries/stray/@binary", nil)
	h.put(".weft/instance.json", []byte("{"))
	h.start()
	equal(t, h.get("/"), "one")
	h.AwaitText("a local binary is damaged")
	testenv.Eventually(t, "the stray file to go", func() bool { return len(h.binaries()) == 1 })

	h.remove(".weft/binaries")
	testenv.Eventually(t, "the binary to be back", func() bool { return len(h.binaries()) == 1 })
	h.awaitRows("controller:running central:running icm:running shop/1:running")
	h.Run("restart", "shop")
	equal(t, h.get("/"), "one")
}

func TestUpStartsWithoutItsCentralServices(t *testing.T) {
	t.Parallel()
	h := newRacedHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	h.deploy("shop", "two")
	h.settle(`"number": 2`)
	h.stop()
	must(t, os.Rename(h.path(".weft/system.db"), h.path("system.db")))
	h.put(".weft/system.db", []byte(strings.Repeat("damage", 1000)))

	h.start("./shop")
	equal(t, h.get("/"), "two")
	h.AwaitText("starting from its local copy")
	contains(t, h.Run("ps"), "home started from its local copy, because central services are away")

	h.start(h.put("shop", binary(t, stepped, "unmigrated")))
	equal(t, h.get("/"), "two")

	h.start(h.build("shop", "three"))
	equal(t, h.get("/"), "three")
	contains(t, h.problem(), "started from the given binary")
	h.build("shop", "four")
	h.Run("restart", "shop")
	equal(t, h.get("/"), "four")

	testenv.Eventually(t, "the old worker to end", func() bool { return strings.Count(h.rows(), "shop/1") == 1 })
	worker := h.Running("worker")
	must(t, os.Rename(h.path("system.db"), h.path(".weft/system.db")))
	h.Run("restart", "central")
	h.settle(`"number": 3`)
	equal(t, h.Await("worker", "to be of the release", func(row server.ProcessStatus) bool { return row.Release == 3 }).PID, worker)
}

func TestInstanceStartsFromItsCopyAndCatchesUp(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.options.Flags = append(h.options.Flags, "--system", "PRD")
	h.start(h.build("shop", "one"))
	h.settle()
	a := h.joiner("a")
	a.options.Plain = false
	a.start()
	a.settle(`"number": 1`)
	info, err := os.Stat(a.path(".weft/instance.json"))
	must(t, err)
	equal(t, info.Mode().Perm(), 0o600)
	a.stop()
	h.deploy("shop", "two")

	resume := h.pauseCentral()
	a.put("two.hold", nil)
	a.start()
	equal(t, a.get("/"), "one")
	equal(t, a.ready(), true)
	contains(t, a.problem(), "started from its local copy")
	pool, err := client.NewPool([]string{a.AwaitOutput(`msg="taking calls" at=(\S+) `)[1]}, client.PoolOptions{Token: h.Token("client"), System: "PRD"})
	must(t, err)
	defer pool.Close()
	_, err = pool.Call(t.Context(), "absent", nil)
	contains(t, err.Error(), "absent") // so the token and the system were known

	resume()
	a.awaitAnswer("/_weft/ready", "503")
	contains(t, a.problem(), "is behind its system, as it lacks release 2 of shop")
	testenv.Eventually(t, "a to be listed as behind", func() bool { return strings.Contains(h.Run("instances"), "behind") })
	equal(t, a.get("/"), "one")
	a.remove("two.hold")
	a.awaitAnswer("/", "two")
	a.settle(`"number": 2`)
	testenv.Eventually(t, "a to be ready", a.ready)
	testenv.Eventually(t, "the old binary to go", func() bool { return len(a.binaries()) == 1 })
}

func TestInstanceWaitsWithoutACopyThatItCanUse(t *testing.T) {
	t.Parallel()
	h, other := newHost(t), newHost(t)
	h.start(h.build("shop", "one"))
	other.launch()
	h.settle()
	other.settle()
	a := h.joiner("a")
	a.start()
	a.settle(`"number": 1`)
	a.stop()
	stranger := other.joiner("a") // with the same system ID, and names
	stranger.options.Home = a.options.Home
	defer h.pauseCentral()()
	defer other.pauseCentral()()

	giveUp := func(instance *host, why string) {
		instance.launch("--join-timeout", "2s")
		equal(t, instance.Wait(), 1)
		contains(t, instance.Output(), why, "gave up on")
		equal(t, strings.Contains(instance.Output(), "msg=serving"), false)
	}
	giveUp(stranger, "it is of another system")
	damage(t, a.binaries()[0])
	giveUp(a, "a local binary is damaged")
}

func TestBrokenApplicationKeepsOthersUnreadyOnlyForAWhile(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	a := h.joiner("a")
	a.options.Config += "ready_timeout = '2s'\n"
	a.start()
	h.deploy("blog", "first", "--create")
	a.settle(`"name": "blog"`)
	a.stop()
	h.deploy("shop", "two")

	resume := h.pauseCentral()
	a.put("two.fail", nil)
	a.start()
	resume()
	a.AwaitOutput("the instance is behind its system")
	testenv.Eventually(t, "a to be ready, and to say what it lacks", func() bool {
		return strings.Contains(a.problem(), "lacks release 2 of shop: the new shop/1") && a.ready()
	})
	equal(t, a.get("/"), "one")
	a.remove("two.fail")
	a.awaitAnswer("/", "two")
	a.settle()
}

func TestRolloutsMakeNoInstanceUnready(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	a := h.joiner("a")
	a.options.Plain = false
	a.start()
	h.deploy("blog", "first", "--create")

	// Another application's rollouts end, and are pushed, while that of shop waits on a.
	a.put("two.hold", nil)
	slow := h.Command("deploy", "--name", "shop", h.build("slow", "two"))
	must(t, slow.Start())
	a.Await("worker", "to start", func(row server.ProcessStatus) bool { return row.App == "shop" && row.Release == 2 })
	h.deploy("blog", "second")
	equal(t, a.ready(), true)
	a.remove("two.hold")
	must(t, slow.Wait())

	h.put("bad.fail", nil) // a has switched by then, and goes back
	equal(t, h.Command("deploy", "--name", "shop", h.build("upload", "bad")).Run() != nil, true)
	equal(t, a.get("/"), "two")
	equal(t, strings.Contains(a.Output()+h.Output(), "is behind"), false)
}

func TestLocalBinaryStandsInUntilTheNextDeploy(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	h.deploy("blog", "first", "--create")
	a := h.joiner("a")
	a.start(a.build("shop", "local"))
	a.awaitRows("controller:running icm:running shop/1:running")
	equal(t, a.get("/"), "local")

	a.put("bad.fail", nil)
	a.build("shop", "bad")
	output, _ := a.Command("restart").CombinedOutput()
	contains(t, string(output), "bad was told to fail")
	equal(t, h.Command("deploy", "--name", "shop", h.build("upload", "bad")).Run() != nil, true)
	equal(t, a.get("/"), "local")
	a.build("shop", "newer")
	a.Run("restart", "shop")
	equal(t, a.get("/")+" "+h.get("/"), "newer one")

	h.deploy("shop", "two")
	equal(t, a.get("/"), "two")
	a.settle(`"ended": true`)
	h.Run("rollback", "shop")
	equal(t, a.get("/"), "one")
	a.start("./shop")
	equal(t, a.get("/"), "one")
	a.stop()
	a.options.Token = h.joiner("later").options.Token
	a.start("./shop")
	equal(t, a.get("/"), "one")
	a.AwaitText("the given binary does not run")
	a.start(a.build("shop", "newest"))
	equal(t, a.get("/"), "newest")
}
