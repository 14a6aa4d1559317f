package deploy_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy"
	"github.com/weft/weft/server/internal/deploy/binaries"
	"github.com/weft/weft/server/internal/deploy/deployclient"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

// rig is central services in this process, without instances.
type rig struct {
	t       *testing.T
	central *central.Server
	admin   *client.Client
	close   func()
}

func open(t *testing.T, at store.Location) *rig {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	var service *deploy.Service
	r := &rig{t: t}
	r.central = testenv.Must(central.Open(central.Options{Dir: at.Dir, Database: at.URL, Listen: "127.0.0.1:0", Logger: log, Extend: func(s *central.Server) {
		service = testenv.Must(deploy.Open(s, deploy.Options{Dir: at.Dir, Policy: config.Default().Deploy, Logger: log}))
	}}))
	r.admin = r.dial(strings.TrimSpace(string(testenv.Must(os.ReadFile(at.Dir + "/admin.token")))))
	r.close = func() {
		r.admin.Close()
		service.Close()
		r.central.Close()
	}
	t.Cleanup(r.close)
	return r
}

func (r *rig) dial(token string) *client.Client {
	return testenv.Must(client.Dial(r.t.Context(), r.central.Addr(), client.WithToken(token)))
}

func (r *rig) as(scope protocol.TokenScope) deployclient.Client {
	if scope == protocol.MayAdminister {
		return deployclient.Client{Central: r.admin.Central()}
	}
	issued := testenv.Must(r.admin.CreateToken(r.t.Context(), strings.ReplaceAll(string(scope), ":", "-")+"-token", string(scope)))
	c := r.dial(issued.Token)
	r.t.Cleanup(func() { c.Close() })
	return deployclient.Client{Central: c.Central()}
}

func (r *rig) chunks() (count int) {
	testenv.Check(r.t, r.central.Store().Row(r.t.Context(), `SELECT count(*) FROM binary_chunks`).Scan(&count))
	return count
}

func hello(t *testing.T) *executable.File {
	binary := testenv.Must(executable.Inspect(systemtest.BuildPlain(t, "examples/hello")))
	t.Cleanup(func() { binary.Close() })
	return binary
}

func errorOf[T any](_ T, err error) error { return err }

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, not an error with %q", err, part)
	}
}

func TestABinaryIsStoredOnceServedWholeAndPruned(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, at store.Location) {
		r, ctx, binary := open(t, at), t.Context(), hello(t)
		admin := r.as(protocol.MayAdminister)
		testenv.Must(admin.Deploy(ctx, catalog.Request{App: "shop"}, binary))
		admin.Uploaded = func(int64, int64) { t.Error("a stored binary was uploaded again") }
		testenv.Must(admin.Deploy(ctx, catalog.Request{App: "blog", Deployment: catalog.Deployment{Create: true}}, binary))
		abandoned := testenv.Must(client.CallJSON[string](ctx, admin.Central, catalog.BeginUpload, catalog.Upload{App: "shop", Size: 1}))
		testenv.Must(admin.Central.Call(ctx, catalog.WriteChunk, zstd.EncodeTo(catalog.AppendChunk(nil, abandoned, 0), []byte{0})))
		before := testenv.Must(client.CallJSON[catalog.Description](ctx, admin.Central, catalog.Describe, "web1"))

		r.close()
		r = open(t, at)
		admin = r.as(protocol.MayAdminister)
		testenv.Eventually(t, "the abandoned upload to go", func() bool { return r.chunks() == binary.Binary.Chunks() })
		after := testenv.Must(client.CallJSON[catalog.Description](ctx, admin.Central, catalog.Describe, "web1"))
		if after.Version <= before.Version || len(after.Applications) != 2 || after.Applications[0].Release.Binary != binary.Binary {
			t.Fatalf("%+v has become %+v", before, after)
		}
		testenv.Must(admin.Run(ctx, catalog.Request{Kind: catalog.Undeploy, App: "shop"}))
		var fetched []byte
		for index := range binary.Binary.Chunks() {
			address := testenv.Must(json.Marshal(catalog.ChunkAddress{Digest: binary.Binary.Digest, Index: index}))
			fetched = testenv.Must(zstd.DecodeTo(fetched, testenv.Must(admin.Central.Call(ctx, catalog.ReadChunk, address))))
		}
		if !bytes.Equal(fetched, testenv.Must(os.ReadFile(binary.Name()))) {
			t.Error("the binary has changed in the database")
		}
		testenv.Must(admin.Run(ctx, catalog.Request{Kind: catalog.Undeploy, App: "blog"}))
		testenv.Eventually(t, "the unused binary to go", func() bool { return r.chunks() == 0 })
	})
}

