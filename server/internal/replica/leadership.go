package replica

import (
	"context"
	"slices"
	"sync"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

var errDeposed = protocol.Errorf(protocol.CodeUnavailable, "this member of central services no longer leads; send the request again")

// Leadership is a time in which this member's table serves. Its methods are safe for concurrent use.
type Leadership struct {
	node   *Node
	table  *enqueue.Table
	number uint64
	term   uint64
	life   context.Context
	end    context.CancelCauseFunc

	// These belong to the round in flight.
	last  uint64 // the index of its latest entry
	epoch []byte

	mutex        sync.Mutex
	roundEnded   sync.Cond
	begun, ended uint64 // rounds; ended counts those that succeeded
	err          error
	values       []value // for the next round
}

// Lead begins a leadership, once the table has all that earlier ones committed. It ends with ctx, which
// must be that of Leader, or when a round fails. The caller must End it before it leads again.
func (n *Node) Lead(ctx context.Context) (*Leadership, error) {
	l := &Leadership{node: n, term: n.raft.CurrentTerm()}
	l.roundEnded.L = &l.mutex
	if err := l.append(entry{kind: entryBegin}); err != nil {
		return nil, err
	}
	s := n.state
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.last != l.last {
		return nil, errDeposed
	}
	l.life, l.end = context.WithCancelCause(ctx)
	l.table, l.number, s.lent = s.table, s.leadership, l
	return l, nil
}

func (l *Leadership) append(e entry) error {
	e.term, e.after = l.term, l.last
	applied := l.node.raft.Apply(e.encode(), 0)
	if err := applied.Error(); err != nil {
		return err
	}
	if err, failed := applied.Response().(error); failed {
		return err
	}
	l.last = applied.Index()
	return nil
}

// Table returns the lock table, which has not been started.
func (l *Leadership) Table() *enqueue.Table { return l.table }

// Number is above that of every earlier leadership.
func (l *Leadership) Number() uint64 { return l.number }

// Context ends with the leadership.
func (l *Leadership) Context() context.Context { return l.life }

// Bytes returns the size of the log and of the snapshot before compression.
func (l *Leadership) Bytes() uint64 {
	return l.node.storage.log.Bytes() + l.node.state.visible.snapshotBytes.Load()
}

// Commit returns nil once a majority has every change made before the call, in an entry made
// after it. That also proves that this member still led. Calls that overlap share a round.
func (l *Leadership) Commit() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for wanted := l.begun + 1; l.ended < wanted; {
		switch {
		case l.err != nil:
			return l.err
		case l.begun > l.ended:
			l.roundEnded.Wait()
		default:
			values := l.values
			l.begun, l.values = l.begun+1, nil
			l.mutex.Unlock()
			err := l.round(values)
			if l.mutex.Lock(); err == nil {
				l.ended++
			} else {
				l.err = errDeposed
				l.end(err)
			}
			l.roundEnded.Broadcast()
		}
	}
	return nil
}

func (l *Leadership) round(values []value) error {
	if l.life.Err() != nil {
		return context.Cause(l.life)
	}
	c := wire.Codec{Buf: l.epoch[:0]}
	codeValues(&c, &values)
	_ = l.table.Drain(func(changes []byte) error { // which cannot fail
		c.Buf = append(c.Buf, changes...)
		return nil
	})
	if cap(c.Buf) <= 4*maxPiece {
		l.epoch = c.Buf
	}
	for ; len(c.Buf) > maxPiece; c.Buf = c.Buf[maxPiece:] {
		if err := l.append(entry{kind: entryPiece, piece: c.Buf[:maxPiece]}); err != nil {
			return err
		}
	}
	return l.append(entry{kind: entryLastPiece, piece: c.Buf})
}

// Get returns a value that a leader has put.
func (l *Leadership) Get(name string) []byte { return l.node.Values()[name] }

// Put returns once every later leader is sure to have a value. An empty one is dropped.
func (l *Leadership) Put(ctx context.Context, name string, bytes []byte) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	l.mutex.Lock()
	l.values = append(slices.DeleteFunc(l.values, func(v value) bool { return v.name == name }), value{name, bytes})
	l.mutex.Unlock()
	return l.commitWithin(ctx)
}

// commitWithin is for callers that must outlast a Raft which stops, and leaves the round without an answer.
func (l *Leadership) commitWithin(ctx context.Context) error {
	committed := make(chan error, 1)
	go func() { committed <- l.Commit() }()
	select {
	case err := <-committed:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// End discards the table, and rebuilds it from what was committed.
func (l *Leadership) End() {
	l.end(errDeposed)
	s := l.node.state
	s.mutex.Lock()
	if s.lent == l {
		s.discard()
	}
	s.mutex.Unlock()
	s.rebuild()
}
