package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const diskSize = 512 << 20

// Disk is the directory of a small file system in memory.
type Disk string

// NewDisk mounts one below Scratch.
func NewDisk(name string) (Disk, error) {
	if !Inside() {
		return "", errors.New("a disk can be made only inside a sandbox")
	}
	dir := filepath.Join(Scratch, name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	return Disk(dir), os.NewSyscallError("mount", unix.Mount(name, dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700", diskSize)))
}

// Fill leaves no room. It also takes back what files have reserved and not yet written, which a copy-on-write
// file system does not guarantee either; otherwise a preallocated log would not notice. Pause the writers first.
func (d Disk) Fill() error {
	err := filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return unreserve(path)
	})
	if err != nil {
		return err
	}
	var usage unix.Statfs_t
	if err := unix.Statfs(string(d), &usage); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	return d.resize(max(usage.Blocks-usage.Bfree, 1) * uint64(usage.Bsize)) // 0 would be no limit
}

// Free ends Fill.
func (d Disk) Free() error { return d.resize(diskSize) }

func (d Disk) resize(size uint64) error {
	return os.NewSyscallError("mount", unix.Mount("", string(d), "", unix.MS_REMOUNT, fmt.Sprintf("size=%d", size)))
}

// unreserve frees the pages behind a file's last data. To lseek, a page that was never written is a hole.
func unreserve(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, unix.ETXTBSY) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	var end int64
	for {
		data, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return os.NewSyscallError("fallocate", unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, end, diskSize))
		} else if err != nil {
			return err
		}
		if end, err = file.Seek(data, unix.SEEK_HOLE); err != nil {
			return err
		}
	}
}
