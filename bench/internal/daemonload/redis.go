package daemonload

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

const (
	group     = "counters"
	bodyField = "body"
	// mostRead is per stream and batch, and so high that a consumer takes all that has come.
	mostRead = 10_000
)

func streamKey(counter int) string { return "stream:" + strconv.Itoa(counter) }

func totalKey(stream string) string { return stream + ":total" }

func dialRedis(address string, flushDelay time.Duration) (rueidis.Client, error) {
	const buffer = 1 << 20
	return rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true,
		PipelineMultiplex: -1, MaxFlushDelay: flushDelay, ReadBufferEachConn: buffer, WriteBufferEachConn: buffer})
}

func savedTotal(ctx context.Context, c rueidis.Client, stream string) (int64, error) {
	total, err := c.Do(ctx, c.B().Get().Key(totalKey(stream)).Build()).AsInt64()
	if rueidis.IsRedisNil(err) {
		return 0, nil
	}
	return total, err
}

// streamCounters is the senders' side. They share one connection, on which rueidis pipelines.
type streamCounters struct {
	client  rueidis.Client
	streams []string
	totals  []int64 // that the consumers will reach
}

func dialStreams(ctx context.Context, target Target) (counters, error) {
	c, err := dialRedis(target.Address, target.FlushDelay)
	if err != nil {
		return nil, err
	}
	s := streamCounters{c, make([]string, target.Counters), make([]int64, target.Counters)}
	return s, Each(target.Counters, func(n int) (err error) {
		s.streams[n] = streamKey(n)
		s.totals[n], err = s.saved(ctx, n)
		return err
	})
}

func (s streamCounters) add(ctx context.Context, counter int, amount int64, body []byte) error {
	command := s.client.B().Xadd().Key(s.streams[counter]).Id("*").FieldValue().FieldValue(addField, strconv.FormatInt(amount, 10))
	if len(body) > 0 {
		command = command.FieldValue(bodyField, rueidis.BinaryString(body))
	}
	s.totals[counter] += amount
	return s.client.Do(ctx, command.Build()).Error()
}

func (s streamCounters) await(ctx context.Context, counter int) error {
	for {
		if total, err := s.saved(ctx, counter); err != nil || total >= s.totals[counter] {
			return err
		}
		time.Sleep(100 * time.Microsecond)
	}
}

func (s streamCounters) saved(ctx context.Context, counter int) (int64, error) {
	return savedTotal(ctx, s.client, s.streams[counter])
}

func (s streamCounters) close() { s.client.Close() }

// consumers keep the counters, each those of its own streams.
type consumers struct {
	client  rueidis.Client
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func consume(ctx context.Context, target Target) (_ *consumers, err error) {
	all := new(consumers)
	if all.client, err = dialRedis(target.Address, 0); err != nil {
		return nil, err
	}
	ctx, all.cancel = context.WithCancel(ctx)
	for first := range target.Consumers {
		c := consumer{linger: target.Linger, totals: map[string]int64{}}
		for n := first; n < target.Counters; n += target.Consumers {
			stream := streamKey(n)
			err := all.client.Do(ctx, all.client.B().XgroupCreate().Key(stream).Group(group).Id("0").Mkstream().Build()).Error()
			if err != nil && !rueidis.IsRedisBusyGroup(err) {
				return nil, err
			}
			if c.totals[stream], err = savedTotal(ctx, all.client, stream); err != nil {
				return nil, err
			}
			c.streams = append(c.streams, stream)
		}
		c.conn, _ = all.client.Dedicate() // stop closes it
		all.running.Go(func() {
			defer c.conn.Close()
			if err := c.run(ctx); err != nil {
				log.Fatal(err) // the harness finds the process gone, and shows this
			}
		})
	}
	return all, nil
}

// stop is for a moment when no message is on its way.
func (c *consumers) stop() {
	c.cancel()
	c.running.Wait()
	c.client.Close()
}

type consumer struct {
	conn    rueidis.DedicatedClient
	linger  time.Duration
	streams []string
	totals  map[string]int64
}

// run sends each batch's transaction in one write with the next read, so that Redis syncs once for both.
func (c *consumer) run(ctx context.Context) error {
	const blockMillis = 50 // how soon it notices the end of ctx
	unread := slices.Repeat([]string{">"}, len(c.streams))
	var commands rueidis.Commands
	for ctx.Err() == nil || len(commands) > 0 {
		commands = append(commands, c.conn.B().Xreadgroup().Group(group, "consumer").Count(mostRead).Block(blockMillis).Streams().Key(c.streams...).Id(unread...).Build())
		results := c.conn.DoMulti(context.Background(), commands...)
		last := len(results) - 1
		if last > 0 {
			if err := checkTransaction(results[last-1]); err != nil {
				return err
			}
		}
		batch, err := results[last].AsXReadSlices()
		if commands = commands[:0]; rueidis.IsRedisNil(err) {
			continue
		} else if err != nil {
			return err
		}
		if commands, err = c.transaction(commands, batch); err != nil {
			return err
		}
		time.Sleep(c.linger)
	}
	return nil
}

// transaction saves each stream's total once, acknowledges its messages, and trims them as Weft deletes its own.
func (c *consumer) transaction(commands rueidis.Commands, batch map[string][]rueidis.XRangeSlice) (rueidis.Commands, error) {
	commands = append(commands, c.conn.B().Multi().Build())
	for stream, messages := range batch {
		before, ids := c.totals[stream], make([]string, len(messages))
		total := before
		for i, message := range messages {
			amount, err := strconv.ParseInt(message.FieldValues[0].Value, 10, 64)
			if err != nil {
				return nil, err
			}
			total, ids[i] = total+amount, message.ID
		}
		c.totals[stream] = total
		commands = append(commands,
			c.conn.B().Set().Key(totalKey(stream)).Value(strconv.FormatInt(total, 10)).Build(),
			c.conn.B().Xack().Key(stream).Group(group).Id(ids...).Build())
		const trimEvery = 500 // of the total, which is about 100 messages: one node of a stream
		if total/trimEvery != before/trimEvery {
			commands = append(commands, c.conn.B().Xtrim().Key(stream).Minid().Almost().Threshold(ids[len(ids)-1]).Build())
		}
	}
	return append(commands, c.conn.B().Exec().Build()), nil
}

func checkTransaction(exec rueidis.RedisResult) error {
	replies, err := exec.ToArray()
	for i := 0; i < len(replies) && err == nil; i++ {
		err = replies[i].Error()
	}
	if err != nil {
		return fmt.Errorf("a consumer's transaction failed: %w", err)
	}
	return nil
}
