package kernelwatch

import (
	"cmp"
	"fmt"
	"slices"
)

// The bounds of a listing.
const (
	DefaultLimit = 100
	MaxLimit     = 20_000
)

// Source says where a connection's figures come from.
type Source string

// The sources.
const (
	SourceEBPF    Source = "ebpf"
	SourceTCPInfo Source = "tcp_info"
	SourceNone    Source = "none" // a Unix socket
)

// Central stands where the name of an instance would for central services.
const Central = "central"

// The ports of a Row.
const (
	PortHTTP      = "http"
	PortFunctions = "functions"
	PortCentral   = "central"
	PortAdmin     = "admin"
)

// Row is a connection in "weft conns". A figure that has not been measured is null.
type Row struct {
	Instance string `json:"instance"` // or "central"
	Port     string `json:"port"`
	Local    string `json:"local"`
	// Remote is the client. If a PROXY header has named it, Proxy is the other end, to which all figures apply.
	Remote string `json:"remote"`
	Proxy  string `json:"proxy,omitzero"`
	State  string `json:"state"` // open, queued (not accepted yet), or half_closed (by the client)
	Source Source `json:"source"`

	RTT         int64 `json:"rtt_us"`
	Retransmits int64 `json:"retransmits"`
	// Network and KernelWait are those of the latest request, and grow while bytes are unread.
	Network    *int64 `json:"network_us"`
	KernelWait *int64 `json:"kernel_wait_us"`
	AcceptWait *int64 `json:"accept_wait_us"`
	// Lost is the time that retransmissions have cost in all.
	Lost *int64 `json:"lost_us"`

	Unread   int64 `json:"unread_bytes"`
	Received int64 `json:"received_bytes"`
	Sent     int64 `json:"sent_bytes"`

	// Delay orders a listing: network time and kernel wait, as far as they are known.
	Delay int64 `json:"delay_us"`
}

// Part tells how the connections of one instance, or of central services, are watched.
type Part struct {
	Instance string `json:"instance"`
	Total    int    `json:"total"`   // connections, listed or not
	Watched  int    `json:"watched"` // by the filter
	Source   Source `json:"source,omitzero"`
	// SlotsUsed is how full the table is. Under "weft up" the instance and central services share one.
	SlotsUsed int `json:"slots_used"`
	// Notes say what is missing and why, in whole sentences.
	Notes []string `json:"notes,omitzero"`
	Error string   `json:"error,omitzero"`
}

// Note adds a note.
func (p *Part) Note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Query chooses connections.
type Query struct {
	Instance string `json:"instance,omitzero"` // or "central"; empty for all
	Limit    int    `json:"limit,omitzero"`    // DefaultLimit if 0
}

// Listing is the slowest connections, and the parts that were asked.
type Listing struct {
	Connections []Row  `json:"connections"`
	Parts       []Part `json:"parts"`
}

// Add merges another listing, and keeps the slowest connections of both.
func (l *Listing) Add(other Listing, limit int) {
	l.Parts, l.Connections = append(l.Parts, other.Parts...), append(l.Connections, other.Connections...)
	if l.Connections == nil {
		l.Connections = []Row{}
	}
	slices.SortStableFunc(l.Connections, func(a, b Row) int { return cmp.Compare(b.Delay, a.Delay) })
	l.Connections = l.Connections[:min(len(l.Connections), limit)]
}
