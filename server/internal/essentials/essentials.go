// Package essentials keeps what a leader needs in order to serve while the system database is away: the
// system's secret, tokens, logon groups and members. They are shared values, which have the last word.
// The database gets a copy of the tokens and groups, for backups.
package essentials

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

const (
	// SystemName is the value with all but the members.
	SystemName = "system"
	copyRetry  = time.Second
)

// system is the value under SystemName. One in use never changes.
type system struct {
	Secret string
	store.Access
}

// Records stand in for the database where tokens, groups and members are kept. They are safe for concurrent use.
type Records struct {
	values   shared.Values
	db       *store.Store
	uncopied chan struct{}

	mutex  sync.Mutex // held through a change
	system system

	copying sync.Mutex
	copied  *int64 // the database's revision; nil until it is known
}

// Exist reports whether an earlier leader has left records, so that Open needs no database.
func Exist(values shared.Values) bool { return len(values.Get(SystemName)) > 0 }

// Open reads the records. The first leader of a cluster takes them from the database. So does one that has
// waited for the database and finds it ahead, as it can be after the loss of a majority.
func Open(ctx context.Context, values shared.Values, db *store.Store) (*Records, error) {
	r := &Records{values: values, db: db, uncopied: make(chan struct{}, 1)}
	if !Exist(values) {
		return r, r.seed(ctx)
	}
	if err := json.Unmarshal(values.Get(SystemName), &r.system); err != nil {
		return nil, fmt.Errorf("the cluster's record of tokens and logon groups is damaged: %w", err)
	}
	if db.OpensLate() {
		return r, nil
	}
	stored, err := db.Access(ctx)
	if err == nil && stored.Revision > r.system.Revision {
		err = r.put(ctx, system{r.system.Secret, stored})
	}
	return r, err
}

func (r *Records) seed(ctx context.Context) error {
	var first system
	members, err := r.db.Members(ctx)
	if err == nil {
		err = r.ChangeMembers(ctx, members)
	}
	if err == nil {
		first.Secret, err = r.db.Secret(ctx)
	}
	if err == nil {
		first.Access, err = r.db.Access(ctx)
	}
	if err != nil {
		return err
	}
	return r.put(ctx, first)
}

func (r *Records) put(ctx context.Context, next system) error {
	encoded, _ := json.Marshal(next) // plain data
	if err := r.values.Put(ctx, SystemName, encoded); err != nil {
		return fmt.Errorf("%w: %w", store.ErrOutcomeUnknown, err)
	}
	r.system = next
	return nil
}

func (r *Records) current() system {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.system
}

func (r *Records) change(ctx context.Context, apply func(*store.Access)) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next := r.system
	// With the time, a revision also follows those that a lost majority took with it.
	next.Revision, next.Tokens, next.Groups = max(next.Revision+1, time.Now().UnixMicro()), slices.Clone(next.Tokens), maps.Clone(next.Groups)
	apply(&next.Access)
	err := r.put(ctx, next)
	select {
	case r.uncopied <- struct{}{}:
	default:
	}
	return err
}

// Secret returns the system's secret.
func (r *Records) Secret(context.Context) (string, error) { return r.current().Secret, nil }

// Tokens returns every token.
func (r *Records) Tokens(context.Context) ([]store.Token, error) { return r.current().Tokens, nil }

// PutToken creates or replaces a token.
func (r *Records) PutToken(ctx context.Context, token store.Token) error {
	return r.change(ctx, func(a *store.Access) { a.Tokens = append(without(a.Tokens, token.Name), token) })
}

// DeleteToken removes a token, if there is one of that name.
func (r *Records) DeleteToken(ctx context.Context, name string) error {
	return r.change(ctx, func(a *store.Access) { a.Tokens = without(a.Tokens, name) })
}

func without(tokens []store.Token, name string) []store.Token {
	return slices.DeleteFunc(tokens, func(token store.Token) bool { return token.Name == name })
}

// Groups returns every logon group with the sorted names of its instances.
func (r *Records) Groups(context.Context) (map[string][]string, error) {
	return maps.Clone(r.current().Groups), nil
}

// PutGroup creates or replaces a logon group.
func (r *Records) PutGroup(ctx context.Context, name string, instances []string) error {
	return r.change(ctx, func(a *store.Access) { a.Groups[name] = instances })
}

// DeleteGroup removes a logon group, if there is one of that name.
func (r *Records) DeleteGroup(ctx context.Context, name string) error {
	return r.change(ctx, func(a *store.Access) { delete(a.Groups, name) })
}

// KeepCopied copies each change to the database, as soon as that can be reached, until ctx ends.
func (r *Records) KeepCopied(ctx context.Context) {
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if r.Copy(ctx) != nil {
			retry = time.After(copyRetry)
		}
		select {
		case <-r.uncopied:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// Copy brings the database up to date.
func (r *Records) Copy(ctx context.Context) error {
	r.copying.Lock()
	defer r.copying.Unlock()
	if r.copied == nil {
		stored, err := r.db.Access(ctx)
		if err != nil {
			return err
		}
		r.copied = &stored.Revision
	}
	latest := r.current().Access
	if latest.Revision == *r.copied {
		return nil
	}
	err := r.db.PutAccess(ctx, latest)
	if err == nil {
		r.copied = &latest.Revision
	}
	return err
}
