package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/statedir"
)

// holdsFile keeps holds across restarts: what an operator has stopped must not start because a host rebooted.
const holdsFile = "queue-holds.json"

func loadHolds(dir string) (holds map[string]admission.Hold, err error) {
	path := filepath.Join(dir, holdsFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(content, &holds)
	}
	for _, hold := range holds {
		err = errors.Join(err, hold.Check())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s; delete it to release all queues: %w", path, err)
	}
	return holds, nil
}

// setHold returns once every ICM acts on it. It reports false, and the queues that there are, if none has the name.
func (c *controller) setHold(queue string, hold admission.Hold) (found bool, known []string, _ error) {
	if err := hold.Check(); err != nil {
		return false, nil, err
	}
	c.saving.Lock()
	defer c.saving.Unlock()
	holds := map[string]admission.Hold{}
	c.reading(func() {
		maps.Copy(holds, c.saved.holds)
		known = c.queueNames()
	})
	if holds[queue] == admission.NotHeld && !slices.Contains(known, queue) {
		return false, known, nil
	}
	if holds[queue] == hold {
		return true, nil, nil
	}
	event := QueueEvent{QueueEvent: icm.QueueEvent{Queue: queue, Event: eventHeld}, Hold: hold}
	if holds[queue] = hold; hold == admission.NotHeld {
		delete(holds, queue)
		event.Event = eventReleased
	}
	encoded, _ := json.Marshal(holds) // plain data
	if err := statedir.WriteFile(filepath.Join(c.config.Dir, holdsFile), encoded); err != nil {
		return true, nil, fmt.Errorf("nothing has changed, because it could not be saved: %w", err)
	}
	var version int
	c.locked(func() {
		c.saved.holds = holds
		c.direct()
		version = c.directory.Version
		c.announceQueue(event)
	})
	c.await(func() bool { return c.directed(version) })
	return true, nil, nil
}
