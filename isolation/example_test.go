package isolation_test

import (
	"fmt"

	"github.com/paddock/paddock/isolation"
)

func ExamplePod_ForeignTo() {
	for _, pod := range []isolation.Pod{
		{Namespace: "etl", Name: "job"},
		{Namespace: "kube-system", Name: "dns", Exempt: true},
		{Namespace: "logs", Name: "agent", DaemonSet: true},
		{Namespace: "ml", Name: "agent", DaemonSet: true, TenantNamespace: true},
		{Namespace: "web", Name: "proxy", Static: true},
		{Namespace: "web", Name: "server"},
	} {
		if pod.ForeignTo("etl") {
			fmt.Println(pod)
		}
	}
	// Output:
	// ml/agent
	// web/server
}
