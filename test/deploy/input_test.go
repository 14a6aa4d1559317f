package deploy_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// patched returns the subject with text of the same length replaced, which takes far less time than another build.
func (s *system) patched(folder, text, replacement string) string {
	return s.file(folder, []byte(strings.ReplaceAll(string(s.subject()), text, replacement)))
}

func TestBadInputGetsAClearErrorAndTheOldReleaseServesOn(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation + "max_release_size = \"32MiB\"\n"})
	finish, v2 := s.load(s.urls()...), s.binary("v2")
	otherArch := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	for want, args := range map[string][]string{
		"not a script":                {s.file("script", []byte("#!/bin/sh\nexec sleep 1\n"))},
		"is incomplete":               {s.file("cut", s.subject()[:3<<20])},
		"does not exist":              {"./shop"},
		"does not import":             {"--name", "shop", s.Command().Path},
		"GOARCH=" + otherArch:         {s.patched("arch", "GOARCH="+runtime.GOARCH, "GOARCH="+otherArch)},
		"deploy.max_release_size":     {s.file("large", append(s.subject(), make([]byte, 32<<20)...))},
		"add a new one with --create": {"--name", "shpo", v2},
		"cannot name an application":  {"--name", "../shop", "--create", v2},
		"from 1 to 99":                {"--canary", "100", v2},
		"put --canary before":         {v2, "--canary", "10"},
		"cannot name a variable":      {"--env", "=1", v2},
		"must be UTF-8":               {v2, "\xff"},
		"built with a newer Weft":     {s.binary("v1"), "-fault", "sdk"},
		"built with an older Weft":    {s.patched("sdk", "SpeaksVersion1", "SpeaksVersion0")},
		"has a scheme":                {"--route", "https://example.com", v2},
	} {
		s.Begin(append([]string{"deploy"}, args...)...).Exits(1, want)
	}
	s.Begin("rollback", "shop").Exits(1, "no release before 1")
	s.Begin("promote", "shop").Exits(1, "has no canary")
	s.Begin("stop", "shpo").Exits(1, "did you mean shop?")
	equal(t, finish(), "v1")
}

// smallDisk mounts a file system in memory until the test ends.
func smallDisk(t *testing.T) string {
	t.Helper()
	testenv.Root(t, "to mount a small disk")
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256m"); err != nil {
		testenv.Skip(t, "cannot mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { testenv.Check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fill leaves a disk a megabyte, and returns how to free it again.
func fill(t *testing.T, dir string) (free func()) {
	t.Helper()
	var disk syscall.Statfs_t
	testenv.Check(t, syscall.Statfs(dir, &disk))
	ballast := testenv.Must(os.Create(filepath.Join(dir, rand.Text())))
	defer ballast.Close()
	testenv.Check(t, syscall.Fallocate(int(ballast.Fd()), 0, 0, int64(disk.Bavail)*disk.Bsize-1<<20))
	return func() { testenv.Check(t, os.Remove(ballast.Name())) }
}

func TestAFullDiskFailsTheDeployAndNothingElse(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation, home: smallDisk(t)})
	cramped := &instance{name: "cramped"}
	s.instances = append(s.instances, cramped)
	s.launch(cramped, smallDisk(t))
	cramped.AwaitServing()
	finish := s.load(s.urls()...)
	for _, home := range []string{s.Home, cramped.Home} {
		free := fill(t, home)
		s.Begin("deploy", s.binary("v2")).Exits(1, "the disk of", "is full")
		s.expectServing("v1")
		free()
	}
	s.Run("deploy", s.binary("v2"))
	s.expectServing("v2")
	finish()
}

func TestCommandsWorkFromAnotherHostWithADeployToken(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation})
	secret := s.NewToken("ci", "deploy:shop")
	remote := func(command string, args ...string) *systemtest.Process {
		cmd := exec.Command(s.Command().Path, append([]string{command, "--central", s.Central}, args...)...)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "WEFT_TOKEN="+secret, "MARK=-hush")
		return systemtest.Start(t, cmd)
	}
	remote("deploy", "--env", "MARK", s.binary("v2")).Exits(0, "uploading", "shop serves release 2 on 1 instance")
	s.expectServing("v2-hush")
	again, listing := remote("deploy", s.binary("v1")), remote("releases", "--json")
	again.Exits(0, "shop serves release 3")
	s.expectServing("v1-hush")
	listing.Exits(0, `"by": "ci"`, `"MARK"`)
	if output := again.Output() + listing.Output() + s.Run("audit"); strings.Contains(output, "uploading") || strings.Contains(output, "hush") {
		t.Errorf("a known binary was uploaded, or a variable's value is shown:\n%s", output)
	}
	remote("rollback", "shop", "--to", "1").Exits(0, "shop serves release 1")
	remote("stop", "shop").Exits(1, "needs the scope admin")
	remote("deploy", "--name", "blog", "--create", s.binary("v2")).Exits(1, "needs the scope deploy:blog")
	s.expectServing("v1")
}

func TestApplicationsAreAddedStoppedAndRemoved(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 1, config: noProbation, raced: true})
	web := s.instances[0]
	systemtest.Contains(t, s.Run("deploy", "--name", "blog", "--create", "--route", "/blog", "--env", "MARK=-blog", "--env", "NOTES="+s.notes, s.binary("v1")), "blog serves release 1")
	equal(t, []string{web.get("/"), web.get("/blog/1")}, "v1", "v1-blog")
	s.Begin("deploy", "--route", "/blog", s.binary("v1")).Exits(1, "blog has the route /blog already")

	s.Run("stop", "blog")
	systemtest.Contains(t, web.get("/blog/1"), "503")
	apps := systemtest.List[server.AppStatus](s.System, "apps")
	equal(t, []string{apps[0].State, apps[0].Routes[0], apps[1].State, apps[1].Routes[0], apps[1].Instances[0].Instance}, "stopped", "/blog", "running", "/", "web1")
	systemtest.Contains(t, s.Run("deploy", "--name", "blog", "--env", "MARK=-new", s.binary("v1")), "stays stopped until weft start blog")
	s.Run("start", "blog")
	equal(t, []string{web.get("/blog/1")}, "v1-new")

	s.Run("undeploy", "blog")
	equal(t, []string{web.get("/blog/1")}, "v1")
	s.Begin("releases", "blog").Exits(1, `there is no application "blog"`)
	s.AwaitListing("audit", "undeploy", "start", "stop", "app.routes")
}
