package standalone

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	askTimeout = 5 * time.Second
	// The tenant controls the answer.
	maxAnswerBytes = 16 << 20
)

// answer is the part of the master's /json/ page that matters here.
type answer struct {
	Status  string       `json:"status"`
	Apps    []activity   `json:"activeapps"`
	Drivers []activity   `json:"activedrivers"`
	Workers []registered `json:"workers"`
}

type activity struct {
	ID string `json:"id"`
}

type registered struct {
	Host  string `json:"host"`
	State string `json:"state"`
}

// dialer opens a connection to the master's pages, which ends with the context.
type dialer func(context.Context) (io.ReadWriter, error)

// ask follows no redirect and sends no credentials: the tenant controls what answers.
func ask(ctx context.Context, dial dialer) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/json/", nil)
	if err != nil {
		return answer{}, err
	}
	connection, err := dial(ctx)
	if err != nil {
		return answer{}, err
	}
	if err := request.Write(connection); err != nil {
		return answer{}, err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(connection, maxAnswerBytes)), request)
	if err != nil {
		return answer{}, fmt.Errorf("its pages give no answer: %w", cmp.Or(ctx.Err(), err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer{}, fmt.Errorf("its /json/ page has the status %d", response.StatusCode)
	}
	return readAnswer(response.Body)
}

// readAnswer accepts only a page that positively lists the applications.
func readAnswer(r io.Reader) (answer, error) {
	var a answer
	if err := json.NewDecoder(r).Decode(&a); err != nil {
		return answer{}, fmt.Errorf("read its /json/ page: %w", err)
	}
	if a.Apps == nil || a.Drivers == nil {
		return answer{}, errors.New("its /json/ page has no list of applications")
	}
	if a.Status != "ALIVE" {
		return answer{}, fmt.Errorf("it is %s", a.Status)
	}
	return a, nil
}

// uiPort is the running pod's, which may differ from the spec's.
func uiPort(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		for _, port := range c.Ports {
			if c.Name == master && port.Name == uiPortName {
				return strconv.Itoa(int(port.ContainerPort))
			}
		}
	}
	return ""
}

// running names the applications and drivers, or is empty.
func (a answer) running() string {
	var ids []string
	for _, activity := range slices.Concat(a.Apps, a.Drivers) {
		ids = append(ids, activity.ID)
	}
	slices.Sort(ids)
	if shown := 5; len(ids) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ", "), len(ids)-shown)
	}
	return strings.Join(ids, ", ")
}

// knows reports whether the worker in this pod has registered.
func (a answer) knows(pod *corev1.Pod) bool {
	return slices.ContainsFunc(a.Workers, func(w registered) bool {
		return w.State == "ALIVE" && strings.Trim(w.Host, "[]") == pod.Status.PodIP
	})
}
