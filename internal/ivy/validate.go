package ivy

import (
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/text"
)

// Spark takes a slash for a colon.
var (
	coordinate = regexp.MustCompile(`^\w[\w.+-]*[:/]\w[\w.+-]*[:/][\w+][\w.+~-]*$`)
	exclusion  = regexp.MustCompile(`^[\w*?][\w.+*?-]*[:/][\w*?][\w.+*?-]*$`)
	// Spark parses the path as a URI, and Ivy takes a relative one from wherever it runs.
	settingsFile = regexp.MustCompile(`^(file:(//)?)?/[^\s?#]+$`)
)

func (s Spec) validate() field.ErrorList {
	var errs field.ErrorList
	invalid := func(path *field.Path, value, detail string) {
		errs = append(errs, field.Invalid(path, text.Redact(value), detail))
	}
	if s.Image == "" {
		errs = append(errs, field.Required(field.NewPath("image"), "Spark's own image resolves the packages"))
	}
	if len(s.Packages) == 0 {
		errs = append(errs, field.Required(field.NewPath("packages"), "there is nothing to resolve"))
	}
	for i, p := range s.Packages {
		if !coordinate.MatchString(p) {
			invalid(field.NewPath("packages").Index(i), p, "must be group:artifact:version, such as com.example:lib_2.13:1.0")
		}
	}
	for i, e := range s.Excludes {
		if !exclusion.MatchString(e) {
			invalid(field.NewPath("excludes").Index(i), e, "must be group:artifact, such as com.example:lib_2.13")
		}
	}
	for i, r := range s.Repositories {
		if !isRepository(r) {
			// What does not parse cannot be redacted either.
			errs = append(errs, field.Invalid(field.NewPath("repositories").Index(i), field.OmitValueType{},
				"must be a URL with no query, such as https://maven.example.com/releases"))
		}
	}
	if s.SettingsFile != "" && !settingsFile.MatchString(s.SettingsFile) {
		invalid(field.NewPath("settingsFile"), s.SettingsFile, "must be the absolute path of a file in the pod, with no spaces")
	}
	if s.RunAsUser < 0 {
		errs = append(errs, field.Invalid(field.NewPath("runAsUser"), s.RunAsUser, "must be positive"))
	}
	return errs
}

func isRepository(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Scheme != "" && (u.Host != "" || u.Scheme == "file" && u.Path != "") && !strings.ContainsAny(s, ", ?#")
}

func withoutCredentials(repositories []string) []string {
	out := make([]string, len(repositories))
	for i, r := range repositories {
		out[i] = text.WithoutCredentials(r)
	}
	return out
}
