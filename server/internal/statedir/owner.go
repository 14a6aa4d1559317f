package statedir

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// CheckOwner keeps root from leaving files in another user's directory, with which that user's system would not start.
// A directory in which root has made the claim before is that of root's own system.
func CheckOwner(dir, claim string) error {
	owner, exists := ownerOf(dir)
	if os.Geteuid() != 0 || !exists || owner == 0 {
		return nil
	}
	if claimant, claimed := ownerOf(filepath.Join(dir, claim)); claimed && claimant == 0 {
		return nil
	}
	name := strconv.Itoa(owner)
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	return fmt.Errorf("%s belongs to the user %s, who could not use the files that root leaves; "+
		"run this as that user, or give the directory to root if Weft runs as root", dir, name)
}

func ownerOf(path string) (uid int, exists bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	return int(info.Sys().(*syscall.Stat_t).Uid), true
}
