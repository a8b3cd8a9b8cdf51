// Package audit describes what a Stack tells Config.OnEvent: each call, refusal and session.
//
// [Log] writes events to a logger, and otelattr.Metrics counts them. A hook of your own is
// called concurrently, and the request waits for it, so it should be quick. Its context may
// have been cancelled. If it panics, that is logged and the request goes on.
package audit

import (
	"net/netip"
	"time"

	"github.com/mcpctx/mcpctx/authctx"
)

// A Kind is a kind of Event. Later releases may add kinds.
type Kind string

const (
	// Call is a message that the server has handled, well or not. It needs the SDK's adapter.
	// mcp-go shows its adapter no notification, and no request that it cannot decode.
	Call Kind = "call"
	// Refusal is a request or a call that the stack has turned away. There is no Call for it, unless
	// its handler had begun: a call that a sign-out or its session's end interrupts can have both.
	Refusal Kind = "refusal"
	// SessionStart is a session that this process has begun to hold. A durable
	// session starts, and ends, on each replica that serves it.
	SessionStart Kind = "session_start"
	// SessionEnd follows each SessionStart once.
	SessionEnd Kind = "session_end"
)

// An Event is one thing that happened. It holds no token, argument or usable session id.
// A field is zero if it does not apply, or was not known yet when the request was refused.
type Event struct {
	Kind Kind
	// User is zero for an anonymous caller. For a refused token it is set only if the signature was good.
	User authctx.User

	// Method is the MCP method, and Name the tool, prompt or resource that it named. The client
	// chooses both, so they are cut to 256 bytes, and are not fit for a metric's label.
	//
	// A resource's URI has no user, query or fragment. Any word in it of 20 characters or more
	// that looks random, as a handle or a key does, is replaced by "~" and its fingerprint.
	Method, Name string

	Status int // the HTTP status that stands for a refusal
	Code   int // of the JSON-RPC error, if the answer was one

	// Reason is one of a fixed set of words, fit for a metric's label. Later releases may add words.
	//
	// For a Call it is empty, or:
	//   - input_required: the result only asks for input, as Confirm does, and Failed is false. If the
	//     client answers, that is another Call. Before MCP 2026-07-28 all rounds are one Call.
	//
	// For a Refusal it is:
	//   - origin, host: the Origin or Host header is not allowed
	//   - no_token, invalid_token, signed_out: the caller must sign in
	//   - insufficient_scope, forbidden: the policy says no
	//   - bad_request, too_large: the request is malformed, or over a limit of size
	//   - request_state, unknown_task, unknown_session: what the client carried back has expired, or is not theirs
	//   - session_required: the client's revision has no sessions, and the server needs them
	//   - limit: the caller, or the server, has too many of something
	//   - verifier_unavailable, policy_unavailable, store_unavailable: something that the stack asks has failed
	//   - shutting_down: Stack.Shutdown has been called
	//   - server_fault: the server is put together wrongly
	//
	// For a SessionEnd it is:
	//   - deleted, disconnected: the client ended it, or closed its SSE stream
	//   - token, signed_out: its SSE stream's token is no longer good, or its user was signed out
	//   - idle, evicted, shutdown: it was unused, its room was needed, or the server stopped
	//   - lost, failed: the handler or the store no longer has it, or its initialize failed
	Reason string

	Duration time.Duration // of a call, or of a session in this process
	Failed   bool          // the call ended in an error, or in a result with isError

	RequestID string // as in the log, and in a refusal's Mcpctx-Request-Id header
	ClientID  string // of the OAuth client
	ClientIP  netip.Addr
	Session   string // the fingerprint of the session's id
}
