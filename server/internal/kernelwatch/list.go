package kernelwatch

import (
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// Port is a TCP listener of Weft's.
type Port struct {
	Name    string // as in a Row
	Address netip.AddrPort
}

// List returns the slowest connections of some ports as one part. It needs nothing of their owner, which may hang.
func (t *Table) List(instance string, ports []Port, limit int) Listing {
	part := Part{Instance: instance, Source: SourceTCPInfo, SlotsUsed: t.Used()}
	if t != nil {
		part.Source = SourceEBPF
	}
	var listing Listing
	for _, port := range ports {
		err := t.eachRow(port.Address, func(row Row) {
			if row.Instance, row.Port = instance, port.Name; row.Source == SourceEBPF {
				part.Watched++
			}
			part.Total++
			if listing.Connections = append(listing.Connections, row); len(listing.Connections) >= 2*max(limit, DefaultLimit) {
				listing.Add(Listing{}, limit)
			}
		})
		if err != nil {
			part.Error = fmt.Sprintf("the kernel does not list connections (%v); it needs the module tcp_diag, and Weft needs AF_NETLINK", err)
		}
	}
	listing.Add(Listing{Parts: []Part{part}}, limit)
	return listing
}

// eachRow looks again for a connection without a slot, which has most likely just closed.
func (t *Table) eachRow(listener netip.AddrPort, visit func(Row)) error {
	doubtful := map[Ends]bool{}
	err := eachSocket(listener, openStates, true, func(socket *kernelSocket) {
		if row := t.describe(socket); t == nil || row.Source == SourceEBPF {
			visit(row)
		} else {
			doubtful[socket.Ends] = true
		}
	})
	if err != nil || len(doubtful) == 0 {
		return err
	}
	return eachSocket(listener, openStates, true, func(socket *kernelSocket) {
		if doubtful[socket.Ends] {
			visit(t.describe(socket))
		}
	})
}

func microseconds(span uint32) *int64 { return new(duration(span).Microseconds()) }

func (t *Table) describe(socket *kernelSocket) Row {
	info := &socket.info
	row := Row{
		Local: socket.Local.String(), Remote: socket.Peer.String(), State: "open", Source: SourceTCPInfo,
		RTT: int64(info.Rtt), Retransmits: int64(info.Total_retrans), Delay: int64(info.Rtt),
		Unread: int64(socket.unread), Received: int64(info.Bytes_received), Sent: int64(info.Bytes_sent - info.Bytes_retrans),
	}
	if socket.halfClosed { // the FIN counts as a byte
		row.State, row.Unread, row.Received = "half_closed", max(row.Unread-1, 0), max(row.Received-1, 0)
	}
	if socket.queued {
		row.State = "queued"
	}
	if s, n, _ := t.find(socket.Ends); s != nil {
		row.addWaits(s, n, socket.queued)
	} else if row.Unread > 0 {
		row.Delay += (time.Duration(info.Last_data_recv) * time.Millisecond).Microseconds() // they have waited at least so long
	}
	return row
}

func (row *Row) addWaits(s *slot, n *note, queued bool) {
	now, established, lost := momentOf(clock.Now()), s.established.Load(), s.lost.Load()
	row.Source, row.Lost = SourceEBPF, microseconds(lost)
	row.Network = new(row.RTT + *row.Lost)
	if row.Received == 0 {
		row.KernelWait = new(int64)
	}
	if of, acceptWait := split(n.accepted.Load()); queued {
		row.AcceptWait = microseconds(span(established, now))
	} else if of == established {
		row.AcceptWait = microseconds(acceptWait)
		if request := n.request.Load(); request != noRequest {
			wait, network := split(request)
			row.KernelWait, row.Network = microseconds(wait), microseconds(network+span(n.charged.Load(), lost))
		}
	}
	if arrived := s.arrival(uint32(row.Received - row.Unread)); row.Unread > 0 && arrived != 0 {
		row.KernelWait = microseconds(span(arrived, now))
	}
	if row.Delay = *row.Network; row.KernelWait != nil {
		row.Delay += *row.KernelWait
	}
}

// Sweep frees the slots of connections that ended without a packet for the filter to see: those that
// Weft reset or that timed out, and handshakes that never finished. ports are all that have the filter.
func (t *Table) Sweep(ports []Port) error {
	unseen := map[uint64]*slot{}
	for i := range t.slots {
		if key := t.slots[i].key.Load(); key != 0 {
			unseen[key] = &t.slots[i]
		}
	}
	// The kernel can skip a socket while its neighbours come and go, so look twice.
	for range 2 {
		for _, port := range ports {
			if len(unseen) == 0 {
				return nil
			}
			err := eachSocket(port.Address, openStates|1<<unix.BPF_TCP_SYN_RECV, false, func(s *kernelSocket) { delete(unseen, t.key(s.Ends)) })
			if err != nil {
				return err
			}
		}
	}
	for key, s := range unseen {
		s.key.CompareAndSwap(key, 0)
	}
	return nil
}
