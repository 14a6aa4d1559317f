package calls

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// fakeSystem has real central services, which fake ports have joined as instances.
type fakeSystem struct {
	*systemtest.System
	admin       *client.Client
	ports       []*fakePort
	memberships []*client.Membership
}

func newFakeSystem(t *testing.T, instances int) *fakeSystem {
	s := &fakeSystem{System: systemtest.Up(t, systemtest.Options{}), ports: fakePorts(t, instances)}
	var err error
	s.admin, err = client.Dial(t.Context(), s.Central, client.WithToken(s.Token("admin")))
	testenv.Check(t, err)
	t.Cleanup(func() { s.admin.Close() })
	token, err := protocol.ParseToken(s.Token("admin"))
	testenv.Check(t, err)
	for _, port := range s.ports {
		port.with(func() { port.token = token })
		m, err := s.admin.Join(t.Context(), client.Member{Kind: protocol.KindInstance, Name: port.server.Instance, FunctionAddress: port.address}, client.JoinOptions{})
		testenv.Check(t, err)
		s.memberships = append(s.memberships, m)
	}
	return s
}

func (s *fakeSystem) change(t *testing.T, action protocol.GroupAction, instances ...string) {
	_, err := s.admin.ChangeGroup(t.Context(), protocol.GroupChange{Action: action, Group: "BATCH", Instances: instances})
	testenv.Check(t, err)
}

func awaitAnswersFrom(t *testing.T, to client.Callable, names ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("answers from ", names), func() bool {
		return slices.Equal(slices.Sorted(maps.Keys(shares(t, to, 1, 6))), names)
	})
}

func TestAPoolFollowsItsGroup(t *testing.T) {
	t.Parallel()
	s := newFakeSystem(t, 3)
	s.change(t, protocol.GroupSet, "a", "b")
	_, err := s.admin.Pool(t.Context(), "BATSH", client.PoolOptions{})
	wantError(t, err, `"BATSH" (did you mean BATCH?)`, client.ErrCallUnknown, client.ErrDidNotRun)
	pool, err := s.admin.Pool(t.Context(), "BATCH", client.PoolOptions{Policy: client.RoundRobin, MaxSilence: testenv.Patience})
	testenv.Check(t, err)
	defer pool.Close()
	awaitAnswersFrom(t, pool, "a", "b")

	kept := keepCalls(s.ports[0])
	first, second := inBackground(t.Context(), pool, "keep", nil), inBackground(t.Context(), pool, "keep", nil)
	s.change(t, protocol.GroupSet, "b", "c")
	awaitAnswersFrom(t, pool, "b", "c")
	(<-kept).sign()
	testenv.Check(t, <-first)
	testenv.Check(t, <-second)
	testenv.Eventually(t, "the former member's connection to close", func() bool { return s.ports[0].connections() == 0 })

	central := s.Running("central")
	testenv.Check(t, syscall.Kill(central, syscall.SIGKILL))
	for until := time.Now().Add(1500 * time.Millisecond); time.Now().Before(until); time.Sleep(10 * time.Millisecond) { // long enough for a logon
		if got := shares(t, pool, 1, 2); len(got) != 2 {
			t.Fatalf("while central services restart, calls go to %v", got)
		}
	}
	s.Running("central", central)
	testenv.Check(t, s.memberships[1].Leave(t.Context()))
	awaitAnswersFrom(t, pool, "c")

	s.change(t, protocol.GroupDelete)
	testenv.Eventually(t, "the group to be unknown", func() bool {
		_, err := pool.Call(t.Context(), "who", nil)
		return err != nil && strings.Contains(err.Error(), `"BATCH"`)
	})
	s.change(t, protocol.GroupSet, "a")
	testenv.Eventually(t, "the group to be back", func() bool { return <-inBackground(t.Context(), pool, "who", nil) == nil })
	s.Run("stop")
	awaitAnswersFrom(t, pool, "a")
}

// writeDestinations writes a file as Windows would. $PORT and $TOKEN in it are those of central services.
func (s *fakeSystem) writeDestinations(t *testing.T, text string) {
	_, port, _ := strings.Cut(s.Central, ":")
	text = strings.NewReplacer("$PORT", port, "$TOKEN", s.Token("admin"), "\n", "\r\n").Replace(text)
	testenv.Check(t, os.WriteFile(filepath.Join(s.Home, "sapnwrfc.ini"), []byte("\uFEFF"+text), 0o600))
}

