package middleware

import (
	"net/http"
	"time"

	"github.com/mcpctx/mcpctx/internal/session"
	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/store"
)

// SessionOptions configures [Session].
type SessionOptions struct {
	// Require turns clients of MCP 2026-07-28, which has no sessions, back to a revision that has.
	Require bool
	// Disabled tracks no sessions: ids pass unchecked, and the accessor gives
	// absent.Stateless. It suits a stateless handler, and cannot go with Require or Store.
	// Streams are still limited and ended.
	Disabled bool

	// IdleTimeout is how long a session lasts with no request or stream open. The default is 24 hours.
	IdleTimeout time.Duration
	// Max and MaxPerUser limit verified users' sessions and streams. At a limit an idle
	// session ends: a stale one before one in use, and that of a caller who has many before
	// another's. If none is idle, the request gets 503. The defaults are 20,000 and 1,000.
	Max, MaxPerUser int
	// MaxAnonymous is Max for anonymous callers, who have a pool of their own, in which
	// MaxPerUser holds for each client IP (IPv6: each /64). The default is Max.
	MaxAnonymous int
	// MaxBodyBytes is the size of the largest body that is read: that of a POST that may
	// open a session, and with Store that of every POST in one. The default is 4 MiB.
	MaxBodyBytes int64

	// Store makes streamable HTTP sessions durable: they outlive the process, and work
	// on every replica that shares the store.
	Store store.Store
	// StoreTimeout is how long a request waits for Store before it gets 503. The default is 5 s.
	StoreTimeout time.Duration

	// MaxMemory and MaxMemoryPerUser limit, as Max and MaxPerUser do, the bytes that sessions
	// and streams are estimated to hold, with what the SDK keeps of their requests. Users and
	// anonymous callers have MaxMemory each. A request that would keep more than a quarter of
	// either gets 413. go-sdk also keeps a session's last message. If that does not fit, the
	// session is evicted: after the answer, but on SSE at once. The defaults are 512 MiB and
	// 64 MiB, or 26 KiB for each session that Max and MaxPerUser allow if that is more.
	MaxMemory, MaxMemoryPerUser int64
	// ListenPastExpiry is how long a subscriptions/listen stream may outlast its token. By
	// default it ends with the token, and most clients then hear no more notifications,
	// since they do not open it again. Stack.SignOut still ends it at once.
	ListenPastExpiry time.Duration
}

// Session binds each session to the user and the path that opened it, and records
// its id for package sessionid. It comes after [Auth].
//
// It learns the ids that the wrapped handler issues, and answers 404 to any other id
// and to another user's. It ends idle sessions, in the SDK too, and ends a stream when
// its token expires or is revoked. A session's end cancels its calls. All that one call
// of Session wraps shares one table.
//
// The go-sdk adapter closes the SDK's session itself. Any other handler gets a DELETE with
// the route's values and the opener's issuer, tenant and subject, but no token or header.
//
// To end streams and sessions at shutdown, use an mcpctx.Stack instead.
func Session(opts *SessionOptions) func(http.Handler) http.Handler {
	c := setting.Check("middleware: SessionOptions.")
	table := session.New(c, session.Options(setting.Of(opts)))
	c.Must()
	return table.Middleware()
}
