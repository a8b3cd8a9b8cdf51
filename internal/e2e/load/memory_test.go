package load_test

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/middleware"
)

var smallShare = middleware.SessionOptions{MaxMemoryPerUser: 1 << 20}

// array returns a JSON array of about size bytes.
func array(element string, size int) string {
	return "[" + strings.Repeat(element+",", size/(len(element)+1)) + "0]"
}

func initializeWith(payload string) string {
	return strings.Replace(load.Initialize, `"capabilities":{}`, `"capabilities":{"experimental":{"x":{"y":`+payload+`}}}`, 1)
}

// A pin is a way for a client to have payload kept. It reports whether the server accepted it.
type pin func(ctx context.Context, h http.Handler, token, payload string) bool

func pinInitialize(ctx context.Context, h http.Handler, token, payload string) bool {
	return start(ctx, h, load.Request{Token: token, Body: initializeWith(payload)}.Incoming()).ok()
}

var pins = map[string]pin{
	"capabilities": pinInitialize,
	"_meta": func(ctx context.Context, h http.Handler, token, payload string) bool {
		body := strings.Replace(load.Initialize, `"capabilities"`, `"_meta":{"x":`+payload+`},"capabilities"`, 1)
		return start(ctx, h, load.Request{Token: token, Body: body}.Incoming()).ok()
	},
	"initialized": func(ctx context.Context, h http.Handler, token, payload string) bool {
		id := load.Serve(h, load.Request{Token: token, Body: load.Initialize}.Incoming()).Header().Get("Mcp-Session-Id")
		body := `{"jsonrpc":"2.0","params":{"_meta":{"x":` + payload + `}},"method":"notifications/initialized"}`
		return start(ctx, h, load.Request{Token: token, Session: id, Body: body}.Incoming()).ok()
	},
	"listen": func(ctx context.Context, h http.Handler, token, payload string) bool {
		return start(ctx, h, listen(token, `"x":`+payload+`,`)).ok()
	},
	"SSE": func(ctx context.Context, h http.Handler, token, payload string) bool {
		stream := start(ctx, h, at(get(load.Request{Token: token}), "/sse"))
		return stream.ok() && start(ctx, h, stream.message(load.Request{Token: token, Body: initializeWith(payload)})).ok()
	},
	"_meta on SSE": func(ctx context.Context, h http.Handler, token, payload string) bool {
		stream, q := start(ctx, h, at(get(load.Request{Token: token}), "/sse")), load.Request{Token: token}
		q.Body = strings.Replace(load.Request{Modern: true}.Echo(1, "").Body, `Capabilities":{}`, `Capabilities":{"experimental":{"x":{"y":`+payload+`}}}`, 1)
		return stream.ok() && start(ctx, h, stream.message(q)).ok()
	},
	"listen on SSE": func(ctx context.Context, h http.Handler, token, payload string) bool {
		stream := start(ctx, h, at(get(load.Request{Token: token}), "/sse"))
		body := must(io.ReadAll(listen(token, `"x":`+payload+`,`).Body))
		return stream.ok() && start(ctx, h, stream.message(load.Request{Token: token, Body: string(body)})).ok()
	},
}

// onEachSDK runs f in a bubble, on a stack that has streamable HTTP at /mcp and SSE at /sse.
func onEachSDK(t *testing.T, opts middleware.SessionOptions, f func(*testing.T, http.Handler)) {
	for _, sdk := range harness.SDKs {
		t.Run(string(sdk), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, mux := echoServer(sdk), http.NewServeMux()
				mux.Handle("/mcp", s.HTTP(harness.Stateful))
				mux.Handle("/mcp/{tenant}", s.HTTP(harness.Stateful))
				mux.Handle("/sse", s.HTTP(harness.SSE))
				f(t, load.NewStack(t, mcpctx.Config{Verifier: byName, AllowAnonymous: true, Session: opts}).Wrap(mux))
			})
		})
	}
}

// wantBounded pins payload n times, and wants the heap to grow by no more than limit.
func wantBounded(t *testing.T, h http.Handler, p pin, token func(int) string, payload string, n int, limit float64) {
	t.Helper()
	if !p(t.Context(), h, token(0), "0") { // This also fills the SDK's caches.
		t.Fatal("a small request was refused")
	}
	before, accepted := load.Measure(), 0
	for i := range n {
		if p(t.Context(), h, token(i), payload) {
			accepted++
		}
	}
	held := load.Measure().Over(before, 1).Bytes
	runtime.KeepAlive(h)
	if t.Logf("%d of %d were accepted, and hold %.1f MiB", accepted, n, held/(1<<20)); accepted < 4 || held > limit {
		t.Errorf("want several accepted, and at most %.0f MiB", limit/(1<<20))
	}
}

