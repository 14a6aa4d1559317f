package doctor

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// usualBacklog is the default since Linux 5.4.
	usualBacklog = 4096
	// usualThreads is ample for a few Go processes whose handlers block in system calls.
	usualThreads = 1024
)

// Allowance is the resource limits of a process, which its children inherit.
type Allowance struct {
	OpenFiles    uint64 `json:"open_files"`
	Threads      uint64 `json:"threads"`
	FileSize     uint64 `json:"file_size"`
	AddressSpace uint64 `json:"address_space"`
}

// OwnAllowance returns this process's. Go has raised its open files to the hard limit.
func OwnAllowance() Allowance {
	soft := func(resource int) uint64 {
		limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
		_ = unix.Getrlimit(resource, &limit) // fails only for an unknown resource
		return limit.Cur
	}
	return Allowance{soft(unix.RLIMIT_NOFILE), soft(unix.RLIMIT_NPROC), soft(unix.RLIMIT_FSIZE), soft(unix.RLIMIT_AS)}
}

// Allowance checks all but the open files, for which the settings matter.
func (r *Report) Allowance(a Allowance) {
	if check := r.Check(Limits, "threads"); a.Threads < usualThreads {
		check.Warn(fmt.Sprintf("the user may have only %d, and a Go program crashes if it cannot start one", a.Threads), "raise the limit to 16384 (ulimit -u, LimitNPROC)")
	} else {
		check.Pass("enough")
	}
	size := func(name string, limit uint64, consequence, setting string) {
		if check := r.Check(Limits, name); limit != unix.RLIM_INFINITY {
			check.Warn(fmt.Sprintf("it is limited to %s, and %s", humanize.IBytes(limit), consequence), "lift the limit ("+setting+"=infinity)")
		} else {
			check.Pass("unlimited")
		}
	}
	size("file size", a.FileSize, "that also bounds the database, releases and shared memory", "ulimit -f unlimited, LimitFSIZE")
	size("address space", a.AddressSpace, "rings, caches and Go reserve far more than they use", "ulimit -v unlimited, LimitAS")
}

// Connections checks that there is room for http.max_connections.
func (r *Report) Connections(wanted, room int) {
	if check := r.Check(Limits, "connections"); room < wanted {
		check.Warn(fmt.Sprintf("the open files leave room for %d, and http.max_connections is %d", room, wanted),
			"raise the hard limit to 1048576 (ulimit -n, LimitNOFILE), or lower http.max_connections")
	} else {
		check.Pass("room for %d", room)
	}
	if backlog := sysctl("net.core.somaxconn"); len(backlog) == 1 && backlog[0] < usualBacklog {
		r.Check(Limits, "backlog").Warn(fmt.Sprintf("only %d new connections can wait, as while the ICM restarts", backlog[0]),
			fmt.Sprint("sysctl -w net.core.somaxconn=", usualBacklog))
	} else if len(backlog) == 1 {
		r.Check(Limits, "backlog").Pass("%d new connections can wait", backlog[0])
	}
	// The setting is there wherever the module is loaded, but it counts only where a firewall uses it.
	tracked, inUse := sysctl("net.netfilter.nf_conntrack_max"), sysctl("net.netfilter.nf_conntrack_count")
	if len(tracked) == 1 && tracked[0] < room && len(inUse) == 1 && inUse[0] > 0 {
		r.Check(Limits, "connection tracking").Warn(fmt.Sprintf("the firewall drops packets beyond %d connections", tracked[0]),
			fmt.Sprint("sysctl -w net.netfilter.nf_conntrack_max=", 2*room))
	}
}

func sysctlText(name string) string {
	text, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // empty if this kernel lacks it
	return strings.TrimSpace(string(text))
}

func sysctl(name string) (numbers []int) {
	for field := range strings.FieldsSeq(sysctlText(name)) {
		if number, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// IsLowPort reports whether opening a port takes CAP_NET_BIND_SERVICE.
func IsLowPort(port string) bool {
	number, err := strconv.Atoi(port)
	first := sysctl("net.ipv4.ip_unprivileged_port_start")
	return err == nil && len(first) == 1 && number < first[0]
}

// FreePort records a port that can be opened, unless an outgoing connection could have it by then.
func (r *Report) FreePort(key, address string, port int) {
	const reservedKey = "net.ipv4.ip_local_reserved_ports"
	span, reserved := sysctl("net.ipv4.ip_local_port_range"), sysctlText(reservedKey)
	if len(span) != 2 || port < span[0] || port > span[1] || inRanges(reserved, port) {
		r.Check(Ports, key).Pass("%s is free", address)
		return
	}
	r.Check(Ports, key).Warn(address+" is free, but the kernel also gives that port to outgoing connections",
		fmt.Sprintf("choose a port below %d, or add it to the sysctl %s", span[0], reservedKey))
}

// inRanges reads a list like "8000,9000-9010".
func inRanges(list string, number int) bool {
	for span := range strings.SplitSeq(list, ",") {
		var first, last int
		if read, _ := fmt.Sscanf(span, "%d-%d", &first, &last); read > 0 && number >= first && number <= max(first, last) {
			return true
		}
	}
	return false
}
