package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// The functions of central services through which a backup is streamed.
const (
	functionStart  = "backup.start"  // nothing, to an ID
	functionNext   = "backup.next"   // the ID, to the next bytes; none at the end
	functionCancel = "backup.cancel" // the ID, to nothing
)

const (
	// maxTransfers leaves most of the database's readers to others.
	maxTransfers = 2
	// stallLimit ends a backup that makes no progress, as its snapshot keeps the database from reusing space.
	stallLimit = 30 * time.Second
)

var (
	errStalled   = fmt.Errorf("the backup made no progress for %v", stallLimit)
	errCancelled = errors.New("the backup was cancelled")
)

// Service streams backups from central services.
type Service struct {
	Life   context.Context // ends every transfer
	Source Source
	// Ended learns the outcome of each backup, in a context with its caller.
	Ended func(ctx context.Context, bytes int64, err error)

	mutex     sync.Mutex
	transfers map[string]*transfer
}

// transfer is the io.Writer of one backup.
type transfer struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	chunks   chan chunk
	bytes    int64
}

// chunk is a part of a backup. The last has no data.
type chunk struct {
	data []byte
	err  error
}

// Functions returns the functions to serve to administrators, by name.
func (s *Service) Functions() map[string]client.Function {
	s.transfers = map[string]*transfer{}
	return map[string]client.Function{functionStart: s.start, functionNext: s.next, functionCancel: s.cancel}
}

func (s *Service) start(ctx context.Context, _ []byte) ([]byte, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.transfers) >= maxTransfers {
		return nil, protocol.NotRun(protocol.CallUnavailable, "%d backups are running, which is the limit; try again when one has ended", maxTransfers)
	}
	id, t := rand.Text(), &transfer{chunks: make(chan chunk)}
	t.ctx, t.cancel = context.WithCancelCause(client.WithCaller(s.Life, client.CallerOf(ctx)))
	t.watchdog = time.AfterFunc(stallLimit, func() { t.cancel(errStalled) })
	s.transfers[id] = t
	go func() {
		defer t.watchdog.Stop()
		defer t.cancel(nil)
		err := s.Source(t.ctx, t)
		if t.ctx.Err() != nil {
			err = context.Cause(t.ctx)
		}
		s.Ended(t.ctx, t.bytes, err)
		_ = t.send(chunk{err: err}) // the client may be gone
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.transfers, id)
	}()
	return []byte(id), nil
}

func (t *transfer) send(c chunk) error {
	select {
	case t.chunks <- c:
		t.watchdog.Reset(stallLimit)
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

func (t *transfer) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, bufferSize) {
		if err := t.send(chunk{data: bytes.Clone(part)}); err != nil {
			return 0, err
		}
		t.bytes += int64(len(part))
	}
	return len(data), nil
}

func (s *Service) find(id []byte) *transfer {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.transfers[string(id)]
}

func (s *Service) next(ctx context.Context, id []byte) ([]byte, error) {
	t := s.find(id)
	if t == nil {
		return nil, fmt.Errorf("the backup has ended: central services restarted, or it made no progress for %v", stallLimit)
	}
	select {
	case c := <-t.chunks:
		return c.data, c.err
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Service) cancel(_ context.Context, id []byte) ([]byte, error) {
	if t := s.find(id); t != nil {
		t.cancel(errCancelled)
	}
	return nil, nil
}

// Running is the Source for a system whose central services answer.
func Running(central client.Callable) Source {
	call := func(ctx context.Context, limit time.Duration, function string, input []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return central.Call(ctx, function, input)
	}
	return func(ctx context.Context, to io.Writer) error {
		id, err := call(ctx, stallLimit, functionStart, nil)
		if err != nil {
			return err
		}
		for err == nil {
			var data []byte
			if data, err = call(ctx, 2*stallLimit, functionNext, id); err == nil && len(data) == 0 {
				return nil
			} else if err == nil {
				_, err = to.Write(data)
			}
		}
		_, _ = call(context.WithoutCancel(ctx), time.Second, functionCancel, id) // or else it stalls
		return err
	}
}
