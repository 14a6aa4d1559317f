package process

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// User is an account of this host.
type User struct {
	Name, Home string
	credential syscall.Credential
}

// LookupUser finds a user, by name or number, that this process may start children as.
func LookupUser(name string) (*User, error) {
	account, err := user.Lookup(name)
	if _, numberErr := strconv.ParseUint(name, 10, 32); err != nil && numberErr == nil {
		account, err = user.LookupId(name)
	}
	if err != nil {
		return nil, fmt.Errorf("this host has no user %q; add one with useradd --system", name)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("cannot list the groups of %s: %w", name, err)
	}
	number := func(id string) uint32 {
		parsed, parseErr := strconv.ParseUint(id, 10, 32)
		err = errors.Join(err, parseErr)
		return uint32(parsed)
	}
	u := &User{Name: account.Username, Home: account.HomeDir, credential: syscall.Credential{Uid: number(account.Uid), Gid: number(account.Gid)}}
	for _, group := range groups {
		u.credential.Groups = append(u.credential.Groups, number(group))
	}
	switch {
	case err != nil || u.IsCurrent() || os.Geteuid() == 0:
	case u.credential.Uid == 0: // it would own the host's files, and get the capabilities back at execve
		err = fmt.Errorf("only root can start a process as %s; choose another user, or start Weft as root", u.Name)
	case !forUsers.held():
		err = fmt.Errorf("starting a process as %s takes CAP_SETUID, CAP_SETGID and CAP_KILL; "+
			"add the drop-in application-users.conf to Weft's unit, or start Weft as root or as that user", u.Name)
	}
	return u, err
}

// IsCurrent reports whether this process runs as the user.
func (u *User) IsCurrent() bool { return int(u.credential.Uid) == os.Geteuid() }

// Pipe makes one that belongs to the user, or to us for nil. A child can open /dev/stdout only if it owns the pipe.
func (u *User) Pipe() (readEnd, writeEnd *os.File, err error) {
	if u == nil {
		return os.Pipe()
	}
	err = u.impersonate(func() (err error) {
		readEnd, writeEnd, err = os.Pipe()
		return err
	})
	return readEnd, writeEnd, err
}

func (u *User) explain(path string, err error) error {
	switch {
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("no privilege to become %s; Weft needs CAP_SETUID and CAP_SETGID for that", u.Name)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s may not execute %s; allow it with chmod a+rx", u.Name, path)
	}
	return err
}
