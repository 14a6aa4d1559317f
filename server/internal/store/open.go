package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weft/weft/server/internal/statedir"
)

// BindingName is the file that ties a state directory to its database.
const BindingName = "database.json"

const (
	// SecretConstant names a random value that lasts as long as the system, through restores too.
	SecretConstant = "system secret"
	// ownerConstant names the state directory of a database in PostgreSQL.
	ownerConstant = "owner"
)

// systemID tells systems apart, and is no secret.
func systemID(secret string) string {
	sum := sha256.Sum256([]byte("system id " + secret))
	return hex.EncodeToString(sum[:16])
}

// binding is the content of BindingName. It keeps a missing or mistaken URL from starting another system.
type binding struct {
	PostgreSQL bool   `json:"postgresql"`
	System     string `json:"system"`
	Owner      string `json:"owner"`
}

func (l Location) file() string        { return filepath.Join(l.Dir, FileName) }
func (l Location) bindingFile() string { return filepath.Join(l.Dir, BindingName) }

func (l Location) binding() (b binding, err error) {
	content, err := os.ReadFile(l.bindingFile())
	if l.Shared != nil && len(l.Shared.Get(BindingName)) > 0 {
		content, err = l.Shared.Get(BindingName), nil
	}
	if errors.Is(err, os.ErrNotExist) {
		return b, nil
	}
	if err != nil { // the file may well be sound
		return b, fmt.Errorf("%w; run this as the user who runs Weft, and check --dir", err)
	}
	if err := json.Unmarshal(content, &b); err != nil {
		return b, fmt.Errorf("cannot read %s: %w; remove it, and with PostgreSQL run weft restore --adopt", l.bindingFile(), err)
	}
	return b, nil
}

func (l Location) bind(b binding) error {
	content, _ := json.Marshal(b) // plain data
	if content = append(content, '\n'); l.Shared != nil {
		return l.Shared.Put(context.Background(), BindingName, content)
	}
	return statedir.WriteFile(l.bindingFile(), content)
}

func (l Location) hasFile() bool {
	info, err := os.Stat(l.file())
	return err == nil && info.Size() > 0
}

func (l Location) errNoURL() error {
	return fmt.Errorf("this system keeps its database in PostgreSQL, but has no URL; set WEFT_DATABASE or central.database, "+
		"or remove %s to start without its releases, settings and named tokens", l.bindingFile())
}

// fittingBinding refuses a URL, or the lack of one, that would start another system than the directory has had.
func (l Location) fittingBinding() (binding, error) {
	bound, err := l.binding()
	if err != nil {
		return bound, err
	}
	if l.URL == "" && bound.PostgreSQL {
		return bound, l.errNoURL()
	}
	if l.URL != "" && !bound.PostgreSQL && l.hasFile() {
		return bound, fmt.Errorf("this system keeps its database in %s, but has a URL of PostgreSQL; to move it, run weft backup FILE "+
			"and weft restore FILE, or move that file away to start without its releases, settings and named tokens", l.file())
	}
	return bound, nil
}

// Open opens a database, creating or migrating it as needed. It changes nothing in one that is
// damaged, has a newer schema or belongs to another state directory. The caller has claimed the directory.
func Open(ctx context.Context, at Location) (*Store, error) { return open(ctx, at, migrations) }

func open(ctx context.Context, at Location, steps []string) (*Store, error) {
	bound, err := at.fittingBinding()
	if err != nil {
		return nil, err
	}
	s, version, err := at.connect(ctx, bound, steps)
	if err != nil {
		return nil, err
	}
	s.isNew = version == 0
	if err := s.inherit(ctx, at, bound, version, steps); err != nil {
		s.Close()
		return nil, err
	}
	s.running.Go(s.keepTended)
	return s, nil
}

// inherit checks, migrates and takes over a database that has been claimed.
func (s *Store) inherit(ctx context.Context, at Location, bound binding, version int, steps []string) error {
	if err := s.checkOwner(ctx, at, bound, version); err != nil {
		return err
	}
	if at.URL != "" && at.Term == 0 && version > 0 {
		if isClusters, err := s.isClusters(ctx); err != nil {
			return err
		} else if isClusters {
			return fmt.Errorf("the system database %s belongs to a cluster, and %s is not the directory of a member; "+
				"join with an empty directory, or run weft restore --adopt if all members are lost", s.name, at.Dir)
		}
	}
	after, err := s.takeOver(ctx, at, bound, func(tx *Tx) error { return tx.migrate(version, steps) })
	if err == nil && after != bound {
		err = at.bind(after)
	}
	if err == nil {
		close(s.reached)
	}
	return err
}

func (s *Store) keepTended() {
	for ticks := time.Tick(tendEvery); ; {
		select {
		case <-ticks:
			s.engine.tend(s)
		case <-s.life.Done():
			return
		}
	}
}

func (l Location) connect(ctx context.Context, bound binding, steps []string) (_ *Store, version int, _ error) {
	if l.URL == "" {
		return openSQLite(ctx, l.file(), steps)
	}
	return openPostgres(ctx, l, bound, steps)
}

// checkOwner has nothing to do for SQLite, whose file belongs to the directory that holds it.
func (s *Store) checkOwner(ctx context.Context, at Location, bound binding, version int) error {
	if at.URL == "" || version == 0 && !bound.PostgreSQL {
		return nil
	}
	if version == 0 {
		return fmt.Errorf("the system database %s is empty, but this system has had one; check the URL, run weft restore, "+
			"or remove %s to start without its releases, settings and named tokens", s.name, at.bindingFile())
	}
	owner, err := s.Constant(ctx, ownerConstant)
	if err == nil && owner != bound.Owner {
		return fmt.Errorf("the system database %s belongs to another state directory than %s; give each system a database of its own, "+
			"or run weft restore --adopt if that directory is lost", s.name, at.Dir)
	}
	return err
}

// takeOver ties the database to the state directory, in one transaction with prepare.
// The caller then stores the binding.
func (s *Store) takeOver(ctx context.Context, at Location, before binding, prepare func(*Tx) error) (binding, error) {
	postgres, isPostgres := s.engine.(*postgresEngine)
	after := binding{PostgreSQL: isPostgres}
	if isPostgres {
		// The directory learns its name first, so that no crash leaves a database without an owner.
		if after.Owner = before.Owner; after.Owner == "" {
			after.Owner = rand.Text()
			before.Owner = after.Owner
			if err := at.bind(before); err != nil {
				return after, err
			}
		}
	}
	err := s.Change(ctx, func(tx *Tx) error {
		if err := prepare(tx); err != nil {
			return err
		}
		secret, err := tx.Constant(SecretConstant)
		if secret == "" {
			secret = rand.Text()
			err = tx.SetConstant(SecretConstant, secret)
		}
		if after.System = systemID(secret); isPostgres {
			err = cmp.Or(err, postgres.sign(tx, after.Owner))
		}
		return err
	})
	if err == nil && isPostgres {
		postgres.owner = after.Owner
		postgres.signed.Store(true)
	}
	return after, err
}
