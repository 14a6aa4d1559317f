package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/tools/faults/internal/lab"
	"github.com/weft/weft/tools/faults/internal/load"
)

const (
	instanceCount = 2
	clientHosts   = 2

	// patience bounds each wait for the system. It is long because only a failing run spends it.
	patience = 60 * time.Second
)

// node is a host that runs a part of the system.
type node struct {
	*lab.Service
	disk     lab.Disk
	instance *load.Instance // nil for the others
}

func (n *node) central() string { return n.Address.String() + ":3200" }

// system is everything that faults can harm.
type system struct {
	options
	network            *lab.Network
	database           *node
	members, instances []*node
	clients            []*lab.Host
	adminToken         string
}

func (s *system) nodes() []*node { return slices.Concat([]*node{s.database}, s.members, s.instances) }

func (s *system) addNode(name string, number int) (n *node, err error) {
	n = &node{Service: new(lab.Service)}
	if n.Host, err = s.network.AddHost(name, byte(number)); err != nil {
		return nil, err
	}
	if n.disk, err = lab.NewDisk(name); err != nil {
		return nil, err
	}
	n.Log, err = os.OpenFile(filepath.Join(s.logs, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return n, err
}

// command is weft with nothing of the caller's settings.
func (s *system) command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.weft, args...)
	cmd.Dir, cmd.Env = lab.Scratch, append([]string{"WEFT_TOKEN=" + s.adminToken}, env...)
	return cmd
}

func (s *system) serve(n *node, env []string, args ...string) error {
	args = append(args, "--dir", string(n.disk), "--listen", n.Address.String())
	n.Command = func() *exec.Cmd { return s.command(context.Background(), env, args...) }
	return n.Start()
}

func addresses(members []*node) (list []string) {
	for _, member := range members {
		list = append(list, member.central())
	}
	return list
}

// admin runs a command through some of the members, and returns its output.
func (s *system) admin(ctx context.Context, through []*node, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := s.command(ctx, []string{"WEFT_CENTRAL=" + strings.Join(addresses(through), ",")}, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("weft %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output, nil
}

func listing[Row any](ctx context.Context, s *system, through []*node, command string) (rows []Row, err error) {
	output, err := s.admin(ctx, through, command, "--json")
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &rows)
	return rows, err
}

// await calls check until it succeeds, and fails with its last error when patience runs out.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for pause := 2 * time.Millisecond; patient.Err() == nil; pause = min(2*pause, 20*time.Millisecond) {
		err := check(patient)
		if err == nil {
			return nil
		}
		if last == nil || patient.Err() == nil {
			last = err
		}
		waits.Sleep(patient, pause)
	}
	return errors.Join(fmt.Errorf("waited %v for %s", patience, what), last)
}

func (s *system) start(ctx context.Context) (err error) {
	if s.network, err = lab.NewNetwork(); err != nil {
		return err
	}
	url, err := s.startDatabase(ctx)
	if err != nil {
		return err
	}
	for i := range s.options.members {
		if err := s.addMember(ctx, i, url); err != nil {
			return err
		}
	}
	for i := range instanceCount {
		n, err := s.addNode(fmt.Sprint("instance", i+1), 21+i)
		if err != nil {
			return err
		}
		n.instance = &load.Instance{Name: n.Name, HTTP: n.Address.String() + ":8000", Functions: n.Address.String() + ":3300"}
		s.instances = append(s.instances, n)
		if err := s.serve(n, nil, "instance", "--central", strings.Join(addresses(s.members), ",")); err != nil {
			return err
		}
	}
	for i := range clientHosts {
		host, err := s.network.AddHost(fmt.Sprint("client", i+1), byte(31+i))
		if err != nil {
			return err
		}
		s.clients = append(s.clients, host)
	}
	if err := await(ctx, "the deploy", func(ctx context.Context) error {
		_, err := s.admin(ctx, s.members, "deploy", "--name", "subject", s.subject)
		return err
	}); err != nil {
		return err
	}
	return s.awaitWhole(ctx)
}