func TestCentralServicesTrustNoUpload(t *testing.T) {
	t.Parallel()
	r, ctx := open(t, store.Location{Dir: t.TempDir()}), t.Context()
	to := r.admin.Central()
	script := []byte("#!/bin/sh\n")
	digest, frame := testenv.Must(executable.Digest(bytes.NewReader(script))), zstd.EncodeTo(nil, script)
	begin := func(upload catalog.Upload) (string, error) {
		return client.CallJSON[string](ctx, to, catalog.BeginUpload, upload)
	}
	upload := func(digest catalog.Digest, size int, frames ...[]byte) error {
		id, err := begin(catalog.Upload{App: "shop", Digest: digest, Size: int64(size)})
		for index, frame := range frames {
			if err == nil {
				_, err = to.Call(ctx, catalog.WriteChunk, append(catalog.AppendChunk(nil, id, index), frame...))
			}
		}
		if err == nil {
			_, err = client.CallJSON[catalog.Binary](ctx, to, catalog.EndUpload, id)
		}
		return err
	}
	whole := zstd.EncodeTo(nil, make([]byte, catalog.ChunkSize))
	expectError(t, upload(digest, len(script), frame), "not a script")
	expectError(t, upload("0000", len(script), frame), "has the checksum "+string(digest))
	expectError(t, upload(digest, 2*catalog.ChunkSize, whole), "incomplete: 1 of 2 chunks")
	expectError(t, upload(digest, len(script), frame[:len(frame)-3]), "chunk 0 is damaged")
	expectError(t, upload(digest, len(script), whole), "holds 1048576 bytes, not 10")
	expectError(t, upload(digest, len(script), frame, frame), "has no chunk 1")
	expectError(t, upload(digest, catalog.ChunkSize, zstd.EncodeTo(nil, make([]byte, 16*catalog.ChunkSize))), "chunk 0 is damaged")
	expectError(t, upload(digest, catalog.ChunkSize, bytes.Repeat(whole, 16)), "chunk 0 is damaged")
	expectError(t, upload(digest, 0), "is empty")
	expectError(t, upload(digest, 2<<30), "raise deploy.max_release_size")
	expectError(t, errorOf(to.Call(ctx, catalog.WriteChunk, []byte{9, 1})), "too short")
	expectError(t, errorOf(r.as(protocol.MayAdminister).Run(ctx, catalog.Request{Kind: catalog.Deploy, App: "shop", Deployment: catalog.Deployment{Digest: digest}})), "do not have the binary")
	testenv.Eventually(t, "the refused chunks to go", func() bool { return r.chunks() == 0 })

	for range binaries.MaxUploadsPerApp {
		testenv.Must(begin(catalog.Upload{App: "shop", Size: 1}))
	}
	expectError(t, errorOf(begin(catalog.Upload{App: "shop", Size: 1})), "uploads can run at once")
	testenv.Must(begin(catalog.Upload{App: "blog", Size: 1}))
}

func TestEachScopeAllowsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r, ctx, binary := open(t, store.Location{Dir: t.TempDir()}), t.Context(), hello(t)
	admin, deployer, reader := r.as(protocol.MayAdminister), r.as(protocol.MayDeploy("shop")), r.as(protocol.MayRead)
	instance, caller := r.as(protocol.MayJoin), r.as(protocol.MayCall)
	setting := func(app, key, value string) []config.Setting {
		return []config.Setting{testenv.Must(config.NewSetting(config.Scope{App: app}, key, value))}
	}
	testenv.Must(admin.Deploy(ctx, catalog.Request{App: "bank", Set: setting("bank", "env.PIN", "1234")}, binary))
	shop := catalog.Request{Kind: catalog.Deploy, App: "shop", Deployment: catalog.Deployment{Create: true, Digest: binary.Binary.Digest}}
	expectError(t, errorOf(deployer.Run(ctx, shop)), "do not have the binary") // the digest alone does not give it the bank's
	testenv.Must(deployer.Deploy(ctx, shop, binary))
	testenv.Must(admin.Configure(ctx, "shop", setting("shop", "routes", "/shop"), nil))
	shop.Set = setting("shop", "routes", "/shop")
	testenv.Must(deployer.Run(ctx, shop))

	refused := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, client.ErrCallForbidden) {
			t.Errorf("%s: %v", what, err)
		}
	}
	given := setting("shop", "user", "root") // stored, it would outrank the system's and an instance's
	given[0].Source = config.FromGiven
	testenv.Must(admin.Deploy(ctx, catalog.Request{App: "shop", Deployment: catalog.Deployment{Offline: &catalog.Offline{Giver: "drop", Settings: given}}}, binary))
	for _, request := range []catalog.Request{
		{Kind: catalog.Deploy, App: "shop", Set: given},
		{Kind: catalog.Deploy, App: "bank"}, {Kind: catalog.Rollback, App: "bank"}, {Kind: catalog.Promote, App: "bank"},
		{Kind: catalog.Stop, App: "shop"}, {Kind: catalog.Start, App: "shop"}, {Kind: catalog.Undeploy, App: "shop"}, {Kind: catalog.Configure},
		{Kind: catalog.Configure, App: "shop", Set: setting("shop", "user", "root")},
		{Kind: catalog.Deploy, App: "shop", Set: setting("shop", "secrets.KEY", "/etc/bank.key")},
		{Kind: catalog.Deploy, App: "shop", Set: setting("shop", "routes", "/login")},
		{Kind: catalog.Deploy, App: "shop", Unset: setting("shop", "user", "shop")},
		{Kind: catalog.Deploy, App: "shop", Deployment: catalog.Deployment{Offline: &catalog.Offline{Giver: "up", Sole: true}}},
	} {
		for _, c := range []deployclient.Client{deployer, reader, instance, caller} {
			refused(string(request.Kind)+" "+request.App, errorOf(c.Run(ctx, request)))
		}
	}
	for _, c := range []deployclient.Client{deployer, reader, caller} {
		refused("describe", errorOf(client.CallJSON[catalog.Description](ctx, c.Central, catalog.Describe, "web1")))
		refused("fetch", errorOf(c.Central.Call(ctx, catalog.ReadChunk, []byte("{}"))))
	}
	refused("upload", errorOf(client.CallJSON[string](ctx, instance.Central, catalog.BeginUpload, catalog.Upload{App: "shop", Size: 1})))
	refused("apps", errorOf(caller.Apps(ctx)))
	refused("releases", errorOf(deployer.Releases(ctx, "bank")))
	refused("settings", errorOf(deployer.Settings(ctx)))
	if own, all := testenv.Must(deployer.Apps(ctx)), testenv.Must(reader.Apps(ctx)); len(own) != 1 || own[0].Name != "shop" || len(all) != 2 {
		t.Errorf("the listings are %v and %v", own, all)
	}
	if hidden, shown := testenv.Must(reader.Settings(ctx))[0], testenv.Must(admin.Settings(ctx))[0]; hidden.Value != "'(hidden)'" || shown.Value != "'1234'" {
		t.Errorf("read sees %v, and admin %v", hidden, shown)
	}
}

func TestARolloutWaitsForItsLockAndARepeatedRequestRunsOnce(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, at store.Location) {
		r, ctx := open(t, at), t.Context()
		admin := r.as(protocol.MayAdminister)
		request := func(value string) catalog.Request {
			return catalog.Request{ID: "same", Kind: catalog.Configure, Set: []config.Setting{testenv.Must(config.NewSetting(config.Scope{}, "http.queue_length", value))}}
		}
		lock := testenv.Must(r.admin.Lock(ctx, client.Exclusive(deploy.LockName, "shop")))
		admin.Told = func(event catalog.Event) {
			systemtest.Contains(t, event.Text, "waiting for the lock weft.deploy")
			testenv.Check(t, lock.Unlock(ctx))
		}
		testenv.Must(admin.Run(ctx, request("1")))
		if lock.Context().Err() == nil {
			t.Error("the rollout has not waited")
		}
		for _, value := range []string{"2", "3"} {
			testenv.Eventually(t, "the request to end", func() bool {
				return testenv.Must(client.CallJSON[catalog.Reception](ctx, admin.Central, catalog.Begin, request(value))).Progress.Ended
			})
		}
		if stored := testenv.Must(admin.Settings(ctx)); stored[0].Value != "2" {
			t.Errorf("the settings are %v", stored)
		}

		successor := store.Fence{Name: "deploy ", Token: 1 << 62}
		testenv.Check(t, r.central.Store().Fenced(ctx, successor, func(*store.Tx) error { return nil }))
		expectError(t, errorOf(admin.Run(ctx, request("4"))), "too old")
	})
}
