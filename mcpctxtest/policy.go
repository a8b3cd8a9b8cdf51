package mcpctxtest

import (
	"cmp"
	"context"

	"github.com/mcpctx/mcpctx/internal/policy"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/middleware"
)

// Check returns nil if p lets the caller of ctx, such as one from [NewContext], use t. It
// applies Base, the scopes, the rules and Authorize, as a server would. A refusal matches
// absent.Anonymous where a server answers 401, authctx.ErrInsufficientScope where it starts
// a step-up, and authctx.ErrForbidden for any other 403.
//
// With t.Listing, nil means that the caller's list shows t. An empty t.Method is the one that
// calls, gets, reads or lists what t names. The zero Target is a GET that opens a stream.
//
// Check panics if p is wrong, as middleware.Scopes does. It also panics if t has more than one of
// Tool, Prompt and Resource, or has none of them but has Listing, or Arguments without a Method.
func Check(ctx context.Context, p middleware.ScopePolicy, t middleware.Target) error {
	c := setting.Check("mcpctxtest: ScopePolicy.")
	compiled := policy.Compile(c, policy.Settings[middleware.Target](p))
	c.Must()

	use := record.Use{Method: t.Method, Arguments: t.Arguments}
	add := func(kind record.TargetKind, name, uses, lists string) {
		if name == "" {
			return
		}
		if t.Listing {
			uses = lists
		}
		use.Method, use.Targets = cmp.Or(t.Method, uses), append(use.Targets, record.Target{Kind: kind, Name: name})
	}
	add(record.Tool, t.Tool, protocol.CallTool, protocol.ListTools)
	add(record.Prompt, t.Prompt, protocol.GetPrompt, protocol.ListPrompts)
	add(record.URI, t.Resource, protocol.ReadResource, protocol.ListResources)
	if len(use.Targets) > 1 || len(use.Targets) == 0 && (t.Listing || t.Method == "" && t.Arguments != nil) {
		panic("mcpctxtest: the Target may have only one of Tool, Prompt and Resource, and needs one for Listing or Arguments")
	}
	return compiled.Try(ctx, use, t.Listing)
}
