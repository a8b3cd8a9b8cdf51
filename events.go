package mcpctx

import (
	"context"
	"runtime/debug"

	"github.com/mcpctx/mcpctx/audit"
	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/text"
)

// eventHook returns hook, which may be nil, in the form that a record calls.
func eventHook(hook func(context.Context, audit.Event)) func(context.Context, *record.Record, record.Event) {
	if hook == nil {
		return nil
	}
	return func(ctx context.Context, rec *record.Record, e record.Event) {
		defer func() {
			if p := recover(); p != nil {
				rec.Log().ErrorContext(ctx, "mcpctx: Config.OnEvent panicked", "panic", p, "stack", string(debug.Stack()))
			}
		}()
		hook(ctx, publicEvent(rec, e))
	}
}

// publicEvent completes e with what rec knows.
func publicEvent(rec *record.Record, e record.Event) audit.Event {
	event := audit.Event{
		Kind: audit.Kind(e.Kind), Method: text.Short(e.Method), Name: protocol.SafeName(e.Method, e.Name),
		Status: e.Status, Code: e.Code, Reason: e.Reason, Duration: e.Duration, Failed: e.Failed,
	}
	if e.Caller == nil {
		e.Caller, _ = rec.Caller()
	}
	if e.Caller != nil {
		event.User, event.ClientID = authctx.User(e.Caller.User()), e.Caller.ClientID
	}
	if e.Session == nil {
		e.Session, _ = rec.CurrentSession()
	}
	if e.Session != nil {
		event.Session = digest.Fingerprint(e.Session.ID)
	}
	if !rec.Stale() && rec.RequestID != nil {
		event.RequestID, event.ClientIP = rec.RequestID.String(), rec.IP
	}
	return event
}
