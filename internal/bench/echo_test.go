package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/audit"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/middleware"
)

const greeting = "hello"

// echoServer returns sdk's handler for a tool that echoes, with the adapter unless it is bare.
func echoServer(sdk harness.SDK, transport harness.Transport, bare bool) http.Handler {
	s := harness.NewServer(sdk).Add(harness.Tool, "echo", func(_ context.Context, arg string) (string, error) { return arg, nil })
	s.Bare = bare
	return s.HTTP(transport)
}

// BenchmarkEcho is a whole tools/call over loopback, with the stack and the adapter against
// the bare SDK. Both get the same token and headers. The thin client adds next to nothing to
// either side, so its ratio is the server's; the SDK's own client gives what a caller sees.
func BenchmarkEcho(b *testing.B) {
	iss := newIssuer(b)
	token := iss.token(0)
	for _, sdk := range harness.SDKs {
		for _, transport := range []harness.Transport{harness.Stateful, harness.Modern} {
			for _, client := range []string{"thin-client", "sdk-client"} {
				b.Run(fmt.Sprintf("%s/%s/%s", sdk, transport, client), func(b *testing.B) {
					dial := func(name string, h http.Handler) side {
						ts := httptest.NewServer(h)
						b.Cleanup(ts.Close)
						q := load.Request{Token: token, Modern: transport == harness.Modern}
						if client == "sdk-client" {
							return side{name: name, call: sdkClient(b, sdk, transport, ts, q)}
						}
						if !q.Modern {
							q = must(load.Open(h, token))
						}
						return side{name: name, call: thinClient(b, ts, "", q)}
					}
					compare(b, dial("mcpctx", ours(b, iss, echoServer(sdk, transport, false))), dial("bare", echoServer(sdk, transport, true)))
				})
			}
		}
	}
}

// BenchmarkEchoWithEverything is the server's share of a call in a session
// with Secrets, an OnEvent that does nothing, and 10,000 users signed out.
func BenchmarkEchoWithEverything(b *testing.B) {
	iss := newIssuer(b)
	for _, sdk := range harness.SDKs {
		b.Run(string(sdk), func(b *testing.B) {
			stack := load.NewStack(b, mcpctx.Config{
				Issuer: string(iss), Secrets: []string{strings.Repeat("k", 32)}, OnEvent: func(context.Context, audit.Event) {},
			})
			for user := range 10_000 {
				must(0, stack.SignOut(b.Context(), authctx.User{Issuer: string(iss), Subject: load.User(user + 1)}))
			}
			againstBare(b, iss, sdk, stack.Wrap(echoServer(sdk, harness.Stateful, false)), "")
		})
	}
}

// BenchmarkEchoBehindPeers is the same call behind what a server might have in place of mcpctx.
func BenchmarkEchoBehindPeers(b *testing.B) {
	iss := newIssuer(b)
	for _, sdk := range harness.SDKs {
		bare := func() http.Handler { return echoServer(sdk, harness.Stateful, true) }
		b.Run(string(sdk)+"/by-hand", func(b *testing.B) { againstBare(b, iss, sdk, byHand(b, iss, bare()), "") })
		b.Run(string(sdk)+"/floor", func(b *testing.B) { againstBare(b, iss, sdk, floor(bare()), "") })
	}
}

// BenchmarkLargeCall is a call in a session with 20 KB of arguments. The session
// table weighs them, and with Authorize they are also parsed and their keys compared.
func BenchmarkLargeCall(b *testing.B) {
	iss := newIssuer(b)
	arguments := []struct{ name, member string }{
		{"text", `"text":"` + strings.Repeat(`The quick brown fox jumps over the lazy dog, twice.\n`, 400) + `",`},
		{"objects", `"rows":[` + strings.Repeat(`{"id":12345,"name":"Ann Example","tags":["a","b"]},`, 400) + `{}],`},
	}
	policies := []struct {
		name      string
		authorize func(context.Context, middleware.Target) error
	}{{"default", nil}, {"authorize", func(context.Context, middleware.Target) error { return nil }}}
	for _, sdk := range harness.SDKs {
		for _, a := range arguments {
			for _, p := range policies {
				b.Run(fmt.Sprintf("%s/%s/%s", sdk, a.name, p.name), func(b *testing.B) {
					stack := load.NewStack(b, mcpctx.Config{Issuer: string(iss), Scopes: middleware.ScopePolicy{Authorize: p.authorize}})
					againstBare(b, iss, sdk, stack.Wrap(echoServer(sdk, harness.Stateful, false)), a.member)
				})
			}
		}
	}
}

// againstBare compares h with the bare SDK, on the thin client's calls in a session.
func againstBare(b *testing.B, iss issuer, sdk harness.SDK, h http.Handler, moreArguments string) {
	dial := func(name string, h http.Handler) side {
		ts := httptest.NewServer(h)
		b.Cleanup(ts.Close)
		return side{name: name, call: thinClient(b, ts, moreArguments, must(load.Open(h, iss.token(0))))}
	}
	compare(b, dial("wrapped", h), dial("bare", echoServer(sdk, harness.Stateful, true)))
}

// BenchmarkEchoOverHTTP2 is a call in a session from net/http's client, over HTTP/2 with TLS.
func BenchmarkEchoOverHTTP2(b *testing.B) {
	iss := newIssuer(b)
	for _, sdk := range harness.SDKs {
		b.Run(string(sdk), func(b *testing.B) {
			dial := func(name string, h http.Handler) side {
				ts := httptest.NewUnstartedServer(h)
				ts.EnableHTTP2 = true
				ts.StartTLS()
				b.Cleanup(ts.Close)
				q, id := must(load.Open(h, iss.token(0))), 1
				return side{name: name, call: func() error {
					id++
					resp, err := ts.Client().Do(q.Echo(id, greeting).Outgoing(ts.URL + "/mcp"))
					if err != nil {
						return err
					}
					defer resp.Body.Close()
					body, err := io.ReadAll(resp.Body)
					if err == nil && (resp.ProtoMajor != 2 || !bytes.Contains(body, []byte(`"text":"`+greeting+`"`))) {
						err = fmt.Errorf("%s %s: %s", resp.Proto, resp.Status, body)
					}
					return err
				}}
			}
			compare(b, dial("mcpctx", ours(b, iss, echoServer(sdk, harness.Stateful, false))), dial("bare", echoServer(sdk, harness.Stateful, true)))
		})
	}
}
