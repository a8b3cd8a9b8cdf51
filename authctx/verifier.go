package authctx

import (
	"context"

	"github.com/mcpctx/mcpctx/internal/refusal"
)

// ErrInvalidToken marks a token that was checked and refused.
var ErrInvalidToken = refusal.ErrInvalidToken

// A Verifier checks a token. It is called on every request, concurrently.
//
// A Verifier may have more methods, which an mcpctx.Stack then uses. [Combine] and [Cached]
// pass them on, and a wrapper of your own should too:
//
//	Issuers() []string               // the authorization servers to advertise
//	Ready(ctx context.Context) error // whether tokens can be checked now
//	APIKeysOnly() bool               // whether it takes only keys that are handed out, so that clients need no metadata
type Verifier interface {
	// Verify returns the claims of a good token, with a Subject. An error that wraps
	// [ErrInvalidToken] gives the client 401, and one that wraps [ErrForbidden] 403. Any other
	// means "could not check", and gives 503. The error is logged, and the client never sees its text.
	Verify(ctx context.Context, token string) (*Claims, error)
}

// VerifierFunc makes a function a [Verifier].
type VerifierFunc func(ctx context.Context, token string) (*Claims, error)

// Verify calls f.
func (f VerifierFunc) Verify(ctx context.Context, token string) (*Claims, error) {
	return f(ctx, token)
}
