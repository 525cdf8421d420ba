package spark

import rbacv1 "k8s.io/api/rbac/v1"

// driverRules are the least rights with which a driver runs and cleans up.
func (c Conf) driverRules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule("pods", "create", "get", "list", "watch", "delete", "deletecollection"),
		rule("configmaps", "create", "deletecollection"),
		rule("services", "deletecollection"),
	}
	if c.isTrue("spark.decommission.enabled") {
		// The driver labels the executors that it decommissions.
		rules = append(rules, rule("pods", "patch"))
	}
	if c.managesClaims() {
		rules = append(rules, rule("persistentvolumeclaims", "create", "get", "list", "delete", "deletecollection"))
	}
	return rules
}

// submitterRules are the least rights with which spark-submit starts a driver and follows it.
func (c Conf) submitterRules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule("pods", "create", "get", "watch"),
		rule("configmaps", "create", "patch"),
		rule("services", "create", "patch"),
	}
	if c.managesClaims() {
		rules = append(rules, rule("persistentvolumeclaims", "create", "patch"))
	}
	return rules
}

func rule(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}
