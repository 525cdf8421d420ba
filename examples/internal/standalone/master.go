package standalone

import (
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
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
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

// newProxy returns a client that follows no redirect: the tenant's pod would
// choose where it leads, and the operator's credentials would go along.
func newProxy(config *rest.Config, shared *http.Client) (rest.Interface, error) {
	direct := *shared
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return errors.New("it redirects") }
	core, err := typedcorev1.NewForConfigAndClient(config, &direct)
	if err != nil {
		return nil, err
	}
	return core.RESTClient(), nil
}

// ask goes through the API server, which reaches pods from wherever the operator runs.
func ask(ctx context.Context, proxy rest.Interface, pod *corev1.Pod) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// ProxyGet would drop the last slash, without which the master redirects.
	page := fmt.Sprintf("/api/v1/namespaces/%s/pods/http:%s:%s/proxy/json/", pod.Namespace, pod.Name, uiPort(pod))
	body, err := proxy.Get().AbsPath(page).MaxRetries(0).Stream(ctx)
	if err != nil {
		return answer{}, err
	}
	defer body.Close()
	return readAnswer(body)
}

// readAnswer accepts only a page that positively lists the applications.
func readAnswer(r io.Reader) (answer, error) {
	var a answer
	if err := json.NewDecoder(io.LimitReader(r, maxAnswerBytes)).Decode(&a); err != nil {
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
