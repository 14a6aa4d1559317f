package backup

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/weft/weft/server/internal/store"
)

// A backup cannot know how far tokens rose after it was taken, nor after it or another was restored
// before. So a restored system starts its tokens on a line that depends on the time alone, and rises
// faster than any system gives them out. Others start from the time in microseconds, far below.
const (
	tokensPerMicrosecond = 16
	// lineStart is where the line crosses the time in microseconds: the start of 2026. It reaches 2^53 in 2040.
	lineStart = 1_767_225_600_000_000

	// floorConstant is set in a database that has ever been restored.
	floorConstant = "token floor"

	// maxHeadStart covers the tokens that a start reserves, and a restart skips.
	maxHeadStart = 2 * time.Second
)

func line(now time.Time) uint64 {
	return uint64(max(0, now.UnixMicro()) + (tokensPerMicrosecond-1)*max(0, now.UnixMicro()-lineStart))
}

// Floor returns the fencing token above which central services must start.
func Floor(ctx context.Context, db *store.Store, now time.Time) (floor uint64, err error) {
	err = db.Read(ctx, func(tx *store.Tx) error {
		floor, err = storedFloor(tx)
		return err
	})
	if floor > 0 {
		return max(floor, line(now)), err
	}
	return uint64(max(0, now.UnixMicro())), err
}

func storedFloor(tx *store.Tx) (uint64, error) {
	text, err := tx.Constant(floorConstant)
	if text == "" {
		return 0, err
	}
	return strconv.ParseUint(text, 10, 63)
}

// HeadStart returns how long to wait before giving out a token, so that quick restarts stay below the
// line. It is zero for a token that is far above it, which only a wrong clock explains.
func HeadStart(token uint64, now time.Time) time.Duration {
	ahead := (token - min(token, line(now))) / tokensPerMicrosecond
	if ahead > uint64(maxHeadStart.Microseconds()) || now.UnixMicro() < lineStart {
		return 0
	}
	return time.Duration(ahead) * time.Microsecond
}

// raiseFloor puts later tokens above any that could have followed the given one, and fences out their holders.
func raiseFloor(tx *store.Tx, token uint64, then, now time.Time) error {
	earlier, err := storedFloor(tx)
	if err != nil {
		return err
	}
	elapsed := uint64(max(0, now.Sub(then).Microseconds()))
	floor, err := tx.RaiseFences(max(line(now), earlier, token+elapsed*tokensPerMicrosecond))
	if err != nil {
		return err
	}
	return tx.SetConstant(floorConstant, strconv.FormatUint(floor, 10))
}

// FloorAfterLoss returns a token above any that can have followed a known one by now.
func FloorAfterLoss(known uint64, now time.Time) (uint64, error) {
	if known > line(now.Add(maxHeadStart)) {
		return 0, fmt.Errorf("this host's clock, at %s, is behind the tokens that were given out; set it first", now.Format(time.RFC3339))
	}
	return line(now.Add(maxHeadStart / 2)), nil
}
