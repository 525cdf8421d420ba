package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/spark"
)

// The credentials of a cluster's Spark conf are not in its ConfigMap, which the role view
// reads. They are in a Secret of the same name, which goes when the ConfigMap does.
const credentialsKey = "spark-defaults.conf"

// storeCredentials follows the clusters' ConfigMaps, which are written first.
func (c *connection) storeCredentials(ctx context.Context, clusters []manifest.Cluster) error {
	var errs []error
	for _, cluster := range clusters {
		if cluster.Spark == nil {
			continue
		}
		name := specstore.ObjectName(cluster.Owner.Name)
		if err := c.storeSecret(ctx, name, place.Credentials(cluster.Spark)); err != nil {
			errs = append(errs, fmt.Errorf("%s: store the credentials of its Spark conf in Secret %s/%s: %w", cluster.Owner.Name, c.told.Namespace, name, err))
		}
	}
	return errors.Join(errs...)
}

func (c *connection) storeSecret(ctx context.Context, name string, credentials spark.Conf) error {
	secrets := c.client.CoreV1().Secrets(c.told.Namespace)
	if len(credentials) == 0 {
		// A conf without credentials takes no right to Secrets, and nothing reads those of an earlier conf.
		if err := secrets.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsForbidden(err) {
			return client.IgnoreNotFound(err)
		}
		return nil
	}
	stored, err := c.client.CoreV1().ConfigMaps(c.told.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: stored.UID}}},
		Data:       map[string][]byte{credentialsKey: []byte(credentials.Properties())},
	}
	_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

// loadCredentials completes the conf of a cluster that has some in a Secret.
func (c *connection) loadCredentials(ctx context.Context, cluster *place.Cluster) error {
	if len(cluster.Spark.InSecret) == 0 {
		return nil
	}
	name := specstore.ObjectName(cluster.Name)
	secret, err := c.client.CoreV1().Secrets(c.told.Namespace).Get(ctx, name, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("read the credentials of the cluster's Spark conf: %w", err)
	}
	var file []byte
	if err == nil {
		file = secret.Data[credentialsKey]
	}
	stored, err := spark.ReadConf(bytes.NewReader(file))
	if err != nil {
		return fmt.Errorf("read Secret %s/%s: %w", c.told.Namespace, name, err)
	}
	conf := spark.Conf{}
	maps.Copy(conf, cluster.Spark.Conf)
	for _, key := range cluster.Spark.InSecret {
		value, ok := stored[key]
		if !ok {
			return fmt.Errorf("cluster %q lacks its %s in Secret %s/%s; run paddockctl up again", cluster.Name, key, c.told.Namespace, name)
		}
		conf[key] = value
	}
	cluster.Spark.Conf = conf
	return nil
}
