package journal

import (
	"fmt"
	"os"
)

// Compact replaces the blocks so far with a snapshot, while appends go on.
// produce writes blocks that, followed by those appended after Compact was
// called, mean the same as the whole journal. Before it returns it must append
// whatever its blocks depend on. One Compact may run at a time, and a failed one
// loses nothing.
func (j *Journal) Compact(produce func(write func(block []byte) error) error) error {
	file, err := os.CreateTemp(j.dir.Name(), "*"+temporarySuffix)
	if err != nil {
		return fmt.Errorf("cannot compact the lock journal: %w", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()

	j.mutex.Lock()
	var number uint64
	replaced := j.logBytes.Load()
	if err = j.err; err == nil {
		err = j.roll(0)
		number = j.current().number
	}
	j.mutex.Unlock()

	end := uint64(headerSize)
	var framed []byte
	if err == nil {
		err = produce(func(block []byte) error {
			framed = appendBlock(framed[:0], end, block)
			_, err := file.WriteAt(framed, int64(end))
			end += uint64(len(framed))
			return err
		})
	}
	if err == nil {
		_, err = file.WriteAt(header{boot: j.boot, written: end, synced: end, state: stateClosed}.encode(), 0)
	}
	if err == nil {
		err = steps(file.Sync, j.Sync, func() error { return os.Rename(file.Name(), pathOf(j.dir.Name(), number, snapshotSuffix)) }, j.dir.Sync)
	}
	if err != nil {
		return fmt.Errorf("cannot compact the lock journal: %w", err)
	}
	j.snapshotBytes.Store(end)
	j.logBytes.Add(-replaced)
	return removeBefore(j.dir.Name(), number)
}

// steps runs functions until one fails.
func steps(functions ...func() error) error {
	for _, function := range functions {
		if err := function(); err != nil {
			return err
		}
	}
	return nil
}

func removeBefore(dir string, number uint64) error {
	for _, suffix := range []string{segmentSuffix, snapshotSuffix} {
		numbers, err := numbered(dir, suffix)
		for i := 0; err == nil && i < len(numbers) && numbers[i] < number; i++ {
			err = os.Remove(pathOf(dir, numbers[i], suffix))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
