package load_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/absent"
	"github.com/mcpctx/mcpctx/adapter/mcpgo"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/mcpctxtest"
	"github.com/mcpctx/mcpctx/middleware"
	"github.com/mcpctx/mcpctx/sessionid"
	"github.com/mcpctx/mcpctx/store"
	"github.com/mcpctx/mcpctx/transportinfo"
)

func TestDefaultChainKeepsToItsBudget(t *testing.T) {
	if raceDetector() {
		t.Skip("the race detector adds allocations")
	}
	const mostAllocs, mostBytes, runs = 13, 2100, 1000
	issuer := newIssuer(t)
	h := load.NewStack(t, mcpctx.Config{Issuer: issuer.URL}).Wrap(load.Stub{})
	token := load.Token(issuer, 0)
	for name, q := range map[string]load.Request{"in a session": must(load.Open(h, token)), "2026-07-28": {Token: token, Modern: true}} {
		w, r := new(load.Sink), q.Echo(1, "hello").Incoming()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		allocs := testing.AllocsPerRun(runs-1, func() {
			if !w.OK(h, r) {
				t.Fatalf("%s: status %d", name, w.Status)
			}
		})
		runtime.ReadMemStats(&after)
		bytes := (after.TotalAlloc - before.TotalAlloc) / runs
		t.Logf("%s: %v allocations, %d bytes", name, allocs, bytes)
		if allocs > mostAllocs || bytes > mostBytes {
			t.Errorf("%s: want at most %d allocations and %d bytes", name, mostAllocs, mostBytes)
		}
	}
}

func TestAuthorizeAllocatesNothingForEachArgument(t *testing.T) {
	allow := middleware.ScopePolicy{Authorize: func(context.Context, middleware.Target) error { return nil }}
	h := load.NewStack(t, mcpctx.Config{Verifier: byName, Scopes: allow}).Wrap(load.Stub{})
	q := must(load.Open(h, "ann"))
	const objects = 1000
	q.Body = strings.Replace(q.Body, `"hello"`, "["+strings.Repeat(`{"id":1,"name":"x"},`, objects)+"{}]", 1)
	if allocs := testing.AllocsPerRun(10, func() { wantStatus(t, "the call", h, q.Incoming(), 200) }); allocs > objects/5 {
		t.Errorf("a call with %d objects takes %v allocations", objects, allocs)
	}
}

// An accessor that is free allocates nothing for a value either.
var accessors = map[string]struct {
	read func(context.Context) error
	free bool
}{
	"ClientIP":         {func(ctx context.Context) error { return errOf(transportinfo.ClientIP(ctx)) }, true},
	"Header":           {func(ctx context.Context) error { return errOf(transportinfo.Header(ctx, "user-agent")) }, true},
	"Header, not sent": {func(ctx context.Context) error { return errOf(transportinfo.Header(ctx, "X-Other")) }, true},
	"Header, withheld": {func(ctx context.Context) error { return errOf(transportinfo.Header(ctx, "authorization")) }, true},
	"PathValue":        {func(ctx context.Context) error { return errOf(transportinfo.PathValue(ctx, "tenant")) }, true},
	"the session id":   {func(ctx context.Context) error { return errOf(sessionid.FromContext(ctx)) }, true},
	"Headers":          {func(ctx context.Context) error { return errOf(transportinfo.Headers(ctx)) }, false},
	"the transport":    {func(ctx context.Context) error { return errOf(transportinfo.FromContext(ctx)) }, false},
	"Call":             {func(ctx context.Context) error { return errOf(transportinfo.Call(ctx)) }, false},
	"the claims":       {func(ctx context.Context) error { return errOf(authctx.FromContext(ctx)) }, false},
	"the bearer token": {func(ctx context.Context) error { return errOf(authctx.TokenFromContext(ctx)) }, false},
}

func wantNoAllocation(ctx context.Context, t *testing.T) {
	t.Helper()
	for name, a := range accessors {
		err := a.read(ctx)
		if _, ok := errors.AsType[absent.Reason](err); err != nil && !ok {
			t.Errorf("%s: %v has no reason", name, err)
		}
		if allocs := testing.AllocsPerRun(1000, func() { _ = a.read(ctx) }); allocs > 0 && (a.free || err != nil) {
			t.Errorf("%s: %v allocations (error: %v)", name, allocs, err)
		}
	}
}

func TestCheapAccessorsAndAbsentValuesAllocateNothing(t *testing.T) {
	everywhere := func(t *testing.T) {
		request := mcpctxtest.Request{User: "ann", Header: http.Header{"User-Agent": {"load"}}, PathValues: map[string]string{"tenant": "a"}}
		for _, r := range []mcpctxtest.Request{request, {}} {
			mcpctxtest.EachTransport(t, r, func(t *testing.T, ctx context.Context, _ mcpctxtest.Transport) { wantNoAllocation(ctx, t) })
		}
	}
	t.Run("alone", everywhere)
	// From then on the adapter is asked about every context in the process.
	mcpgo.Install(harness.NewServer(harness.MCPGo).MCPGo, nil)
	t.Run("beside the mcp-go adapter", everywhere)
}

