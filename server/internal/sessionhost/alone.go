package sessionhost

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/weft/weft/internal/framepipe"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session"
	"github.com/weft/weft/server/internal/session/keeper"
	"github.com/weft/weft/server/internal/session/memstore"
)

// maxAlone bounds the sessions of a program without central services.
const maxAlone = 100_000

// ServeAlone is Serve on a service of the process's own, in memory, until ctx ends.
func (h *Host) ServeAlone(ctx context.Context) {
	service := session.New(session.Options{Store: memstore.New(), Locks: soleHolder{}, Limit: maxAlone, Logger: slog.Default()})
	ours, theirs := net.Pipe()
	link := &pipeLink{protocol.NewReader(ours), framepipe.New()}
	link.AllowDaemonFrames()
	var running sync.WaitGroup
	defer running.Wait()
	defer link.pipe.Close()
	context.AfterFunc(ctx, func() { ours.Close() })
	// None of these fails before ctx ends.
	running.Go(func() { service.Run(ctx) })
	running.Go(func() { _ = service.ServeConnection(theirs, theirs, protocol.SessionOpening{}) })
	running.Go(func() { _ = link.pipe.Run(ours) })
	_ = h.Serve(link)
}

type pipeLink struct {
	*protocol.Reader
	pipe *framepipe.Pipe
}

func (l *pipeLink) Send(frame interface{ Append([]byte) []byte }) { l.pipe.Send(frame) }

func (*pipeLink) Err() error { return nil }

// soleHolder is the lock table of a service with one connection, which has nobody to keep out.
type soleHolder struct{}

func (soleHolder) Hold(protocol.LeaseID, keeper.Name) error { return nil }
func (soleHolder) Vacant(keeper.Name) error                 { return nil }
func (soleHolder) Release(protocol.LeaseID, keeper.Name)    {}
func (soleHolder) ReleaseAll(protocol.LeaseID)              {}
func (soleHolder) Unlock(keeper.Name, protocol.Lock)        {}
func (soleHolder) UnlockAll(keeper.Name)                    {}
func (soleHolder) Commit() error                            { return nil }
func (soleHolder) Renew(string)                             {}
func (soleHolder) Owners(string) ([]keeper.Name, error)     { return nil, nil }

func (soleHolder) Lock(keeper.Name, protocol.Lock, string) (uint64, error) {
	return 0, errors.ErrUnsupported
}