func TestDestinations(t *testing.T) {
	t.Parallel()
	s := newFakeSystem(t, 2)
	s.change(t, protocol.GroupSet, "b")
	s.writeDestinations(t, `[DEFAULT]
mshost = 127.0.0.1
msserv = $PORT
passwd = "$TOKEN"
Ask Kim before you change this
DEST=WFT
DEST=NIGHT
R3NAME=WFT

GROUP=BATCH
DEST=ERP
DEST=ONE
ASHOST=`+s.ports[0].address+`
DEST=OTHER
ASHOST=`+s.ports[0].address+`
SYSID=ERP
DEST=BROKEN
ASHOST=127.0.0.1
SYSNR=one
DEST=TAX
GWHOST=127.0.0.1
GWSERV=$PORT
TPNAME=tax
REG_COUNT=3
SYSID=WFT
PASWD=$TOKEN
`)
	file, err := client.LoadDestinations(s.Home)
	testenv.Check(t, err)
	open := func(name string) *client.Destination {
		d, err := file.Open(t.Context(), name, client.PoolOptions{})
		testenv.Check(t, err)
		t.Cleanup(func() { d.Close() })
		return d
	}
	awaitAnswersFrom(t, open("wft"), "a", "b")
	awaitAnswersFrom(t, open("NIGHT"), "b")
	awaitAnswersFrom(t, open("ONE"), "a")
	expect(t, s.System, "", 1, `no registered program "tax"`, "ping", "TAX")

	var functions client.Functions
	functions.Register("rate", func(context.Context, []byte) ([]byte, error) { return []byte("19%"), nil })
	registrations, err := open("TAX").Register(t.Context(), &functions)
	if err != nil || len(registrations) != 3 {
		t.Fatalf("%d registrations, %v", len(registrations), err)
	}
	expect(t, s.System, "", 0, "19%", "call", "--dest", "TAX", "rate")
	expect(t, s.System, "", 0, "19%", "call", "--program", "tax", "rate")
	expect(t, s.System, "", 2, "did you mean tax?", "call", "--program", "tux", "rate")
	expect(t, s.System, "", 2, "did you mean BATCH?", "call", "--group", "BATSH", "who")
	expect(t, s.System, "", 2, "sapnwrfc.ini:14: destination OTHER: "+s.ports[0].address+" belongs to the system WFT, not ERP", "call", "--dest", "OTHER", "who")

	for name, want := range map[string]struct {
		code int
		text string
	}{
		"NIGHT":  {0, "NIGHT reaches the instance b of the system WFT at " + s.ports[1].address + ", through the logon group BATCH"},
		"TAX":    {0, "(registrations: 3)"},
		"ERP":    {1, "sapnwrfc.ini:11: destination ERP: " + s.Central + " belongs to the system WFT, not ERP"},
		"BROKEN": {1, `sapnwrfc.ini:19: the destination BROKEN cannot be used: SYSNR is "one"`},
		"NIGTH":  {1, `there is no destination "NIGTH" (did you mean NIGHT?)`},
	} {
		output := expect(t, s.System, "", want.code, want.text, "ping", name)
		systemtest.Contains(t, output, "sapnwrfc.ini:5: ignored, as it is not KEY=VALUE: Ask Kim", "sapnwrfc.ini:26: ignored")
		if strings.Contains(output, "weft1.") {
			t.Errorf("the token is in %s", output)
		}
	}
	expect(t, s.System, "", 0, `"line": 26`, "ping", "--json", "ONE")
}

func TestWhereDestinationsAreRead(t *testing.T) {
	dirs := map[string]string{"given": t.TempDir(), "variable": t.TempDir(), "working": t.TempDir()}
	for name, dir := range dirs {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, "sapnwrfc.ini"), []byte("DEST="+name), 0o600))
	}
	t.Chdir(dirs["working"])
	for _, c := range []struct{ path, variable, want string }{
		{"", "", "working"},
		{"", dirs["variable"], "variable"},
		{"", filepath.Join(dirs["variable"], "sapnwrfc.ini"), "variable"},
		{filepath.Join(dirs["given"], "sapnwrfc.ini"), dirs["variable"], "given"},
		{"", "missing.ini", "open missing.ini: no such file"},
		{"/dev/zero", "", "too large"},
	} {
		t.Setenv("RFC_INI", c.variable)
		if file, err := client.LoadDestinations(c.path); err != nil {
			systemtest.Contains(t, err.Error(), c.want)
		} else if !slices.Equal(file.Names(), []string{c.want}) {
			t.Errorf("%+v: read %v", c, file.Names())
		}
	}
}

func TestLetterCaseDoesNotMatterInAGroup(t *testing.T) {
	t.Parallel()
	s := newFakeSystem(t, 3)
	s.change(t, protocol.GroupSet, "a")
	changed, err := s.admin.ChangeGroup(t.Context(), protocol.GroupChange{Action: protocol.GroupAdd, Group: "Batch", Instances: []string{"b"}})
	if err != nil || changed.Name != "BATCH" {
		t.Fatalf("changed %+v, %v", changed, err)
	}
	for group, want := range map[string][]string{"batch": {"a", "b"}, "public": {"a", "b", "c"}} {
		pool, err := s.admin.Pool(t.Context(), group, client.PoolOptions{})
		testenv.Check(t, err)
		defer pool.Close()
		awaitAnswersFrom(t, pool, want...)
		_, err = s.admin.Send(t.Context(), client.ToGroup(group), nil)
		testenv.Check(t, err)
	}
}
