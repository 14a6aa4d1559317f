package protocol

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weft/weft/internal/wire"
)

// Identity is how a client describes itself. Nothing checks it.
type Identity struct {
	Label string
	Host  string
	PID   uint32
}

// Who gives the identity with its text quoted.
func (id Identity) Who() string {
	if id.PID == 0 {
		return fmt.Sprintf("%q (host %q)", id.Label, id.Host)
	}
	return fmt.Sprintf("%q (host %q, pid %d)", id.Label, id.Host, id.PID)
}

func (id *Identity) code(c *wire.Codec) {
	wire.Text(c, &id.Label)
	wire.Text(c, &id.Host)
	wire.Number(c, &id.PID)
}

// LockRow is a lock that is held or awaited.
type LockRow struct {
	Key   Key
	Mode  Mode
	Owner OwnerID
	Identity
	Since            time.Time
	Waiting          bool
	Token            uint64 // of the grant that first set it; 0 while Waiting
	OwnerCount       uint32
	TransactionCount uint32
}

func (r *LockRow) code(c *wire.Codec) {
	codeKey(c, &r.Key)
	wire.Number(c, &r.Mode)
	r.Owner.code(c)
	r.Identity.code(c)
	since := max(0, r.Since.UnixMilli())
	if wire.Number(c, &since); c.Reading {
		r.Since = time.UnixMilli(since)
	}
	wire.Bool(c, &r.Waiting)
	wire.Number(c, &r.Token)
	wire.Number(c, &r.OwnerCount)
	wire.Number(c, &r.TransactionCount)
}

func (id *OwnerID) code(c *wire.Codec) {
	wire.Fixed(c, id.Lease[:])
	wire.Number(c, &id.Number)
}

// codeKey codes a key that the reader will use without further checks.
func codeKey(c *wire.Codec, key *Key) {
	if wire.Text(c, key); c.Reading && c.Err == nil {
		if err := key.Check(); err != nil {
			c.Fail(err)
		}
	}
}

// Filter selects locks. A part that is zero selects all.
type Filter struct {
	Key     Key     // locks that overlap it; NewKey(name) selects a whole name
	Literal bool    // only locks whose key equals Key
	Mode    Mode    // locks in this mode
	Owner   OwnerID // locks of this owner; with Number 0, of its whole lease
	Label   string  // holders whose label contains this
	Host    string  // holders on this host
	After   string  // the Next of the previous page
	Limit   int     // rows in a page, at most MaxPageRows
}

// Check reports why the filter cannot be used.
func (f *Filter) Check() error {
	switch {
	case f.Limit < 0:
		return Errorf(CodeInvalid, "a page cannot have %d rows", f.Limit)
	case f.Mode != 0 && !f.Mode.Valid():
		return Errorf(CodeInvalid, "unknown lock mode %q; use S, E, X, O or R", f.Mode)
	case len(f.After) > 2*MaxKeyBytes:
		return Errorf(CodeInvalid, "the cursor is too long")
	}
	if err := CheckLabels(f.Label, f.Host); err != nil || f.Key == "" {
		return err
	}
	return f.Key.Check()
}

func (f *Filter) code(c *wire.Codec) {
	wire.Text(c, &f.Key)
	wire.Bool(c, &f.Literal)
	wire.Number(c, &f.Mode)
	f.Owner.code(c)
	wire.Text(c, &f.Label)
	wire.Text(c, &f.Host)
	wire.Text(c, &f.After)
	wire.Number(c, &f.Limit)
}

// Page is part of a listing. It can be short, or empty, before the last one.
type Page struct {
	Rows []LockRow
	Next string // empty on the last page
}

func (p *Page) code(c *wire.Codec) {
	wire.List(c, &p.Rows, MaxPageRows)
	for i := range p.Rows {
		p.Rows[i].code(c)
	}
	wire.Text(c, &p.Next)
}

// Usage is the number of locks under one lease.
type Usage struct {
	Lease LeaseID
	Identity
	Locks uint64
}

func codeUsages(c *wire.Codec, usages *[]Usage) {
	wire.List(c, usages, MaxPageRows)
	for i := range *usages {
		usage := &(*usages)[i]
		wire.Fixed(c, usage.Lease[:])
		usage.code(c)
		wire.Number(c, &usage.Locks)
	}
}

// Stats describes the lock service. Totals count from the server's start.
type Stats struct {
	Locks, Waiters, Leases, Connections uint64 // now

	Grants, Refusals, Waits, Deadlocks, ExpiredLeases, Removed uint64 // totals
	SlowRequests                                               uint64 // requests that left the lock-free path

	JournalBytes uint64        // what a restart would read
	Recovering   time.Duration // what is left of the wait after a power cut
	Largest      []Usage
}

func (s *Stats) code(c *wire.Codec) {
	for _, n := range []*uint64{&s.Locks, &s.Waiters, &s.Leases, &s.Connections, &s.Grants, &s.Refusals, &s.Waits,
		&s.Deadlocks, &s.ExpiredLeases, &s.Removed, &s.SlowRequests, &s.JournalBytes} {
		wire.Number(c, n)
	}
	wire.Number(c, &s.Recovering)
	codeUsages(c, &s.Largest)
}

// CompareRows orders by name, then by key with shorter values first, so that numbers rise.
func CompareRows(a, b LockRow) int {
	if a.Key == b.Key {
		return a.Since.Compare(b.Since)
	} else if first, second := a.Key.Name(), b.Key.Name(); first != second {
		return cmp.Compare(first, second)
	}
	return cmp.Compare(a.Key, b.Key)
}
