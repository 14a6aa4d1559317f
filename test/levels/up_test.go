package levels

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestRestartingNeverUndoesADeploy(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	h.awaitRows("controller:running central:running icm:running shop/1:running")
	name, err := os.ReadFile("/proc/" + strconv.Itoa(h.Running("worker")) + "/comm")
	must(t, err)
	equal(t, string(name), "shop\n")
	h.deploy("shop", "two")
	h.settle(`"number": 2`)

	h.start("./shop")
	equal(t, h.get("/"), "two")
	h.start("./shop", "-v")
	h.awaitAnswer("/", "two -v")
	h.settle(`"number": 3`)
	h.start()
	equal(t, h.get("/"), "two -v")
	h.start(h.build("shop", "three"))
	equal(t, h.get("/"), "three")
	h.start(h.build("blog", "four"))
	equal(t, h.get("/"), "four")
	testenv.Eventually(t, "unused binaries to go", func() bool { return len(h.binaries()) <= 2 })
}

func TestEmptySystemSaysHowToDeploy(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.launch()
	h.AwaitOutput("has no application.*weft deploy")
	h.awaitRows("controller:running central:running icm:running")
	h.deploy("shop", "one")
	h.AwaitServing()
	equal(t, h.get("/"), "one")
}

func TestOneTimeStepComesFirstAndOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.put("step.fail", nil)
	h.launch(h.put("shop", binary(t, stepped, "one")))
	equal(t, h.Wait(), 1)
	_, lastWords, _ := strings.Cut(h.Output(), "weft: ")
	contains(t, lastWords, "no release to run", "step was told to fail")

	h.remove("step.fail")
	h.put("step.hold", nil)
	h.launch("./shop")
	h.Await("task", "to run the step", func(row server.ProcessStatus) bool { return row.Name == "shop/step" })
	contains(t, h.rows(), "offline-deployment:running")
	h.remove("step.hold")
	h.AwaitServing()
	h.AwaitOutput(`(?s)migrated to one.*msg=serving`)
	h.settle()
	h.start("./shop")
	equal(t, strings.Contains(h.Output(), "migrated"), false)

	h.put("step.fail", nil)
	h.start(h.put("shop", binary(t, stepped, "two")))
	equal(t, h.get("/"), "one")
	h.Await("task", "to have failed", func(row server.ProcessStatus) bool { return row.State == "failed" })
	contains(t, h.Run("ps"), "offline-deployment", "step was told to fail")

	h.remove("step.fail")
	h.Run("restart", "shop")
	equal(t, h.get("/"), "two")
	h.awaitRows("controller:running central:running icm:running shop/1:running")
}

func TestDropFolder(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	const drop = ".weft/drop/"
	whole := binary(t, plain, "half")
	h.build(drop+"blog", "one")
	h.build(drop+"shop", "two")
	h.put(drop+"shop.toml", []byte("[app]\nargs = ['-x']\nroutes = ['/shop']\n"))
	h.put(drop+"half", whole[:len(whole)/2])
	h.put(drop+"script", []byte("#!/bin/sh\n"))
	h.put(drop+"lonely.toml", nil)
	h.put(drop+"shop.bak", whole)
	h.put(drop+"wrong", whole)
	h.put(drop+"wrong.toml", []byte("[http]\nloops = 1\n"))
	h.put(drop+"zebra", whole)
	h.put(drop+"zebra.toml", []byte("[app]\nname = 'shop'\n"))
	open, err := os.OpenFile(h.put(drop+"open", whole), os.O_WRONLY, 0)
	must(t, err)
	defer open.Close()

	h.start()
	h.awaitAnswer("/", "one")
	h.awaitAnswer("/shop", "two -x")
	h.awaitRows("controller:running central:running icm:running blog/1:running shop/1:running")
	for _, line := range []string{"half .*is incomplete", "script .*not a script", "lonely.toml .*no binary lonely", "shop.bak .*backup",
		"wrong .*sets http.loops", "zebra .*the application shop already", "open .*still being written"} {
		h.AwaitOutput(`skipped a file in the drop folder" file=` + line)
	}

	h.deploy("shop", "three")
	h.settle(`"number": 2`)
	h.build(drop+"blog", "four")
	h.start()
	h.awaitAnswer("/", "four")
	equal(t, h.get("/shop"), "three -x")
}

func TestCentralServicesAloneTakeTheDropFolder(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.options.Deployed, h.options.Flags = false, nil
	h.build(".weft/drop/shop", "one")
	h.launch()
	h.Central = h.AwaitOutput(`msg="central services are up" at=(\S+) `)[1]
	a := h.joiner("a")
	a.start()
	equal(t, a.get("/"), "one")
}

func TestRollbackEndsAHungStep(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	h.put("step.hold", nil)
	deploy := h.Command("deploy", "--name", "shop", h.put("upload", binary(t, stepped, "two")))
	must(t, deploy.Start())
	h.Await("task", "to run the step", func(row server.ProcessStatus) bool { return row.Name == "shop/step" })
	h.Run("rollback", "shop")
	equal(t, deploy.Wait() != nil, true)
	equal(t, h.rows(), "controller:running central:running icm:running shop/1:running")
}

func TestWatchFollowsABuild(t *testing.T) {
	t.Parallel()
	h := newRacedHost(t)
	path := h.build("shop", "one")
	h.start("--watch", path)
	h.settle()

	next := binary(t, plain, "two")
	h.remove("shop")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o700)
	must(t, err)
	_, err = file.Write(next[:len(next)/2])
	must(t, err)
	equal(t, h.get("/"), "one")
	_, err = file.Write(next[len(next)/2:])
	must(t, err)
	must(t, file.Close())
	h.awaitAnswer("/", "two")

	h.put("shop", next[:len(next)/2])
	h.AwaitOutput("old release serves on.*is incomplete")
	h.put("bad.fail", nil)
	h.build("shop", "bad")
	h.AwaitOutput("old release serves on.*bad was told to fail")
	equal(t, h.get("/"), "two")
	h.build("shop", "three")
	h.awaitAnswer("/", "three")
	h.awaitRows("controller:running central:running icm:running shop/1:running")
}

// The archive was written by the first release of Weft. It leaves out the credentials.
func TestStateDirectoryOfTheFirstReleaseStarts(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	must(t, os.Mkdir(h.path(".weft"), 0o700))
	must(t, exec.Command(testenv.Program(t, "tar"), "-xzof", "testdata/first-release.tar.gz", "-C", h.path(".weft")).Run())
	h.start(h.build("shop", "one"))
	h.settle(`"number": 1`)
	equal(t, h.get("/"), "one")
	contains(t, h.Run("groups")+h.Run("token", "list")+h.Run("instances"), "SALES", "batch", "running,drained")
}