func (s *system) startDatabase(ctx context.Context) (url string, err error) {
	if s.database, err = s.addNode("database", 10); err != nil {
		return "", err
	}
	data, err := pgserver.Create(string(s.database.disk), netip.AddrPortFrom(s.database.Address, 5432))
	if err != nil {
		return "", err
	}
	s.database.Command = data.Server
	if err := s.database.Start(); err != nil {
		return "", err
	}
	return data.URL(), await(ctx, "PostgreSQL", func(context.Context) error { return data.Ready().Run() })
}

func (s *system) addMember(ctx context.Context, index int, database string) error {
	n, err := s.addNode(fmt.Sprint("member", index+1), 1+index)
	if err != nil {
		return err
	}
	args := []string{"central"}
	if s.members = append(s.members, n); index > 0 {
		args = append(args, "--join", s.members[0].central())
	}
	if err := s.serve(n, []string{"WEFT_DATABASE=" + database}, args...); err != nil {
		return err
	}
	return await(ctx, n.Name, func(ctx context.Context) (err error) {
		if index > 0 {
			return s.checkMembers(ctx)
		}
		if s.adminToken, err = n.token("admin"); err == nil {
			_, err = s.admin(ctx, s.members, "instances")
		}
		return err
	})
}

func (n *node) token(name string) (string, error) {
	token, err := os.ReadFile(filepath.Join(string(n.disk), name+".token"))
	return string(bytes.TrimSpace(token)), err
}

type memberRow struct {
	Address       string
	Leader, Voter bool
	Lag           uint64
}

// leader asks some of the members who leads.
func (s *system) leader(ctx context.Context, through []*node) (leader *node, err error) {
	if len(s.members) == 1 {
		return s.members[0], nil
	}
	err = await(ctx, "a leader", func(ctx context.Context) error {
		rows, err := listing[memberRow](ctx, s, through, "cluster")
		for _, row := range rows {
			if i := slices.Index(addresses(s.members), row.Address); row.Leader && i >= 0 {
				leader = s.members[i]
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("the members are %+v", rows))
	})
	return leader, err
}

// tolerableLag is what the load adds to the log in the moment that a listing takes.
const tolerableLag = 20

// checkMembers has each member answer that all vote and have caught up.
func (s *system) checkMembers(ctx context.Context) error {
	if len(s.members) == 1 {
		return nil
	}
	for _, member := range s.members {
		rows, err := listing[memberRow](ctx, s, []*node{member}, "cluster")
		if err != nil {
			return err
		}
		if len(rows) != len(s.members) || slices.ContainsFunc(rows, func(row memberRow) bool { return !row.Voter || row.Lag > tolerableLag }) {
			return fmt.Errorf("the members are %+v", rows)
		}
	}
	return nil
}

func (s *system) awaitWhole(ctx context.Context) error {
	return await(ctx, "all members and instances", func(ctx context.Context) error {
		if err := s.checkMembers(ctx); err != nil {
			return err
		}
		type row struct{ Name, State string }
		rows, err := listing[row](ctx, s, s.members, "instances")
		if err == nil && (len(rows) != len(s.instances) || slices.ContainsFunc(rows, func(r row) bool { return r.State != "running" })) {
			err = fmt.Errorf("the instances are %+v", rows)
		}
		return err
	})
}

var crashReport = regexp.MustCompile(`(?m)^(\[\S+\] )?(panic: |fatal error: |WARNING: DATA RACE).*`)

// checkLogs fails if a process has crashed by itself.
func (s *system) checkLogs() error {
	for _, n := range s.nodes() {
		log, err := os.ReadFile(n.Log.Name())
		if err != nil {
			return err
		}
		if line := crashReport.Find(log); line != nil {
			return fmt.Errorf("%s.log has %q", n.Name, line)
		}
	}
	return nil
}

// saveState copies the members' state directories beside the logs.
func (s *system) saveState() error {
	var errs []error
	for _, n := range s.members {
		n.Host.Pause()
		errs = append(errs, exec.Command("cp", "-a", "--sparse=always", string(n.disk), s.logs).Run())
	}
	return errors.Join(errs...)
}
