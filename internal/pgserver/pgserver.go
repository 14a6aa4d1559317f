// Package pgserver makes the files and the command of a throwaway PostgreSQL, for
// a caller that starts and ends the process itself.
package pgserver

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// ErrMissing says that PostgreSQL is not installed.
var ErrMissing = errors.New("PostgreSQL's initdb is neither in /usr/lib/postgresql nor on the PATH")

// nobody runs PostgreSQL for root, whom it refuses.
const nobody = 65534

// Programs returns the directory of PostgreSQL's programs.
func Programs() (string, error) {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 { // the pattern is valid
		return filepath.Dir(debian[len(debian)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", ErrMissing
	}
	return filepath.Dir(path), nil
}

// Data is a data directory with one empty database.
type Data struct {
	programs, dir, password string
	address                 netip.AddrPort
}

// Create fills dir, which is empty and which any user can reach, for a server at address.
func Create(dir string, address netip.AddrPort) (d *Data, err error) {
	d = &Data{dir: dir, password: rand.Text(), address: address}
	if d.programs, err = Programs(); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	const script = `echo "$PGPASSWORD" >password && "$0" -N -U weft -A scram-sha-256 --pwfile password -E UTF8 --locale C &&
		echo "host all weft samenet scram-sha-256" >data/pg_hba.conf`
	cmd := d.command("/bin/sh", "-c", script, filepath.Join(d.programs, "initdb"))
	cmd.Env = append(cmd.Env, "PGPASSWORD="+d.password)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return d, nil
}

// Server returns the command that serves the data. It does not sync, so it survives kills but no power cut.
func (d *Data) Server() *exec.Cmd {
	return d.command(filepath.Join(d.programs, "postgres"), "-h", d.address.Addr().String(), "-p", strconv.Itoa(int(d.address.Port())),
		"-k", "", "-c", "fsync=off", "-c", "shared_buffers=16MB", "-c", "max_wal_size=64MB")
}

// Ready returns the command that succeeds once the server takes connections.
func (d *Data) Ready() *exec.Cmd {
	return d.command(filepath.Join(d.programs, "pg_isready"), "-U", "weft", "-d", "postgres",
		"-h", d.address.Addr().String(), "-p", strconv.Itoa(int(d.address.Port())))
}

// URL is that of the database, with its password.
func (d *Data) URL() string {
	return fmt.Sprintf("postgres://weft:%s@%s/postgres?sslmode=disable", d.password, d.address)
}

func (d *Data) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = d.dir, []string{"PATH=/usr/bin:/bin", "PGDATA=" + filepath.Join(d.dir, "data")}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}