func TestAccessorsAllocateNothingInRealHandlers(t *testing.T) {
	harness.Each(t, slices.Concat(harness.Locals, harness.OverHTTP), func(t *testing.T, sdk harness.SDK, transport harness.Transport) {
		checked := make(chan struct{}, 1)
		check := func(ctx context.Context, _ string) (string, error) {
			wantNoAllocation(ctx, t)
			checked <- struct{}{}
			return "", nil
		}
		server := harness.NewServer(sdk).Add(harness.Tool, "check", check).Add(harness.Notification, "check", check)
		client := connect(t, sdk, server, transport)
		kinds := []harness.Kind{harness.Tool, harness.Notification}
		// go-sdk's stateless handler drops notifications. mcp-go has nothing by which to know a
		// local one again, so there each read makes its record anew.
		if transport == harness.Stateless || transport == harness.Modern || sdk == harness.MCPGo && slices.Contains(harness.Locals, transport) {
			kinds = kinds[:1]
		}
		for _, kind := range kinds {
			must(client.Use(t.Context(), kind, "check", ""))
			<-checked
		}
	})
}

func connect(t *testing.T, sdk harness.SDK, server *harness.Server, transport harness.Transport) *harness.Client {
	if slices.Contains(harness.Locals, transport) {
		return server.Connect(t.Context(), t, transport, load.Legacy)
	}
	site := harness.Serve(t, mcpctx.Config{}, server.HTTP(transport))
	return harness.Dial(t, sdk, transport, site.URL+"/mcp", site.Bearer(mcpctxtest.Token{User: "ann"}))
}

func TestIdleSessionHoldsTwoKilobytesAndNoGoroutine(t *testing.T) {
	if raceDetector() {
		t.Skip("the race detector changes sizes")
	}
	// Were a session to keep its token, one of this size would show.
	tokens := make([]string, 600)
	for user := range tokens {
		tokens[user] = load.User(user) + "." + strings.Repeat("x", 4000)
	}
	verifier := authctx.VerifierFunc(func(_ context.Context, token string) (*authctx.Claims, error) {
		subject, _, _ := strings.Cut(token, ".")
		return &authctx.Claims{Issuer: "https://login.example.com", Subject: strings.Clone(subject), ClientID: token[:8], Scopes: []string{"read", "write"}, Raw: token}, nil
	})
	for _, sdk := range harness.SDKs {
		t.Run(string(sdk), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				footprint := func(bare bool) load.Footprint {
					s := echoServer(sdk)
					s.Bare = bare
					h := s.HTTP(harness.Stateful)
					if !bare {
						h = load.NewStack(t, mcpctx.Config{Verifier: verifier}).Wrap(h)
					} else if s.Go != nil {
						t.Cleanup(func() {
							for session := range s.Go.Sessions() {
								_ = session.Close()
							}
						})
					}
					return load.IdleSession(t, h, tokens)
				}
				footprint(false) // What the process allocates only once must not count.
				added := footprint(false).Over(footprint(true), 1)
				if t.Logf("%.0f bytes and %.2f goroutines", added.Bytes, added.Goroutines); added.Bytes > 2048 || added.Goroutines > 0.1 {
					t.Error("want at most 2 KB and no goroutine")
				}
			})
		})
	}
}

// A live object or a task may keep a request's context for long.
func TestKeptContextDoesNotKeepTheBodyThatAPolicyRead(t *testing.T) {
	var (
		kept context.Context
		body weak.Pointer[byte]
	)
	scopes := middleware.ScopePolicy{Tools: map[string][]string{"*": nil}}
	h := load.NewStack(t, mcpctx.Config{Verifier: byName, Scopes: scopes}).Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		kept, body = r.Context(), weak.Make(&r.Body.(*protocol.Body).Bytes()[0])
	}))
	wantStatus(t, "the call", h, load.Request{Token: "ann", Modern: true}.Echo(1, "hello").Incoming(), 200)
	if load.Measure(); body.Value() != nil {
		t.Error("the body is still in memory")
	}
	runtime.KeepAlive(kept)
}

func TestRevivedSessionKeepsNothingOfTheRequestThatRevivedIt(t *testing.T) {
	for _, sdk := range harness.SDKs {
		t.Run(string(sdk), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var given []weak.Pointer[authctx.Claims]
				verifier := authctx.VerifierFunc(func(_ context.Context, token string) (*authctx.Claims, error) {
					claims := &authctx.Claims{Subject: token}
					given = append(given, weak.Make(claims))
					return claims, nil
				})
				cfg := mcpctx.Config{Verifier: verifier, Session: middleware.SessionOptions{Store: store.NewMemory(nil)}}
				replica := func() http.Handler { return load.NewStack(t, cfg).Wrap(echoServer(sdk).HTTP(harness.Stateful)) }
				q, other := must(load.Open(replica(), "ann")), replica()
				wantStatus(t, "the call that revives it", other, q.Incoming(), 200)
				reviver := given[len(given)-1]
				wantStatus(t, "the next call", other, q.Incoming(), 200)
				synctest.Wait()
				if load.Measure(); reviver.Value() != nil {
					t.Error("its claims are still in memory")
				}
			})
		})
	}
}
