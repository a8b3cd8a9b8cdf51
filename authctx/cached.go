package authctx

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/internal/tokencache"
)

// maxRefusalTime is short, since a token that is new may not have reached all of an API's servers yet.
const maxRefusalTime = 10 * time.Second

// CacheOptions configures [Cached].
type CacheOptions struct {
	// CacheTime is how long claims are used, and so how long a revoked token may still
	// pass. The default is 30 s. A refusal is remembered as long, but for 10 s at most.
	CacheTime time.Duration
	// Timeout is the longest wait for the verifier. The default is 5 s.
	Timeout time.Duration
	// MaxConcurrent limits the calls of the verifier that run at once. The default is 16.
	MaxConcurrent int
	// MaxFailuresPerSecond limits the calls that end in a refusal. Past it, new tokens
	// cannot be checked, and those accepted before still can. The default is 20.
	MaxFailuresPerSecond int
	// MaxCachedTokens is 50,000 by default. Fewer are kept if their claims average over 2 KiB.
	MaxCachedTokens int
}

// Cached returns a verifier that remembers v's answers. It is for a v that asks an API
// whose token it is. Package oidcauth and [APIKeys] have no need of it.
//
// However many requests bring a token at once, v is asked once. Its claims are kept
// under the token's hash, and never used past their Expiry. An error that wraps
// [ErrInvalidToken] or [ErrForbidden] is remembered briefly, and any other error not at all.
// So have v refuse an expired token: claims that have expired already cannot be kept.
//
// One answer serves many requests, so it must depend on the token alone: v's context has
// a timeout, and none of a request's values. For several APIs, [Combine] their verifiers and
// cache the result. With a cache for each, one API's good tokens would count as another's failures.
//
// The result passes on v's Issuers, Ready, APIKeysOnly and Shutdown methods. opts may be nil.
// Cached panics if v is nil or an option is negative.
func Cached(v Verifier, opts *CacheOptions) Verifier {
	if isNil(v) {
		panic("authctx.Cached: the verifier is nil: check the error of the call that made it")
	}
	o, check := setting.Of(opts), setting.Check("authctx.Cached: CacheOptions.")
	cacheTime := setting.Period(check, "CacheTime", o.CacheTime, 30*time.Second)
	timeout := setting.Period(check, "Timeout", o.Timeout, 5*time.Second)
	late := fmt.Errorf("authctx.Cached: no answer within CacheOptions.Timeout (%v): %w", timeout, context.DeadlineExceeded)

	c := &cached{inner: v, accepted: tokencache.New(setting.Limit(check, "MaxCachedTokens", o.MaxCachedTokens, 50_000))}
	c.Combined, _ = Combine(v) // the only error is for a nil verifier
	c.asker = tokencache.NewAsker(c.accepted, tokencache.Source{
		Begin: func() (context.Context, func(), error) {
			ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, late)
			return ctx, cancel, nil
		},
		Ask:                  c.ask,
		IsRefusal:            isRefusal,
		CacheTime:            cacheTime,
		RefusalTime:          min(cacheTime, maxRefusalTime),
		MaxConcurrent:        setting.Limit(check, "MaxConcurrent", o.MaxConcurrent, 16),
		MaxFailuresPerSecond: setting.Limit(check, "MaxFailuresPerSecond", o.MaxFailuresPerSecond, 20),
	})
	check.Must()
	return c
}

type cached struct {
	*Combined // of inner alone, for all its methods but Verify
	inner     Verifier
	accepted  *tokencache.Cache
	asker     *tokencache.Asker
}

func (c *cached) Verify(ctx context.Context, token string) (*Claims, error) {
	key := tokencache.KeyOf(token)
	e := c.accepted.Get(key)
	if !e.Good(time.Now()) {
		var err error
		if e, err = c.asker.Verify(ctx, token, key); err != nil {
			return nil, err
		}
	}
	return (*Claims)(e.Claims.Clone()), nil
}

func isRefusal(err error) bool {
	return errors.Is(err, ErrInvalidToken) || errors.Is(err, ErrForbidden)
}

func (c *cached) ask(ctx context.Context, token string) (*record.Claims, error) {
	claims, err := c.inner.Verify(ctx, token)
	switch {
	case isRefusal(err) && len(token) >= minKeyLength && strings.Contains(err.Error(), token):
		// The refusal is kept, and the token must not be.
		kind := ErrForbidden
		if errors.Is(err, ErrInvalidToken) {
			kind = ErrInvalidToken
		}
		return nil, fmt.Errorf("%w: %s", kind, strings.ReplaceAll(err.Error(), token, redacted))
	case err != nil:
		return nil, err
	case claims == nil:
		return nil, errors.New("authctx.Cached: the verifier returned neither claims nor an error")
	}
	return (*record.Claims)(claims).Clone(), nil
}
