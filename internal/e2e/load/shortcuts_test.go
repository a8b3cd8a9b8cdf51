package load_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpctx/mcpctx"
	"github.com/mcpctx/mcpctx/adapter/gosdk"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/authctx/oidcauth"
	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
	"github.com/mcpctx/mcpctx/transportinfo"
)

// These tests hold what a shortcut taken for speed must not cost.

type denying struct{ *oidcauth.Verifier }

func (denying) Verify(context.Context, string) (*authctx.Claims, error) {
	return nil, authctx.ErrInvalidToken
}

func TestVerifierThatEmbedsOursIsNotBypassed(t *testing.T) {
	issuer := newIssuer(t)
	h := load.NewStack(t, mcpctx.Config{Verifier: denying{bubbleVerifier(t, issuer)}}).Wrap(load.Stub{})
	wantStatus(t, "a good token", h, load.Request{Token: load.Token(issuer, 0), Modern: true}.Incoming(), 401)
}

func TestHandlerCannotChangeTheNextRequestsClaims(t *testing.T) {
	issuer := newIssuer(t)
	s := harness.NewServer(harness.GoSDK)
	mcp.AddTool(s.Go, &mcp.Tool{Name: "echo"}, func(ctx context.Context, req *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
		claims, info := must(authctx.FromContext(ctx)), req.Extra.TokenInfo
		seen := fmt.Sprint(claims.Scopes, info.Scopes)
		claims.Scopes[0], info.Scopes[0] = "admin", "admin"
		return nil, map[string]string{"seen": seen}, nil
	})
	h := load.NewStack(t, mcpctx.Config{Issuer: issuer.URL}).Wrap(s.HTTP(harness.Stateful))
	q := must(load.Open(h, load.Token(issuer, 0)))
	for id := range 2 {
		if answer := load.Serve(h, q.Echo(id, "").Incoming()).Body.String(); !strings.Contains(answer, "[read write] [read write]") {
			t.Errorf("call %d: %s", id, answer)
		}
	}
}

// A notification's handler runs while its request returns. Reading a map that it writes would end the process.
// It takes the race detector to see that every time.
func TestHandlerMayChangeItsHeaderWhileItsRequestReturns(t *testing.T) {
	s, changed := harness.NewServer(harness.GoSDK), make(chan error, 1)
	s.Go.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "notifications/initialized" {
				req.GetExtra().Header.Del("Accept-Language")
				changed <- errOf(transportinfo.Header(ctx, "Accept-Language"))
			}
			return next(ctx, method, req)
		}
	})
	must(load.Open(load.NewStack(t, mcpctx.Config{Verifier: byName}).Wrap(s.HTTP(harness.Stateful)), "ann"))
	if err := <-changed; err != nil {
		t.Errorf("the accessor lost the header: %v", err)
	}
}

// An accessor may run in another goroutine than the handler, so it must not read the handler's map.
func TestHandlerThatChangesItsMetaDoesNotChangeTheCalls(t *testing.T) {
	for _, sdk := range harness.SDKs {
		var seen map[string]any
		change := func(ctx context.Context, meta map[string]any) {
			meta["added"] = true
			meta["sent"].(map[string]any)["added"] = true
			seen = must(transportinfo.Call(ctx)).Meta
		}
		s := harness.NewServer(sdk)
		if sdk == harness.GoSDK {
			mcp.AddTool(s.Go, &mcp.Tool{Name: "echo"}, func(ctx context.Context, req *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
				change(ctx, req.Params.Meta)
				return nil, nil, nil
			})
		} else {
			s.MCPGo.AddTool(mcpgotypes.NewTool("echo"), func(ctx context.Context, req mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
				change(ctx, req.Params.Meta.AdditionalFields)
				return mcpgotypes.NewToolResultText(""), nil
			})
		}
		h := load.NewStack(t, mcpctx.Config{Verifier: byName}).Wrap(s.HTTP(harness.Stateful))
		q := must(load.Open(h, "ann"))
		q.Body = strings.Replace(q.Body, `"name"`, `"_meta":{"sent":{}},"name"`, 1)
		wantStatus(t, "the call", h, q.Incoming(), 200)
		if fmt.Sprint(seen) != "map[sent:map[]]" {
			t.Errorf("%s: the call's Meta is %v", sdk, seen)
		}
	}
}

func TestBatchKeepsItsValuesAfterItsRequestReturns(t *testing.T) {
	started, returned, seen := make(chan struct{}), make(chan struct{}), make(chan error)
	s := harness.NewServer(harness.GoSDK).Add(harness.Notification, "", func(ctx context.Context, arg string) (string, error) {
		if arg == "first" {
			close(started)
			<-returned
		} else {
			seen <- errOf(transportinfo.Header(ctx, "X-Batch"))
		}
		return "", nil
	})
	sdk := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Go }, nil)
	h := load.NewStack(t, mcpctx.Config{Verifier: byName}).Wrap(gosdk.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sdk.ServeHTTP(w, r); r.Header["X-Batch"] != nil {
			<-started
		}
	}), s.Go))

	const note = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"t","progress":0,"message":%q}}`
	q := must(load.Open(h, "ann"))
	q.Body = fmt.Sprintf("["+note+","+note+"]", "first", "second")
	r := withBatches(q)
	r.Header.Set("X-Batch", "yes")
	wantStatus(t, "the batch", h, r, 202)
	runtime.GC()
	close(returned)
	if err := <-seen; err != nil {
		t.Errorf("the second message: %v", err)
	}
}

func TestTicketOfARunningCallIsOfNoUseToAnother(t *testing.T) {
	var h http.Handler
	s := harness.NewServer(harness.GoSDK)
	mcp.AddTool(s.Go, &mcp.Tool{Name: "echo"}, func(ctx context.Context, req *mcp.CallToolRequest, args map[string]any) (*mcp.CallToolResult, any, error) {
		if args["arg"] == "hello" {
			for _, q := range []load.Request{must(load.Open(h, "bob")), {Token: "bob", Modern: true}} {
				r := q.Echo(1, "").Incoming()
				r.Header["Mcpctx-Ticket"] = []string{req.Extra.Header["Mcpctx-Ticket"][0]}
				if answer := load.Serve(h, r).Body.String(); !strings.Contains(answer, `"user":"bob"`) {
					t.Errorf("with ann's ticket, bob got %s", answer)
				}
			}
		}
		return nil, map[string]string{"user": must(authctx.FromContext(ctx)).Subject}, nil
	})
	h = load.NewStack(t, mcpctx.Config{Verifier: byName}).Wrap(s.HTTP(harness.Stateful))
	if answer := load.Serve(h, must(load.Open(h, "ann")).Incoming()).Body.String(); !strings.Contains(answer, `"user":"ann"`) {
		t.Errorf("ann got %s", answer)
	}
}
