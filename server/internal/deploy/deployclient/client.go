// Package deployclient asks central services for rollouts and follows them. Its calls ride out
// a restart of central services, and a rollout goes on if its client is gone.
package deployclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/executable"
)

const (
	// patience is how long central services may be away before a call fails.
	patience = 2 * time.Minute
	// answerTimeout is far above the time for which central services hold any call.
	answerTimeout = time.Minute
	retryPause    = 50 * time.Millisecond
	// maxUploads bounds the uploads for one request. A restart of central services costs one.
	maxUploads = 5
)

// Client reaches the deploy service. Only Central is required.
type Client struct {
	Central client.Callable
	// Told gets each step of a rollout.
	Told func(catalog.Event)
	// Uploaded gets the bytes of a binary that have arrived, from 0 to all. Calls do not overlap.
	Uploaded func(sent, size int64)
	// Impatient has a request that would wait for its turn fail with ErrBusy.
	Impatient bool
}

// ErrBusy is followed by what is in the way.
var ErrBusy = errors.New("it waits for")

// Failure is the error of a rollout that has been undone.
type Failure struct{ Result string }

func (f *Failure) Error() string { return f.Result }

// Deploy is Run for a request with a binary, which it hashes, and uploads if central services lack it.
func (c Client) Deploy(ctx context.Context, request catalog.Request, binary *executable.File) (catalog.Progress, error) {
	d := &request.Deployment
	for _, text := range slices.Concat(d.Args, slices.Collect(maps.Keys(d.Env)), slices.Collect(maps.Values(d.Env))) {
		if !utf8.ValidString(text) {
			return catalog.Progress{}, errors.New("the arguments and environment of a release must be UTF-8")
		}
	}
	if binary.Binary.Digest == "" {
		if err := binary.Hash(); err != nil {
			return catalog.Progress{}, err
		}
	}
	request.Kind, d.Digest = catalog.Deploy, binary.Binary.Digest
	return c.run(ctx, request, binary)
}

// Configure changes stored settings, of an application or, if app is empty, of the system and its instances.
func (c Client) Configure(ctx context.Context, app string, set, unset []config.Setting) (catalog.Progress, error) {
	return c.Run(ctx, catalog.Request{Kind: catalog.Configure, App: app, Set: set, Unset: unset})
}

// Run waits for its turn, begins a rollout and follows it to its end. If it was undone, the error is a *Failure.
func (c Client) Run(ctx context.Context, request catalog.Request) (catalog.Progress, error) {
	return c.run(ctx, request, nil)
}

func (c Client) run(ctx context.Context, request catalog.Request, binary *executable.File) (catalog.Progress, error) {
	request.ID = rand.Text()
	waitingFor := ""
	for uploads := 0; ctx.Err() == nil; {
		reception, err := persist[catalog.Reception](ctx, c, catalog.Begin, request)
		switch {
		case err != nil:
			return catalog.Progress{}, err
		case reception.Progress != nil:
			return c.follow(ctx, request.ID, *reception.Progress)
		case reception.NeedsUpload && binary != nil && uploads < maxUploads:
			uploads++
			err := c.upload(ctx, request.App, binary)
			if forgotten := away(err) || errors.Is(err, client.ErrCallUnknown); err != nil && (!forgotten || uploads == maxUploads) {
				return catalog.Progress{}, fmt.Errorf("cannot upload %s: %w", binary.Name(), err)
			}
		case reception.NeedsUpload:
			return catalog.Progress{}, errors.New("central services do not have the binary")
		case c.Impatient:
			return catalog.Progress{}, fmt.Errorf("%w %s", ErrBusy, reception.WaitFor)
		default:
			if reception.WaitFor != waitingFor {
				c.tell(catalog.Event{Text: "waiting for " + reception.WaitFor})
			}
			waitingFor = reception.WaitFor
			waits.Sleep(ctx, retryPause)
		}
	}
	return catalog.Progress{}, context.Cause(ctx)
}

func (c Client) follow(ctx context.Context, id string, progress catalog.Progress) (_ catalog.Progress, err error) {
	for cursor := (catalog.Cursor{ID: id}); ; {
		for _, event := range progress.Events[min(cursor.Events, len(progress.Events)):] {
			c.tell(event)
		}
		if progress.Stalled != "" && !cursor.Stalled {
			c.tell(catalog.Event{Text: progress.Stalled, Warning: true})
		}
		if progress.Failed {
			return progress, &Failure{progress.Result}
		} else if progress.Ended {
			return progress, nil
		}
		cursor.Events, cursor.Stalled = len(progress.Events), progress.Stalled != ""
		if progress, err = persist[catalog.Progress](ctx, c, catalog.Follow, cursor); err != nil {
			return progress, fmt.Errorf("%w; central services finish the change or undo it by themselves, and weft apps shows which", err)
		}
	}
}

func (c Client) tell(event catalog.Event) {
	if c.Told != nil {
		c.Told(event)
	}
}

// Apps lists the applications.
func (c Client) Apps(ctx context.Context) ([]catalog.AppStatus, error) {
	return call[[]catalog.AppStatus](ctx, c, catalog.ListApps, struct{}{})
}

// Releases lists an application's releases, the oldest first.
func (c Client) Releases(ctx context.Context, app string) ([]catalog.ReleaseStatus, error) {
	return call[[]catalog.ReleaseStatus](ctx, c, catalog.ListReleases, app)
}

// Settings lists the stored settings, masked. Only an admin token sees the values of app.env.
func (c Client) Settings(ctx context.Context) ([]config.Setting, error) {
	return call[[]config.Setting](ctx, c, catalog.ListSettings, struct{}{})
}

// Values lists the values in force on an instance, its own or an application's, masked as by Settings.
// If the scope names no instance, all that are up answer.
func (c Client) Values(ctx context.Context, scope config.Scope) ([]catalog.InstanceValues, error) {
	return call[[]catalog.InstanceValues](ctx, c, catalog.ListValues, scope)
}

func call[Out, In any](ctx context.Context, c Client, function string, in In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	out, err := client.CallJSON[Out](ctx, c.Central, function, in)
	return out, plain(err)
}

// persist repeats a call that is safe to repeat while central services are away.
func persist[Out, In any](ctx context.Context, c Client, function string, in In) (Out, error) {
	out, err := call[Out](ctx, c, function, in)
	if away(err) && ctx.Err() == nil {
		c.tell(catalog.Event{Text: "central services are away; waiting for them", Warning: true})
	}
	for giveUp := time.Now().Add(patience); away(err) && ctx.Err() == nil && time.Now().Before(giveUp); {
		waits.Sleep(ctx, retryPause)
		out, err = call[Out](ctx, c, function, in)
	}
	return out, err
}

func away(err error) bool {
	return slices.ContainsFunc([]error{client.ErrCallUnavailable, client.ErrCallLost, protocol.CallTimedOut, protocol.CallCancelled},
		func(kind error) bool { return errors.Is(err, kind) })
}

// refusal leaves out whether the call ran, which says nothing to an operator.
type refusal struct{ *client.CallError }

func (r refusal) Error() string { return r.Message }
func (r refusal) Unwrap() error { return r.CallError }

func plain(err error) error {
	if failure, ok := errors.AsType[*client.CallError](err); ok {
		return refusal{failure}
	}
	return err
}