func ann(int) string { return "ann" }

// Each request here is light enough to pass, and without the limit they would hold twice as much.
func TestOneCallerPinsNoMoreThanTheirShare(t *testing.T) {
	opts, limit := middleware.SessionOptions{}, 64<<20
	if brief() {
		opts.MaxMemoryPerUser, limit = 2<<20, 2<<20
	}
	for shape, element := range map[string]string{"flat": `{"":0}`, "nested": strings.Repeat(`{"":`, 10) + "0" + strings.Repeat("}", 10)} {
		for name, p := range pins {
			t.Run(name+"/"+shape, func(t *testing.T) {
				onEachSDK(t, opts, func(t *testing.T, h http.Handler) {
					wantBounded(t, h, p, ann, array(element, limit/16/85), 48, float64(limit))
				})
			})
		}
	}
}

func TestCallsOnSSEPayForTheirMetaOnceAndNotForTheirArguments(t *testing.T) {
	onEachSDK(t, smallShare, func(t *testing.T, h http.Handler) {
		stream := start(t.Context(), h, at(get(load.Request{Token: "ann"}), "/sse"))
		for id := range 200 {
			q := load.Request{Token: "ann", Body: load.Request{Modern: true}.Echo(id, "").Body}
			if id == 0 {
				q.Body = strings.Replace(q.Body, `"arg"`, `"rows":`+array(`{}`, 10_000)+`,"arg"`, 1)
			}
			if !start(t.Context(), h, stream.message(q)).ok() {
				t.Fatalf("call %d was refused", id)
			}
		}
	})
}

func TestLongURLCountsAgainstTheCallersShare(t *testing.T) {
	for name, set := range map[string]func(*http.Request, string){
		"host": func(r *http.Request, text string) { r.Host = strings.Repeat(text, 8) },
		"path": func(r *http.Request, text string) { at(r, "/mcp/"+text) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachSDK(t, smallShare, func(t *testing.T, h http.Handler) {
				wantBounded(t, h, func(ctx context.Context, h http.Handler, token, payload string) bool {
					r := load.Request{Token: token, Body: load.Initialize}.Incoming()
					set(r, payload)
					return start(ctx, h, r).ok()
				}, ann, strings.Repeat("é", 10<<10), 20, 1<<20)
			})
		})
	}
}

func TestAllCallersTogetherPinNoMoreThanThePool(t *testing.T) {
	opts, limit, size, n := middleware.SessionOptions{}, 512<<20, 8<<20, 160
	if brief() {
		opts.MaxMemory, limit, size, n = 2<<20, 2<<20, 256<<10, 24
	}
	onEachSDK(t, opts, func(t *testing.T, h http.Handler) {
		wantBounded(t, h, pinInitialize, load.User, array(`{"":0}`, size/85), n, float64(limit))
	})
}

func TestHeavyRequestGets413AndAnIconPasses(t *testing.T) {
	onEachSDK(t, middleware.SessionOptions{}, func(t *testing.T, h http.Handler) {
		heavy := array(`{"":0}`, 300<<10)
		for name, p := range pins {
			if p(t.Context(), h, "ann", heavy) {
				t.Errorf("%s: it was accepted", name)
			}
		}
		q := must(load.Open(h, "ann"))
		wantStatus(t, "a call as heavy", h, load.Request{Token: "ann", Session: q.Session, Body: strings.Replace(q.Body, `"arg"`, `"x":`+heavy+`,"arg"`, 1)}.Incoming(), 200)
		wantStatus(t, "initialize in a session", h, load.Request{Token: "ann", Session: q.Session, Body: initializeWith(heavy)}.Incoming(), 413)
		icon := `"icons":[{"src":"data:image/png;base64,` + strings.Repeat("A", 100<<10) + `"}],"name"`
		wantStatus(t, "an icon", h, load.Request{Token: "ann", Body: strings.Replace(load.Initialize, `"name"`, icon, 1)}.Incoming(), 200)
	})
}
