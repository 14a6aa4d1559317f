//go:build linux

package shm

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// createMemory returns a memory file whose size nobody can change, so that no
// peer can make another's access fault.
func createMemory(name string, size int) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		unix.Close(fd)
		return -1, os.NewSyscallError("sizing shared memory", err)
	}
	return fd, nil
}

func memorySize(fd int) (int, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return int(stat.Size), os.NewSyscallError("fstat", err)
}

// mapMemory maps size bytes of fd, from offset, the given number of times in a row.
func mapMemory(fd, offset, size, copies int) ([]byte, error) {
	base, err := unix.MmapPtr(-1, 0, nil, uintptr(copies*size), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	memory := unsafe.Slice((*byte)(base), copies*size)
	for i := range copies {
		_, err := unix.MmapPtr(fd, int64(offset), unsafe.Add(base, i*size), uintptr(size),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
		if err != nil {
			unmapMemory(memory)
			return nil, os.NewSyscallError("mmap", err)
		}
	}
	return memory, nil
}

func unmapMemory(memory []byte) {
	if len(memory) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&memory[0]), uintptr(len(memory))) // fails only for a range that was never mapped
	}
}
