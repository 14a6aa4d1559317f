package sessionsuite

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/redisstore"
	"github.com/alexedwards/scs/v2"
	redigo "github.com/gomodule/redigo/redis"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/spf13/cobra"
)

const (
	// scsCommand takes the address to serve, that of Redis, and "json" or "gob".
	scsCommand = "serve-sessions-scs"
	// clientField names the Redis client that serves a request, so that one process can try each.
	clientField = "Redis-Client"
	poolSize    = 2 * connections
)

var redisClients = []string{"redigo", "go-redis", "rueidis"}

func serveSCS(_ *cobra.Command, args []string) error {
	address, redis, codec := args[0], args[1], args[2]
	pipelined, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{redis}, DisableCache: true, PipelineMultiplex: -1, AlwaysPipelining: true})
	if err != nil {
		return err
	}
	stores := []scs.Store{
		redisstore.New(&redigo.Pool{MaxIdle: poolSize, Dial: func() (redigo.Conn, error) { return redigo.Dial("tcp", redis) }}),
		goredisstore.New(goredis.NewClient(&goredis.Options{Addr: redis, PoolSize: poolSize})),
		rueidisStore{pipelined},
	}
	handlers := map[string]http.Handler{}
	for i, name := range redisClients {
		manager := scs.New()
		if manager.Store = stores[i]; codec == "json" {
			manager.Codec = jsonCodec{}
		}
		handlers[name] = manager.LoadAndSave(scsSite(manager))
	}
	handlers[""] = handlers[redisClients[0]]
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handlers[r.Header.Get(clientField)].ServeHTTP(w, r) }))
}

func scsSite(m *scs.SessionManager) sessions {
	count := func(ctx context.Context) int {
		n, _ := strconv.Atoi(m.GetString(ctx, "count")) // 0 at first
		return n
	}
	return sessions{
		begin: func(ctx context.Context) error { m.Put(ctx, "profile", profile); return nil },
		read:  func(ctx context.Context) (string, error) { return m.GetString(ctx, "profile"), nil },
		add:   func(ctx context.Context) error { m.Put(ctx, "count", strconv.Itoa(count(ctx)+1)); return nil },
		count: func(ctx context.Context) (int, error) { return count(ctx), nil },
	}
}

// jsonCodec is much faster than scs's own, which compiles a gob decoder for each request.
type jsonCodec struct{}

type jsonSession struct {
	Deadline int64          `json:"d"`
	Values   map[string]any `json:"v"`
}

func (jsonCodec) Encode(deadline time.Time, values map[string]any) ([]byte, error) {
	return json.Marshal(jsonSession{deadline.Unix(), values})
}

func (jsonCodec) Decode(data []byte) (time.Time, map[string]any, error) {
	var s jsonSession
	err := json.Unmarshal(data, &s)
	return time.Unix(s.Deadline, 0), s.Values, err
}

// rueidisStore pipelines all requests on one connection. Its keys are those of scs's own stores.
type rueidisStore struct{ rueidis.Client }

const keyPrefix = "scs:session:"

func (s rueidisStore) Find(token string) ([]byte, bool, error) {
	data, err := s.Do(context.Background(), s.B().Get().Key(keyPrefix+token).Build()).AsBytes()
	if rueidis.IsRedisNil(err) {
		return nil, false, nil
	}
	return data, err == nil, err
}

func (s rueidisStore) Commit(token string, data []byte, expiry time.Time) error {
	return s.Do(context.Background(), s.B().Set().Key(keyPrefix+token).Value(rueidis.BinaryString(data)).Pxat(expiry).Build()).Error()
}

func (s rueidisStore) Delete(token string) error {
	return s.Do(context.Background(), s.B().Del().Key(keyPrefix+token).Build()).Error()
}
