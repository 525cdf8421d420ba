package rest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/text"
)

// Slurm's error numbers.
const (
	codeUnspecified    = -1
	codeAuthentication = 1007
	codeUnknownJob     = 2017
	codeUnknownNode    = 2018
	codeAlreadyDone    = 2021
)

// malformed starts the message for a request that slurmrestd did not pass on.
const malformed = "Slurm calls the request malformed; look for a field that it cannot take, such as an unknown GRES: "

// reply has the fields of every reply, in every version.
type reply struct {
	// Errors is present, if empty, in all that Slurm sends.
	Errors []wireError `json:"errors"`
	Jobs   []wireJob   `json:"jobs"`
	Nodes  []wireNode  `json:"nodes"`
	JobID  number      `json:"job_id"`
	// Status has the jobs that a cancellation did not reach.
	Status []struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	} `json:"status"`
	// ok says that the HTTP status was 200, which it can be beside errors.
	ok bool
}

type wireError struct {
	Error       string `json:"error"`
	Description string `json:"description"`
	// Each path of v0.0.38 has its own name for the number.
	Number int `json:"error_number"`
	Code   int `json:"error_code"`
	Errno  int `json:"errno"`
}

func (s *session) decode(status int, data []byte) (reply, error) {
	r := reply{ok: status == http.StatusOK}
	err := json.Unmarshal(data, &r)
	// A gateway may have a list of errors too, in a format of its own.
	if err == nil && slices.ContainsFunc(r.Errors, func(e wireError) bool { return e != wireError{} }) {
		return r, s.slurmError(status, r.Errors)
	}
	answer := fmt.Sprintf("HTTP %d, %q", status, text.Head(string(data[:min(len(data), 4096)]), 100))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNetworkAuthenticationRequired:
		return reply{}, &Error{Reason: ReasonToken, Message: s.renewToken() + " (" + answer + ")"}
	case status == http.StatusNotFound:
		return reply{}, &Error{Reason: ReasonVersion, Message: fmt.Sprintf("API v0.0.%d is not served (%s)", s.version, answer)}
	case status/100 == 3:
		return reply{}, garbage("the server redirects (HTTP %d); use slurmrestd's own URL", status)
	case status == http.StatusBadRequest:
		return reply{}, &Error{Reason: ReasonMalformed, Message: malformed + answer}
	case status/100 == 4:
		return reply{}, &Error{Reason: ReasonOther, Message: "the request was refused (" + answer + ")"}
	case !r.ok || err != nil || r.Errors == nil || len(r.Errors) > 0:
		return reply{}, garbage("the reply is not Slurm's (%s)", answer)
	}
	return r, nil
}

func (s *session) renewToken() string {
	return fmt.Sprintf("the token of user %q was refused; renew it in %q", s.user, s.config.TokenFile)
}

func (s *session) slurmError(status int, errs []wireError) error {
	var said []string
	var code int
	for _, e := range errs {
		own := cmp.Or(e.Number, e.Code, e.Errno)
		code = cmp.Or(code, own)
		if e.Description != "" {
			said = append(said, e.Description)
		}
		if own != 0 {
			said = append(said, fmt.Sprintf("%s (error %d)", e.Error, own))
		} else if e.Description == "" {
			said = append(said, e.Error)
		}
	}
	e := &Error{Reason: ReasonOther, Message: strings.Join(slices.Compact(said), ": ")}
	switch {
	case code == codeAuthentication:
		e.Reason, e.Message = ReasonToken, s.renewToken()+": "+e.Message
	case code == codeUnknownJob:
		e.Reason = ReasonUnknownJob
	case code == codeUnknownNode:
		e.Reason = ReasonUnknownNode
	case status == http.StatusBadRequest || status == http.StatusUnprocessableEntity:
		// Slurm 26.05 answers so for slurmctld's refusals too, such as of a partition or an account. Those name their own cause.
		if code <= 0 || code/1000 == 9 {
			e.Reason, e.Message = ReasonMalformed, malformed+e.Message
		}
	case code == codeUnspecified && s.version == legacy:
		e.Message = "either slurmctld is down or " + s.renewToken() + ": " + e.Message
		e.MayHaveHappened = true
	default:
		// The 2000s are slurmctld's refusals and the 9000s slurmrestd's. The rest include a reply lost between the two.
		e.MayHaveHappened = code/1000 != 2 && code/1000 != 9
	}
	return e
}

// number is an integer, null, or an object that says whether it is set.
type number struct {
	Set   bool  `json:"set"`
	Value int64 `json:"number"`
}

func (n *number) UnmarshalJSON(data []byte) error {
	type object number
	switch data[0] {
	case 'n':
		return nil
	case '{':
		return json.Unmarshal(data, (*object)(n))
	}
	n.Set = true
	return json.Unmarshal(data, &n.Value)
}

func (n number) time() time.Time {
	if !n.Set || n.Value == 0 {
		return time.Time{}
	}
	return time.Unix(n.Value, 0).UTC()
}

// words is one string or a list of them, in upper case.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var list []string
	err := json.Unmarshal(data, &list)
	for _, word := range list {
		if word != "" {
			*w = append(*w, strings.ToUpper(word))
		}
	}
	return err
}

// exit is a raw wait status, or an object with its parts.
type exit struct{ code, signal int }

func (e *exit) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		var status number
		err := status.UnmarshalJSON(data)
		*e = exit{code: int(status.Value >> 8 & 0xff), signal: int(status.Value & 0x7f)}
		return err
	}
	var parts struct {
		Code   number `json:"return_code"`
		Signal struct {
			ID number `json:"id"`
		} `json:"signal"`
	}
	err := json.Unmarshal(data, &parts)
	*e = exit{code: int(parts.Code.Value), signal: int(parts.Signal.ID.Value)}
	return err
}
