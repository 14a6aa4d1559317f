package manual_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/docpage"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// TestTheGoClient runs the examples for programs outside Weft, against the shop.
func TestTheGoClient(t *testing.T) {
	shop := systemtest.Up(t, systemtest.Options{App: "examples/shop"})
	t.Setenv("WEFT_TOKEN", shop.Token("admin"))
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	address, tokenFile := shop.Central, filepath.Join(shop.Dir, "admin.token")

	c, err := client.Dial(ctx, address, client.WithTokenFile(tokenFile))
	testenv.Check(t, err)
	defer c.Close()

	update := func(ctx context.Context, _ uint64) error {
		_, err := c.TryLock(t.Context(), client.Exclusive("orders", "42"))
		equal(t, errors.Is(err, client.ErrConflict), true)
		return ctx.Err()
	}
	l, err := c.Lock(ctx, client.Exclusive("orders", "42"))
	testenv.Check(t, err)
	err = update(l.Context(), l.Token())
	err = errors.Join(err, l.Unlock(ctx))
	testenv.Check(t, err)

	lockSet(ctx, t, c)
	callThroughPool(ctx, t, c)
	joinAndReceive(ctx, t, c)
	serveAtGateway(ctx, t, c)
	useDestinations(ctx, t, shop)
}

func lockSet(ctx context.Context, t *testing.T, c *client.Client) {
	l, err := c.Lock(ctx,
		client.Exclusive("stock").Any().Field("bolt"),
		client.Exclusive("orders", "42").In(client.ScopeTransaction),
		client.Shared("prices").TestOnly(),
	)
	testenv.Check(t, err)
	_, err = c.TryLock(ctx, client.Shared("stock", "north", "bolt"))
	equal(t, errors.Is(err, client.ErrConflict), true)
	testenv.Check(t, l.Unlock(ctx))
}

type (
	Basket struct{ Products []string }
	Quote  struct{ Cents int }
)

func callThroughPool(ctx context.Context, t *testing.T, c *client.Client) {
	input, basket := []byte("hello"), Basket{Products: []string{"linen"}}
	pool, err := c.Pool(ctx, "PUBLIC", client.PoolOptions{Policy: client.PerformanceBalanced})
	testenv.Check(t, err)
	defer pool.Close()
	output, err := pool.Call(ctx, "shop.echo", input)
	testenv.Check(t, err)
	quote, err := client.CallJSON[Quote](ctx, pool, "shop.quote", basket)
	testenv.Check(t, err)
	equal(t, string(output), "hello")
	equal(t, quote.Cents > 0, true)

	conn, err := pool.Hold(ctx)
	testenv.Check(t, err)
	defer conn.Close()
	output, err = conn.Call(ctx, "shop.echo", input)
	testenv.Check(t, err)
	equal(t, string(output), "hello")
}

func joinAndReceive(ctx context.Context, t *testing.T, c *client.Client) {
	m, err := c.Join(ctx, client.Member{Name: "printer"}, client.JoinOptions{Inbox: true})
	testenv.Check(t, err)
	testenv.Must(c.Send(ctx, client.ToMember("printer"), []byte("page")))
	message, err := m.Inbox().Next(ctx)
	testenv.Check(t, err)
	equal(t, string(message.Data), "page")
}

func printJob(_ context.Context, job []byte) ([]byte, error) {
	return fmt.Appendf(nil, "printed %s", job), nil
}

func serveAtGateway(ctx context.Context, t *testing.T, c *client.Client) {
	job := []byte("page")
	var functions client.Functions
	functions.Register("print", printJob)
	registration, err := c.Register(ctx, "PRINTER", &functions)
	testenv.Check(t, err)
	defer registration.Close(ctx)

	output, err := c.Program("PRINTER").Call(ctx, "print", job)
	testenv.Check(t, err)
	equal(t, string(output), "printed page")
}

// useDestinations reads the page's own file, with the shop's address and token in it.
func useDestinations(ctx context.Context, t *testing.T, shop *systemtest.System) {
	shop.Run("group", "set", "BATCH", systemtest.List[struct{ Name string }](shop, "instances")[0].Name)
	dir := t.TempDir()
	t.Setenv("RFC_INI", dir)
	for _, block := range docpage.Read(t, "docs/functions.md").Blocks {
		if block.Language == "ini" {
			text := strings.NewReplacer("db1", shop.Central, "weft1.client....", shop.Token("admin")).Replace(block.Text)
			testenv.Check(t, os.WriteFile(filepath.Join(dir, "sapnwrfc.ini"), []byte(text), 0o600))
		}
	}
	input := []byte("hello")
	var functions client.Functions
	functions.Register("print", printJob)

	file, err := client.LoadDestinations("")
	testenv.Check(t, err)
	night, err := file.Open(ctx, "NIGHT", client.PoolOptions{})
	testenv.Check(t, err)
	defer night.Close()
	output, err := night.Call(ctx, "shop.echo", input)
	testenv.Check(t, err)
	equal(t, string(output), "hello")

	tax, err := file.Open(ctx, "TAX", client.PoolOptions{})
	testenv.Check(t, err)
	defer tax.Close()
	registrations, err := tax.Register(ctx, &functions)
	testenv.Check(t, err)
	equal(t, len(registrations), 2)
	equal(t, len(file.Ignored()), 0)
}
