package record

import (
	"sync"

	"github.com/google/uuid"
)

// A RequestID names an HTTP request or a local call. The zero RequestID is ready for use.
// Most are never read, so the random UUID is made when it first is.
type RequestID struct {
	once sync.Once
	text string
}

// String returns the UUID, or "" for a nil id.
func (id *RequestID) String() string {
	if id == nil {
		return ""
	}
	id.once.Do(func() { id.text = uuid.NewString() })
	return id.text
}
