package transportinfo

import (
	"context"

	"github.com/mcpctx/mcpctx/absent"
	"github.com/mcpctx/mcpctx/internal/record"
)

// CallInfo describes the JSON-RPC message that a handler is serving, as the SDK
// decoded it. A field that does not apply to the message is empty.
type CallInfo struct {
	Method   string // such as "tools/call"
	ID       string // the JSON-RPC id, as text; empty for a notification
	Tool     string // the tool being called
	Prompt   string // the prompt being fetched or completed
	Resource string // the URI being read, subscribed to or completed

	// The client's account of itself. Nothing verifies it.
	ClientName    string
	ClientVersion string

	// Meta is params._meta, as encoding/json decodes it. It is a copy of what reached
	// the adapter, so later changes by middleware or a handler do not show here.
	Meta map[string]any
}

var errNoCall = record.Missing(absent.NotInstalled, "no call info: only an adapter knows it; use gosdk.Wrap, "+
	"gosdk.Install or mcpgo.Install (mcp-go shows its adapter no notifications)")

// Call describes the message being handled. It needs an adapter, and never
// trusts the Mcp-Name or Mcp-Method headers.
func Call(ctx context.Context) (*CallInfo, error) {
	rec := record.From(ctx)
	if rec == nil || rec.Call == nil {
		return nil, errNoCall
	}
	return (*CallInfo)(rec.Call.Clone()), nil
}
