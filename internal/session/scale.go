package session

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/session/backend"
)

// What the parts of a JSON value weigh, beyond their text. weight.go says what a weight is for.
const (
	containerWeight = 400 // an object or array, with the room that a decoder gives it at first
	valueWeight     = 128 // a further member or element, with its share of spare room
	notASCIIWeight  = 5   // a byte that may not be UTF-8, and is then decoded to three, in a buffer that grows
)

// keptMethods are those whose params an SDK keeps.
var keptMethods = []string{protocol.Initialize, backend.Initialized, protocol.Subscribe, protocol.Listen, "logging/setLevel"}

// A scale weighs a body piece by piece, and looks for keptMethods in it. It does not parse, so
// that no body can mean one thing here and another to an SDK. Any of a message's own strings
// counts, whatever member it is the value of.
type scale struct {
	weight  int64
	meta    int64 // the part of weight that is for the _meta of params
	batched int32 // the number of messages, if the body is a batch
	kept    bool

	batch, inString, escaped, inMeta bool
	depth                            int32
	length                           uint8
	text                             [31]byte // the start of the current string, less its backslashes
}

// weigh returns the weight of a whole JSON value.
func weigh(data []byte) scale {
	var s scale
	s.add(data)
	return s
}

// textWeight returns the weight of p as text. The SDK may keep that as well as what it decoded.
func textWeight(p []byte) int64 {
	var notASCII int64
	for _, c := range p {
		notASCII += int64(c / utf8.RuneSelf)
	}
	return 2*int64(len(p)) + notASCII*notASCIIWeight
}

func (s *scale) add(p []byte) {
	s.weight += textWeight(p)
	for len(p) > 0 {
		c, used, before := p[0], 1, s.weight
		switch {
		case s.inString:
			used = s.addToString(p)
		case c == '"':
			s.inString, s.length = true, 0
			s.inMeta = s.inMeta && s.level() > inParams
		case c == '{', c == '[':
			if s.batch && s.depth == 1 {
				s.batched++
			}
			s.batch = s.batch || s.depth == 0 && c == '['
			s.depth++
			s.weight += containerWeight
		case c == ',':
			s.weight += valueWeight
		case c == '}', c == ']':
			s.depth--
		}
		if s.inMeta && s.level() > inParams {
			s.meta += s.weight - before + textWeight(p[:used])
		}
		p = p[used:]
	}
}

// The levels of a message at which a string is read.
const inMessage, inParams = 1, 2

// level returns how many objects and arrays of the current message are open.
func (s *scale) level() int32 {
	if s.batch {
		return s.depth - 1
	}
	return s.depth
}

// addToString takes the start of p, which lies within a string, and returns how many bytes it has used.
func (s *scale) addToString(p []byte) (used int) {
	mayBeName := s.level() <= inParams && int(s.length) < len(s.text)
	c, escaped := p[0], s.escaped
	s.escaped = c == '\\' && !escaped
	switch {
	case c == '\\':
	case c == '"' && !escaped:
		s.inString = false
		if mayBeName {
			s.noteName(false)
		}
	case !mayBeName:
		// Most of a large call is such text. Only the backslashes just before a quote can change what that means.
		text, _, _ := bytes.Cut(p[1:], []byte(`"`))
		return 1 + len(bytes.TrimRight(text, `\`))
	case c == 'u' && escaped:
		s.noteName(true) // This escape could stand for any letter.
	default:
		n := 1
		for n < min(len(p), len(s.text)) && p[n] != '"' && p[n] != '\\' {
			n++
		}
		s.length += uint8(copy(s.text[s.length:], p[:n])) //nolint:gosec // s.text is short.
		return n
	}
	return 1
}

// noteName notes if the current string is a kept method, or the key "_meta". If unfinished, it may go on in any way.
func (s *scale) noteName(unfinished bool) {
	text := s.text[:s.length]
	mayBe := func(name string) bool {
		return (len(text) == len(name) || unfinished && len(text) < len(name)) && bytes.EqualFold(text, []byte(name[:len(text)]))
	}
	switch s.level() {
	case inMessage:
		s.kept = s.kept || slices.ContainsFunc(keptMethods, mayBe)
	case inParams:
		s.inMeta = s.inMeta || mayBe("_meta")
	}
}
