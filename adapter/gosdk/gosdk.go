// Package gosdk makes mcpctx's accessors right in the handlers of the official Go SDK,
// github.com/modelcontextprotocol/go-sdk.
//
// That SDK runs every call of a session in the context of the request that opened it.
// The adapter carries each request's own values to its calls, and makes req.Extra.TokenInfo
// and auth.TokenInfoFromContext give the same caller. It also hides from lists what the
// ScopePolicy forbids, checks that policy again on the name that the SDK will run, seals
// requestState, cancels a call when its session ends, and reports each call to Config.OnEvent.
//
// TokenInfo.UserID is only the subject, which two issuers or tenants can share. To key
// anything by user, use the User method of authctx.Claims.
//
// Add your own receiving middleware before the adapter, so that it sees the right
// values too: the SDK runs the last one added first.
//
// Clone req.Extra.Header before you change it. The messages of a batch share that
// map and run in parallel, and the adapter reads it for each.
package gosdk

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/internal/weakmap"
)

// Options configures the adapter. Nil is the defaults.
type Options struct {
	// NoLocalSession gives a stdio or in-memory connection no session id.
	NoLocalSession bool
	// KeepCacheScope leaves cacheScope as the server set it. By default a result for a
	// verified caller is private; the SDK makes it public before the adapter can see
	// whether that was meant. A list that a ScopePolicy filters is always private.
	KeepCacheScope bool

	// Streamable is passed to the SDK by [NewHandler] and [NewHandlerFunc].
	Streamable *mcp.StreamableHTTPOptions
	// SSE is used by [NewSSEHandler] and [NewSSEHandlerFunc] as the SDK's own handler would.
	SSE *mcp.SSEOptions
}

// NewHandler serves s over streamable HTTP, to every revision on one URL: with sessions
// up to MCP 2025-11-25, and without from 2026-07-28.
func NewHandler(s *mcp.Server, opts *Options) http.Handler {
	Install(s, opts)
	return newHandler(func(*http.Request) *mcp.Server { return s }, opts)
}

// NewHandlerFunc is [NewHandler] for a server per tenant or per request, and installs the
// adapter on each. As in the SDK, get is called for a request that opens a session or needs
// none, and a nil server is a 400. The accessors work on that request's context.
func NewHandlerFunc(get func(*http.Request) *mcp.Server, opts *Options) http.Handler {
	return newHandler(installing(get, opts), opts)
}

// installing returns get, with the adapter on each server that it returns.
func installing(get func(*http.Request) *mcp.Server, opts *Options) func(*http.Request) *mcp.Server {
	if get == nil {
		panic("gosdk: the function that returns the server is nil")
	}
	if opts != nil {
		opts = new(*opts)
	}
	return func(r *http.Request) *mcp.Server {
		s := get(r)
		if s != nil {
			Install(s, opts)
		}
		return s
	}
}

func newHandler(server func(*http.Request) *mcp.Server, opts *Options) http.Handler {
	o := setting.Of(setting.Of(opts).Streamable)
	legacy := mcp.NewStreamableHTTPHandler(server, new(o))
	// From 2026-07-28 a client cancels a call by hanging up, and no session's end would free it later.
	o.Stateless, o.PropagateRequestCancellation = true, true
	modern := mcp.NewStreamableHTTPHandler(server, &o)
	return Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if protocol.IsModern(protocol.First(r.Header, protocol.VersionHeader)) {
			modern.ServeHTTP(w, r)
		} else {
			legacy.ServeHTTP(w, r)
		}
	}))
}

// Wrap adapts h, a streamable HTTP handler that you built, and installs the adapter on
// the servers that it serves. For a server made per request, use [NewHandlerFunc].
//
// It goes directly around the SDK's handler, inside all other middleware.
func Wrap(h http.Handler, servers ...*mcp.Server) http.Handler {
	for _, s := range servers {
		Install(s, nil)
	}
	if _, done := h.(adapted); done {
		return h
	}
	return adapt(h, issueTicket)
}

// Install adapts s. That is all that stdio and in-memory connections need; HTTP also needs
// [Wrap]. Calling it again is harmless, and options that are not nil replace the earlier ones.
func Install(s *mcp.Server, opts *Options) {
	in := installations.Ensure(s)
	if opts != nil {
		in.noLocalSession.Store(opts.NoLocalSession)
		in.keepCacheScope.Store(opts.KeepCacheScope)
	}
	in.once.Do(func() { s.AddReceivingMiddleware(in.receive) })
}

var installations weakmap.Map[mcp.Server, installation]

// An installation is the adapter on one server.
type installation struct {
	once                           sync.Once
	noLocalSession, keepCacheScope atomic.Bool
	connections                    weakmap.Map[mcp.ServerSession, connection]
}
