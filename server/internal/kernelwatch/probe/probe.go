// Package probe loads the socket filter that fills a kernelwatch.Table. Only a controller does, as it takes privilege.
package probe

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/kernelwatch"
)

// object is filter.c, compiled for little-endian machines.
//
//go:embed filter.o
var object []byte

// Probe is a loaded filter. It sees the connections of the listeners that it is attached to, and no others.
type Probe struct {
	Table   *kernelwatch.Table
	array   *ebpf.Map
	program *ebpf.Program
}

// Load makes a filter with room for this many connections. Its error tells an operator why there is none.
func Load(connections int) (*Probe, error) {
	if missing := missingCapabilities(); missing != "" {
		return nil, fmt.Errorf("the controller lacks %s", missing)
	}
	p, err := load(connections)
	if _, refused := errors.AsType[*ebpf.VerifierError](err); refused || errors.Is(err, ebpf.ErrNotSupported) {
		return nil, fmt.Errorf("this kernel cannot run the filter, which needs Linux 5.12 (5.18 on arm64) with BTF: %w", err)
	} else if errors.Is(err, unix.EPERM) {
		return nil, errors.New("the kernel forbids it, as in a container, a user namespace or under a system call filter")
	}
	return p, err
}

func missingCapabilities() string {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return "" // loading will tell
	}
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	var missing []string
	if !has(unix.CAP_SYS_ADMIN) && !has(unix.CAP_BPF) {
		missing = append(missing, "CAP_BPF")
	}
	if !has(unix.CAP_SYS_ADMIN) && !has(unix.CAP_PERFMON) {
		missing = append(missing, "CAP_PERFMON")
	}
	return strings.Join(missing, " and ")
}

func load(connections int) (*Probe, error) {
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	slots, entries := kernelwatch.Size(connections)
	seed := rand.Uint64() // so that no client can choose its slot
	spec.Maps["weft_conns"].MaxEntries = uint32(entries)
	if err := errors.Join(spec.Variables["seed"].Set(seed), spec.Variables["slot_mask"].Set(uint32(slots-1))); err != nil {
		return nil, err
	}
	kernel, err := btf.LoadKernelSpec() // or else those of all modules would be read too
	if err != nil {
		return nil, err
	}
	var loaded struct {
		Array   *ebpf.Map     `ebpf:"weft_conns"`
		Program *ebpf.Program `ebpf:"weft_watch"`
	}
	if err := spec.LoadAndAssign(&loaded, &ebpf.CollectionOptions{Programs: ebpf.ProgramOptions{KernelTypes: kernel}}); err != nil {
		return nil, err
	}
	p := &Probe{array: loaded.Array, program: loaded.Program}
	if p.Table, err = kernelwatch.NewTable(p.array.FD(), slots, seed); err != nil {
		return nil, errors.Join(err, p.array.Close(), p.program.Close())
	}
	return p, nil
}

// Program returns the descriptor to attach to listeners.
func (p *Probe) Program() int { return p.program.FD() }

// Files returns the descriptors for kernelwatch.Inherit, which stay the probe's.
func (p *Probe) Files() []int { return []int{p.array.FD(), p.Program()} }

// Close unmaps the table. The kernel keeps the filter until the last socket that has it is closed.
func (p *Probe) Close() error {
	return errors.Join(p.Table.Close(), p.array.Close(), p.program.Close())
}
