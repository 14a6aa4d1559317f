package process

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Cgroups is a cgroup v2 directory of our own, with one cgroup for each child.
type Cgroups struct{ root cgroup }

// cgroup is the path of a cgroup's directory.
type cgroup string

// OpenCgroups creates a cgroup with this name below the process's own, and ends
// whatever an earlier user of the name left in it. It returns nil, which Start
// accepts, where the process may not create cgroups.
func OpenCgroups(name string) *Cgroups {
	own := ownCgroup()
	if own == "" {
		return nil
	}
	c := &Cgroups{cgroup(own.file(name))}
	c.Close()
	if os.Mkdir(string(c.root), 0o755) != nil {
		return nil
	}
	if _, err := os.Stat(c.root.file("cgroup.kill")); err != nil { // before Linux 5.14
		c.Close()
		return nil
	}
	return c
}

// MayCreateCgroups foresees whether OpenCgroups succeeds, and creates nothing.
func MayCreateCgroups() bool {
	own := ownCgroup()
	_, noKill := os.Stat(own.file("cgroup.kill"))
	_, noType := os.Stat(own.file("cgroup.type")) // the root has neither
	return own != "" && unix.Access(string(own), unix.W_OK) == nil && (noKill == nil || noType != nil)
}

// ownCgroup is empty without cgroup v2.
func ownCgroup() cgroup {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // empty without cgroups
	_, own, found := strings.Cut("\n"+string(memberships), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var filesystem unix.Statfs_t
		if found && unix.Statfs(mount, &filesystem) == nil && filesystem.Type == unix.CGROUP2_SUPER_MAGIC {
			return cgroup(filepath.Join(mount, own))
		}
	}
	return ""
}

// Close kills everything in the cgroups and removes them.
func (c *Cgroups) Close() {
	if c != nil {
		c.root.kill()
		awaitEmpty(c.root.populated)
		c.root.remove()
	}
}

func (c *Cgroups) create() (cgroup, *os.File, error) {
	if c == nil {
		return "", nil, errors.ErrUnsupported
	}
	path, err := os.MkdirTemp(string(c.root), "child-")
	if err != nil {
		return "", nil, err
	}
	// The Go runtime reads its CPU limit from its cgroup and the ones above.
	_ = os.Chmod(path, 0o755)
	directory, err := os.Open(path)
	if err != nil {
		cgroup(path).remove()
	}
	return cgroup(path), directory, err
}

func (g cgroup) file(name string) string { return filepath.Join(string(g), name) }

func (g cgroup) kill() {
	if g != "" {
		_ = os.WriteFile(g.file("cgroup.kill"), []byte("1"), 0) // populated shows whether it worked
	}
}

func (g cgroup) populated() bool {
	events, _ := os.ReadFile(g.file("cgroup.events")) // empty if the cgroup does not exist
	return bytes.Contains(events, []byte("populated 1"))
}

func (g cgroup) remove() {
	if g == "" {
		return
	}
	entries, _ := os.ReadDir(string(g)) // none if the cgroup does not exist
	for _, entry := range entries {
		if entry.IsDir() {
			cgroup(g.file(entry.Name())).remove()
		}
	}
	os.Remove(string(g))
}
