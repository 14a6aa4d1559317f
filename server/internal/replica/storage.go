package replica

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/journal"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/raftlog"
	"github.com/weft/weft/server/internal/statedir"
)

// DirName is the directory with a member's log and snapshot, under its ID.
const DirName = "raft"

// ownerKey is in every log from its first day, so that a wiped one is not taken for a new one.
var ownerKey = []byte("member")

type storage struct {
	*raft.FileSnapshotStore
	log    *raftlog.Store
	member memberlink.Member
	fail   func(error)
}

func pathOf(dir string, member memberlink.Member) string {
	return filepath.Join(dir, DirName, member.ID)
}

func openFiles(dir string, member memberlink.Member, fail func(error)) (s *storage, err error) {
	s = &storage{member: member, fail: fail}
	path := pathOf(dir, member)
	s.log, err = raftlog.Open(filepath.Join(path, "log"), func(err error) { fail(fmt.Errorf("cannot write the Raft log: %w", err)) })
	if damage, ok := errors.AsType[*journal.DamageError](err); ok {
		return nil, s.damaged(fmt.Errorf("%s, byte %d: %s", damage.Path, damage.Offset, damage.Problem))
	} else if err != nil {
		return nil, err
	}
	// Raft leaves the snapshots that a crash cut short.
	unfinished, _ := filepath.Glob(filepath.Join(path, "snapshots", "*.tmp"))
	for _, snapshot := range unfinished {
		os.RemoveAll(snapshot)
	}
	if s.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(path, 1, hclog.NewNullLogger()); err != nil {
		s.log.Close()
		return nil, err
	}
	return s, nil
}

// create makes the storage of a new member, which fill may give a snapshot, and then saves its identity.
func create(dir string, identity memberlink.Identity, fill func(*storage) error) error {
	s, err := openFiles(dir, identity.Self, func(error) {})
	if err != nil {
		return err
	}
	err = errors.Join(fill(s), s.log.Set(ownerKey, []byte(identity.Self.ID)), s.log.Close(), statedir.Sync(filepath.Join(dir, DirName)), statedir.Sync(dir))
	if err != nil {
		os.RemoveAll(pathOf(dir, identity.Self))
		os.Remove(filepath.Join(dir, DirName)) // if it is empty
		return err
	}
	return identity.Save(dir)
}

// openStorage is for a member that exists.
func openStorage(dir string, member memberlink.Member, fail func(error)) (*storage, error) {
	s, err := openFiles(dir, member, fail)
	if err != nil {
		return nil, err
	}
	if owner, _ := s.log.Get(ownerKey); string(owner) != member.ID {
		s.log.Close()
		return nil, fmt.Errorf("member %s has lost its Raft log in %s, and under its old ID it could break promises that it has made; %s",
			member.ID, pathOf(dir, member), memberlink.Rebuild(member.ID))
	}
	others, _ := os.ReadDir(filepath.Join(dir, DirName))
	for _, other := range others {
		if other.Name() != member.ID { // from before a recovery, or from a join that failed
			os.RemoveAll(filepath.Join(dir, DirName, other.Name()))
		}
	}
	return s, nil
}

func (s *storage) damaged(cause error) error {
	return fmt.Errorf("the Raft log or snapshot of this member is damaged: %w; %s", cause, memberlink.Rebuild(s.member.ID))
}

// Open implements raft.SnapshotStore. Left alone, a leader would try to send a damaged snapshot for ever.
func (s *storage) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.FileSnapshotStore.Open(id)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		s.fail(s.damaged(fmt.Errorf("snapshot %s: %w", id, err)))
	}
	return meta, file, err
}

// Create implements raft.SnapshotStore. A member that cannot store the leader's snapshot would otherwise lag in silence.
func (s *storage) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, encoder raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, encoder)
	if s.check(err) != nil {
		return nil, err
	}
	return checkedSink{sink, s}, nil
}

func (s *storage) check(writeErr error) error {
	if writeErr != nil {
		s.fail(fmt.Errorf("cannot write a snapshot: %w", writeErr))
	}
	return writeErr
}

type checkedSink struct {
	raft.SnapshotSink
	storage *storage
}

func (c checkedSink) Write(data []byte) (int, error) {
	n, err := c.SnapshotSink.Write(data)
	return n, c.storage.check(err)
}

func (c checkedSink) Close() error { return c.storage.check(c.SnapshotSink.Close()) }

// load returns the content of the snapshot, and of the log up to an index.
func (s *storage) load(newTable func() *enqueue.Table, through uint64) (c content, err error) {
	for range 3 { // a new snapshot may take the place of what is being read
		c = content{table: newTable()}
		if err = s.readSnapshot(&c); err == nil {
			err = s.replay(&c, through)
		}
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, raft.ErrLogNotFound) {
			break
		}
	}
	if err != nil {
		return c, s.damaged(err)
	}
	return c, nil
}

func (s *storage) readSnapshot(c *content) error {
	snapshots, err := s.List()
	if err != nil {
		return err
	}
	if len(snapshots) > 0 {
		meta, file, err := s.FileSnapshotStore.Open(snapshots[0].ID)
		if err == nil {
			defer file.Close()
			c.heading, c.snapshotBytes, err = readSnapshot(file, c.table)
		}
		if err == nil && c.index != meta.Index {
			err = errors.New("its description has another index")
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", snapshots[0].ID, err)
		}
	}
	if first, _ := s.log.Span(); first > c.index+1 {
		return fmt.Errorf("the snapshot of the entries before %d: %w", first, os.ErrNotExist)
	}
	return nil
}

func (s *storage) replay(c *content, through uint64) error {
	for ; c.index < through; c.index++ {
		var logged raft.Log
		err := s.log.GetLog(c.index+1, &logged)
		if err == nil {
			err = c.apply(&logged)
		}
		if err != nil && !errors.Is(err, errStale) {
			return fmt.Errorf("entry %d: %w", c.index+1, err)
		}
	}
	return nil
}
