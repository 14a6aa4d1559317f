package protocol

// A session's ID is text in a cookie. It begins with a selector, which stays the same for the session's
// life and opens nothing, so that proxies can go by it. The rest is the secret, which a login replaces.
const (
	SessionIDLength       = 48
	SessionSelectorLength = 16
)

// FindSessionID returns the first value in a Cookie field that has the name and the length of an ID.
func FindSessionID[T Text](field T, name string) (id T, ok bool) {
	for start, end := 0, 0; start < len(field); start = end + 1 {
		for start < len(field) && field[start] == ' ' {
			start++
		}
		for end = start; end < len(field) && field[end] != ';'; {
			end++
		}
		if pair := field[start:end]; len(pair) == len(name)+1+SessionIDLength && pair[len(name)] == '=' && string(pair[:len(name)]) == name {
			return pair[len(name)+1:], true
		}
	}
	return id, false
}
