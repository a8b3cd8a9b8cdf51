// Package mcpgo completes mcpctx's accessors in the handlers of github.com/mark3labs/mcp-go.
//
// That SDK gives each call its own request's context, so headers, client IP, claims and
// session id need no adapter over HTTP. This one adds stdio and in-process connections,
// transportinfo.Call, and those values in OnRegisterSession hooks. It also hides from lists
// what the ScopePolicy forbids, checks that policy again on the name that the SDK will run,
// seals requestState, keeps each task to the user who started it, and reports each call to Config.OnEvent.
//
// A server with tasks needs mcp-go v1.7.0 or later. Earlier versions send each task's
// id, status and error text to every connected client, and no hook can stop them.
//
// # What the SDK hides
//
// It shows an adapter no notifications, so transportinfo.Call is absent.NotInstalled in their
// handlers. On stdio and in process, their request id is also a new one at each read.
// The SDK does not decode the _meta of completions and resources/subscribe. It runs
// OnRegisterSession hooks after it has answered initialize, so without the adapter they get
// absent.Stale, as OnUnregisterSession hooks do at the end of an SSE stream.
//
// # The SDK's own options
//
// The stack runs before them.
//
//   - CORS: leave it off, and list origins in Origin.Allow. The stack answers
//     preflights, and refuses an origin that only the SDK lists.
//   - Protected resource metadata: leave it off. The stack's document is served.
//   - WithAllowedHosts: a host must pass both. Unlike Origin.Hosts, this list also
//     holds on connections that are not loopback.
//   - WithSessionOwner: it is not needed. If you keep it, let it read authctx.FromContext.
//     It refuses a user who claims an anonymous session.
//   - WithEventStore: set WithSessionIdleTTL too. The SDK then keeps a session for each
//     GET without an id, and tells the stack no id to end it by.
//   - WithTracer: it works. Its spans hold the session id itself, not a fingerprint.
package mcpgo

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpctx/mcpctx/internal/call"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/weakmap"
)

// Options configures the adapter. Nil is the defaults.
type Options struct {
	// NoLocalSession gives a stdio or in-process connection no session id.
	NoLocalSession bool
}

// Install adapts s, by adding to its hooks and middleware. Call it before s serves anything.
// Calling it again is harmless, and options that are not nil replace the earlier ones.
//
// Middleware that was added before it runs outside it. If such middleware returns a result that
// needs input, it must make a new one for each call, because its state is sealed in place.
func Install(s *server.MCPServer, opts *Options) {
	if s.GetHooks() == nil {
		server.WithHooks(new(server.Hooks))(s)
	}
	hooks := s.GetHooks()
	in := installations.Ensure(hooks)
	if opts != nil {
		in.noLocalSession.Store(opts.NoLocalSession)
	}
	in.once.Do(func() {
		record.SetResolver(resolve)
		// These go first, so that the user's own hooks can call the accessors.
		hooks.OnRegisterSession = slices.Insert(hooks.OnRegisterSession, 0, in.connect)
		hooks.OnBeforeAny = slices.Insert(hooks.OnBeforeAny, 0, in.begin)
		hooks.AddOnUnregisterSession(disconnect)
		hooks.AddOnRequestInitialization(in.admit)
		hooks.AddOnSuccess(in.succeed)
		hooks.AddOnError(fail)
		filterLists(hooks)
		noteSubscriptions(hooks)
	})
	guarded.Ensure(s).Do(func() { guardHandlers(s) })
}

// Several servers can share one set of hooks, but each has its own middleware.
var (
	installations weakmap.Map[server.Hooks, installation]
	guarded       weakmap.Map[server.MCPServer, sync.Once]
)

// An installation is the adapter on one set of hooks.
type installation struct {
	once           sync.Once
	noLocalSession atomic.Bool
	tasks          call.Tasks
	warnBroadcast  sync.Once
}
