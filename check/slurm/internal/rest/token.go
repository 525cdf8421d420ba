package rest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const maxTokenBytes = 64 << 10

var (
	jwtPattern  = regexp.MustCompile(`^[\w-]+\.([\w-]+)\.[\w-]+$`)
	userPattern = regexp.MustCompile(`^[!-~]+$`)
)

type credentials struct{ user, token string }

// credentials reads the token anew, so that it can be rotated.
func (c *Client) credentials() (credentials, error) {
	fail := func(problem string) (credentials, error) {
		return credentials{}, &Error{Reason: ReasonToken, Message: problem}
	}
	data, err := readToken(c.config.TokenFile)
	if err != nil {
		return fail(fmt.Sprintf("cannot read the token file: %v", err))
	}
	token := strings.TrimPrefix(strings.TrimSpace(string(data)), "SLURM_JWT=")
	match := jwtPattern.FindStringSubmatch(token)
	if match == nil || len(data) > maxTokenBytes {
		return fail(fmt.Sprintf(`token file %q holds no JWT; put the output of "scontrol token" there`, c.config.TokenFile))
	}
	user := cmp.Or(c.config.User, claimedUser(match[1]))
	if !userPattern.MatchString(user) {
		return fail(fmt.Sprintf(`the token in %q has no usable claim "sun" or "username"; name the Slurm user in the options`, c.config.TokenFile))
	}
	return credentials{user: user, token: token}, nil
}

func readToken(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxTokenBytes+1))
}

// claimedUser does not verify the token: Slurm does, on every request.
func claimedUser(payload string) string {
	var claims struct {
		Sun      string `json:"sun"`
		Username string `json:"username"`
	}
	data, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(data, &claims) != nil {
		return ""
	}
	return cmp.Or(claims.Sun, claims.Username)
}
