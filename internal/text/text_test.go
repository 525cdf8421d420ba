package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCredentialsAreHidden(t *testing.T) {
	for in, want := range map[string]string{
		"GET https://me:s3cret@repo.example/a failed": "GET https://***@repo.example/a failed",
		"https://me:p@ss@repo.example/a":              "https://***@repo.example/a",
		"https://repo.example/img@sha256:00":          "https://repo.example/img@sha256:00",
		"mail me@example.com":                         "mail me@example.com",
	} {
		assert.Equal(t, want, Head(in, 100))
	}
}

func TestCuttingKeepsValidTextAndNoSecret(t *testing.T) {
	assert.Equal(t, "é...", Head("ééééé", 6))
	assert.Equal(t, "...é", Tail("ééééé", 6))
	assert.Equal(t, "a?b", Tail(" a\xffb\n", 6))
	assert.NotContains(t, Tail("https://me:s3cret@h/", 12), "cret")
}
