package executable

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Stamp changes when a file is written to or replaced.
type Stamp struct {
	Inode    uint64
	Size     int64
	Modified int64
}

func stampOf(info fs.FileInfo) Stamp {
	return Stamp{Inode: info.Sys().(*syscall.Stat_t).Ino, Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// StampOf returns the zero Stamp for a file that is not there.
func StampOf(path string) Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}
	}
	return stampOf(info)
}

// BeingWritten reports whether a process has the file open for writing. Linux tells only root and the file's owner.
func (f *File) BeingWritten() bool {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would end it too
	}
	return errors.Is(err, unix.EAGAIN)
}
