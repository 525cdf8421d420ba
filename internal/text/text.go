// Package text makes outside text fit to show and to store.
package text

import (
	"regexp"
	"strings"
)

var (
	userinfo      = regexp.MustCompile(`(://)[^/\s]*@`)
	firstUserinfo = regexp.MustCompile(`^([^/]*//)[^/]*@`)
)

// WithoutCredentials drops the user and password of one URL.
func WithoutCredentials(url string) string { return firstUserinfo.ReplaceAllString(url, "$1") }

// Redact hides the user and password of every URL in s.
func Redact(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	return userinfo.ReplaceAllString(s, "${1}***@")
}

// Head redacts s and keeps at most its first limit bytes, as valid UTF-8.
func Head(s string, limit int) string {
	if s = clean(s); len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-3], "") + "..."
}

// Tail redacts s and keeps at most its last limit bytes, as valid UTF-8.
func Tail(s string, limit int) string {
	if s = clean(s); len(s) <= limit {
		return s
	}
	return "..." + strings.ToValidUTF8(s[len(s)-limit+3:], "")
}

func clean(s string) string { return strings.ToValidUTF8(strings.TrimSpace(Redact(s)), "?") }
