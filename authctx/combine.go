package authctx

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unicode"

	"github.com/mcpctx/mcpctx/internal/refusal"
	"github.com/mcpctx/mcpctx/internal/text"
)

// Combined is a [Verifier] made of several. See [Combine].
type Combined struct {
	all      []Verifier
	issuers  []string
	byIssuer map[string][]Verifier // under appendIssuerKey
	unlisted []Verifier            // those that list no issuer
	// For a token that is no JWT: the verifiers that are not known to send it to another server, and those that are.
	local, remote []Verifier
}

// Combine returns a verifier that accepts what any of verifiers does: tokens of
// several issuers, say, and API keys.
//
// A JWT goes only to the verifiers whose Issuers method lists its "iss" or, if none
// does, to those that list no issuer. Any other token goes last to those that list an
// issuer or are [Cached], and only if each of the others refused it as unknown, so that
// an API key is never sent to another server. Within each group the order is that of
// the arguments.
//
// If none accepts a token and one could not check it, the result is that one's error.
// Otherwise [ErrForbidden] from one outranks [ErrInvalidToken] from the others.
func Combine(verifiers ...Verifier) (*Combined, error) {
	if len(verifiers) == 0 {
		return nil, errors.New("authctx.Combine: there are no verifiers: give at least one")
	}
	c := &Combined{byIssuer: map[string][]Verifier{}}
	for i, v := range verifiers {
		if isNil(v) {
			return nil, fmt.Errorf("authctx.Combine: verifier %d is nil: check the error of the call that made it", i+1)
		}
		if inner, ok := v.(*Combined); ok {
			c.all = append(c.all, inner.all...)
		} else {
			c.all = append(c.all, v)
		}
	}
	for _, v := range c.all {
		var issuers []string
		if lister, ok := v.(interface{ Issuers() []string }); ok {
			issuers = lister.Issuers()
		}
		if len(issuers) == 0 {
			c.unlisted = append(c.unlisted, v)
		}
		if _, asks := v.(*cached); asks || len(issuers) > 0 {
			c.remote = append(c.remote, v)
		} else {
			c.local = append(c.local, v)
		}
		for _, issuer := range issuers {
			key := string(appendIssuerKey(nil, []byte(issuer)))
			if c.byIssuer[key] == nil || !slices.Contains(c.issuers, issuer) {
				c.issuers = append(c.issuers, issuer)
			}
			c.byIssuer[key] = append(c.byIssuer[key], v)
		}
	}
	return c, nil
}

// isNil also sees the nil pointer that a failed constructor returns.
func isNil(v Verifier) bool {
	value := reflect.ValueOf(v)
	return v == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil()
}

// appendIssuerKey ignores case and a trailing slash, so that a near miss reaches
// its verifier, which can say what is wrong with it.
func appendIssuerKey(key, issuer []byte) []byte {
	for _, b := range bytes.TrimSuffix(issuer, []byte("/")) {
		key = append(key, byte(unicode.ToLower(rune(b))))
	}
	return key
}

// Verify returns the claims from the first verifier that accepts token.
func (c *Combined) Verify(ctx context.Context, token string) (*Claims, error) {
	var buf [2048]byte
	var key [256]byte
	issuer := claimedIssuer(buf[:0], token)
	if len(issuer) == 0 {
		claims, err := firstToAccept(ctx, token, c.local, nil)
		// After an outage the token may yet be an API key, and one that is expired or forbidden is known.
		if len(c.local) > 0 && (!errors.Is(err, ErrInvalidToken) || errors.Is(err, refusal.Expired)) {
			return claims, err
		}
		return firstToAccept(ctx, token, c.remote, err)
	}
	if verifiers := c.byIssuer[string(appendIssuerKey(key[:0], issuer))]; verifiers != nil {
		return firstToAccept(ctx, token, verifiers, nil)
	}
	return firstToAccept(ctx, token, c.unlisted, refusal.Errorf(refusal.Issuer,
		"its issuer is %s, which none of the combined verifiers lists: add one for it if it may call", text.Quote(string(issuer))))
}

// firstToAccept returns the first claims that one of verifiers gives. Failing that it
// returns the first outage, or an ErrForbidden, or their refusals joined to refused, which may be nil.
func firstToAccept(ctx context.Context, token string, verifiers []Verifier, refused error) (*Claims, error) {
	var outage, forbidden error
	for _, v := range verifiers {
		claims, err := v.Verify(ctx, token)
		switch {
		case err == nil:
			return claims, nil
		case errors.Is(err, ErrInvalidToken):
			refused = joinRefusals(refused, err)
		case errors.Is(err, ErrForbidden):
			forbidden = err
		case outage == nil:
			outage = err
		}
	}
	return nil, cmp.Or(outage, forbidden, refused)
}

// joinRefusals keeps both for the log, and puts first, for the client, the one from
// the verifier that understood the token. Either may be nil.
func joinRefusals(a, b error) error {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	if specificity(b) > specificity(a) {
		a, b = b, a
	}
	return fmt.Errorf("%w; %w", a, b)
}

// specificity ranks a refusal by how far its verifier got with the token.
func specificity(err error) int {
	switch kind, _ := errors.AsType[refusal.Kind](err); kind {
	case refusal.Malformed:
		return 0
	case refusal.Invalid, "":
		return 1
	}
	return 2
}

// Issuers returns those of all the verifiers, each once.
func (c *Combined) Issuers() []string { return slices.Clone(c.issuers) }

// APIKeysOnly reports whether all the verifiers say so of themselves, as those of [APIKeys] do. Unless it
// has an Issuer, an mcpctx.Stack then serves no metadata, which would send clients to look for one.
func (c *Combined) APIKeysOnly() bool {
	return !slices.ContainsFunc(c.all, func(v Verifier) bool {
		keys, ok := v.(interface{ APIKeysOnly() bool })
		return !ok || !keys.APIKeysOnly()
	})
}

// Ready calls Ready on the verifiers that have it, all at once, and joins their errors.
func (c *Combined) Ready(ctx context.Context) error {
	type readier interface{ Ready(context.Context) error }
	return each(c.all, func(v readier) error { return v.Ready(ctx) })
}

// Shutdown calls Shutdown on the verifiers that have it, all at once, and joins their errors.
func (c *Combined) Shutdown(ctx context.Context) error {
	type shutdowner interface{ Shutdown(context.Context) error }
	return each(c.all, func(v shutdowner) error { return v.Shutdown(ctx) })
}

func each[T any](verifiers []Verifier, call func(T) error) error {
	errs := make([]error, len(verifiers))
	var wg sync.WaitGroup
	for i, v := range verifiers {
		if v, ok := v.(T); ok {
			wg.Go(func() { errs[i] = call(v) })
		}
	}
	wg.Wait()
	return errors.Join(errs...)
}
