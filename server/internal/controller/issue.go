package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/credentials"
)

// tokenCheck is how often the controller looks whether its token has been replaced.
const tokenCheck = time.Second

// issuedCredentials are those of the living workers.
type issuedCredentials struct {
	mutex  sync.Mutex
	byName map[string]*issuedCredential
}

// issuedCredential is a file in memory whose last line is a worker's credential.
type issuedCredential struct {
	control.Credential
	name   string
	issuer protocol.Token
	file   *os.File
}

// follow appends the credential that goes with the controller's token. A reader never sees half of one.
func (c *issuedCredential) follow(issuer protocol.Token) error {
	if issuer == c.issuer || issuer.Name != c.issuer.Name {
		return nil
	}
	c.issuer, c.Token = issuer, credentials.WorkerToken(issuer, c.name).Text()
	return json.NewEncoder(c.file).Encode(c.Credential)
}

// issue completes the credential of the worker with the label APP/N, and returns its name and a file for the worker.
// The caller closes that file, and later calls revoke, or forget if no worker got it.
func (a *access) issue(credential control.Credential) (name string, file *os.File, err error) {
	a.issued.mutex.Lock()
	defer a.issued.mutex.Unlock()
	issuer, err := a.tokens()
	if err != nil {
		return "", nil, err
	}
	fd, err := unix.MemfdCreate("weft-credential", unix.MFD_CLOEXEC)
	if err != nil {
		return "", nil, os.NewSyscallError("memfd_create", err)
	}
	app, _, _ := strings.Cut(credential.Label, "/")
	credential.Address, credential.Instance = a.withMembers(cmp.Or(credential.Address, a.address)), a.instance
	c := &issuedCredential{
		Credential: credential,
		name:       credentials.NewWorkerName(issuer.Name, app), issuer: protocol.Token{Name: issuer.Name}, file: os.NewFile(uintptr(fd), "credential"),
	}
	if err = c.follow(issuer); err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		c.file.Close()
		return "", nil, err
	}
	if a.issued.byName == nil {
		a.issued.byName = map[string]*issuedCredential{}
	}
	a.issued.byName[c.name] = c
	return c.name, os.NewFile(uintptr(fd), "credential"), nil
}

// renumber changes the release in a worker's credential.
func (a *access) renumber(name string, release int) {
	a.issued.mutex.Lock()
	defer a.issued.mutex.Unlock()
	if c := a.issued.byName[name]; c != nil {
		c.Release = release
		_ = json.NewEncoder(c.file).Encode(c.Credential) // it then keeps the one that it has
	}
}

// forget stops keeping a credential up to date.
func (a *access) forget(name string) {
	a.issued.mutex.Lock()
	defer a.issued.mutex.Unlock()
	if c := a.issued.byName[name]; c != nil {
		c.file.Close()
		delete(a.issued.byName, name)
	}
}

// reload gives the workers new tokens if the controller's own has been replaced.
func (a *access) reload() {
	a.issued.mutex.Lock()
	defer a.issued.mutex.Unlock()
	issuer, err := a.tokens()
	for _, c := range a.issued.byName {
		if err == nil {
			err = c.follow(issuer)
		}
	}
	if err != nil {
		a.log.Error("cannot renew the workers' tokens", "error", err)
	}
}

func (a *access) followToken(life context.Context) {
	ticker := time.NewTicker(tokenCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			a.reload()
		case <-life.Done():
			return
		}
	}
}
