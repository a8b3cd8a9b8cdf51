// Package list is a doubly linked list whose nodes live inside their values. Each request
// joins and leaves several lists, and container/list would allocate every time.
package list

// A List is a queue, oldest first. The zero List is empty. It is not safe for concurrent use.
type List[T any] struct{ first, last *Node[T] }

// A Node is a value's place in at most one List.
type Node[T any] struct {
	list       *List[T]
	prev, next *Node[T]
	value      *T
}

// Push makes n, which is v's, the newest of l. It leaves the list that it was in.
func (l *List[T]) Push(n *Node[T], v *T) {
	n.Remove()
	*n = Node[T]{list: l, prev: l.last, value: v}
	if l.last != nil {
		l.last.next = n
	} else {
		l.first = n
	}
	l.last = n
}

// Remove takes n out of its list, if it is in one.
func (n *Node[T]) Remove() {
	if n.list == nil {
		return
	}
	if n.prev != nil {
		n.prev.next = n.next
	} else {
		n.list.first = n.next
	}
	if n.next != nil {
		n.next.prev = n.prev
	} else {
		n.list.last = n.prev
	}
	*n = Node[T]{}
}

// Oldest returns the first value, or nil.
func (l *List[T]) Oldest() *T {
	if l.first == nil {
		return nil
	}
	return l.first.value
}

// Values returns a slice of all the values, so that the list may change while they are visited.
func (l *List[T]) Values() (all []*T) {
	for n := l.first; n != nil; n = n.next {
		all = append(all, n.value)
	}
	return all
}
