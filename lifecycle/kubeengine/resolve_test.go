package kubeengine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

var inPlatform = types.NamespacedName{Namespace: "platform", Name: "settings"}

func TestAManagerStaysInTheNamespaceOfPaddocksThatHasItsSpecs(t *testing.T) {
	for holder, want := range map[string]string{"platform": "platform", "tenant": ""} {
		api := kubefake.NewClientset(
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kube.DefaultNamespace}},
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: holder, Name: "spec", Labels: map[string]string{specstore.ManagerLabel: "trainer"}}},
		)
		got, err := (&findings{places: map[string]types.NamespacedName{"operator": inPlatform}}).chooseNamespace(t.Context(), api, "trainer")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestASecondInstallationWaitsUntilTheFirstHasStopped(t *testing.T) {
	published := []settings.Publication{{Manager: "operator", ConfigMap: inPlatform, Settings: settings.Settings{Lease: "turn"}}}
	for holder, want := range map[string]error{"pod": errInstalledTwice, "": nil} {
		api := kubefake.NewClientset(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "turn"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: ptr.To[int32](3600), RenewTime: &metav1.MicroTime{Time: time.Now()}},
		})
		assert.ErrorIs(t, refuseTwin(t.Context(), api, &Options{Lifecycle: lifecycle.Options{Manager: "operator"}}, published), want)
	}
}

func TestAnEngineKeepsToSettingsThatAreWithdrawn(t *testing.T) {
	e := &Engine{lastFollowed: under(unusual).followed}
	alone := &findings{}
	opts := alone.resolve(e.optionsFor(alone)).Options
	assert.Equal(t, e.lastFollowed.Settings, settingsOf(&opts))
}

func TestAnEngineWithItsOwnStoreRefusesToClaimInAPublishedPool(t *testing.T) {
	e, err := New(nowhere, Options{Lifecycle: lifecycle.Options{Manager: "test"}, Backends: func(_ *kube.Client, b *lifecycle.Backends) error {
		b.Store = fake.New(fake.Options{}).Store()
		return nil
	}})
	require.NoError(t, err)
	require.NoError(t, e.first.Load().resolved.Refusal)
	s, err := e.newSession(under(Options{}))
	require.NoError(t, err)
	assert.ErrorContains(t, s.resolved.Refusal, "a Store or Queue of this program's own")
}
